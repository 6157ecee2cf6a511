"""The operators. Each module here with an `OPERATOR` or `KERNELS` is found by its name."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from types import ModuleType

from brownout.device import Target
from brownout.ops.base import Counts, Kernel, Operator, Params


@cache
def _modules() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}


@cache
def operators() -> Mapping[str, Operator]:
    """Return each operator by its `Layer.kind`."""
    return {name: m.OPERATOR for name, m in _modules().items() if hasattr(m, "OPERATOR")}


@cache
def kernels() -> Mapping[str, Kernel]:
    """Return each kernel by its name."""
    groups = [operator.kernels for operator in operators().values()]
    groups += [getattr(module, "KERNELS", ()) for module in _modules().values()]
    return {kernel.name: kernel for group in groups for kernel in group}


def loop_counts(kernel: str, params: Params, begin: int, end: int, target: Target) -> Counts:
    """Return the features in which the cost of one call is linear."""
    return {"calls": 1.0, **kernels()[kernel].counts(params, begin, end, target)}
