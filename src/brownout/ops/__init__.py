"""The operators. Each module with an `OPERATOR`, `KERNELS` or a `FORM` is found by its name."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from types import ModuleType

from brownout.device import Target
from brownout.ir import DType
from brownout.ops.base import Counts, Kernel, Operator, Params
from brownout.ops.forms import Form


@cache
def _modules() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}


@cache
def operators() -> Mapping[str, Operator]:
    """Return each operator by its `Layer.kind`."""
    return {name: m.OPERATOR for name, m in _modules().items() if hasattr(m, "OPERATOR")}


@cache
def onnx_forms() -> Mapping[str, Form]:
    """Return how each `Layer.kind` is read from ONNX and written to it."""
    return {m.FORM.kind: m.FORM for m in _modules().values() if hasattr(m, "FORM")}


@cache
def kernels() -> Mapping[str, Kernel]:
    """Return each kernel by its name."""
    groups = [operator.kernels for operator in operators().values()]
    groups += [getattr(module, "KERNELS", ()) for module in _modules().values()]
    return {kernel.name: kernel for group in groups for kernel in group}


def loop_counts(kernel: str, params: Params, begin: int, end: int, target: Target) -> Counts:
    """Return the features in which the cost of one call is linear."""
    return {"calls": 1.0, **kernels()[kernel].counts(params, begin, end, target)}


def reported_op(kind: str, op: str, dtype: DType) -> str:
    """Return the name that reports show for a layer that ONNX calls `op`."""
    named_as = "add" if op == "Add" else kind
    return (dtype == "int8" and onnx_forms()[named_as].int8_op) or op
