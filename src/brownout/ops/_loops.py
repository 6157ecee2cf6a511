"""The two ways in which the simple kernels cut their work, as firmware/kernels/loops.h does."""

from collections.abc import Callable

from brownout.device import Target
from brownout.ir import Span, Tensor
from brownout.ops.base import Counts, Kernel, Params, Work

Counter = Callable[[Params, int, int, Target], Counts]


def suffix(tensor: Tensor) -> str:
    """The end of the name of the kernel that takes this tensor."""
    return "f32" if tensor.dtype == "float32" else "s8"


def quads(count: int) -> int:
    """The number of units of four that hold `count` items."""
    return (count + 3) // 4


def unit_counts(params: Params, begin: int, end: int, target: Target) -> Counts:
    return {"units": end - begin}


def quad_counts(params: Params, begin: int, end: int, target: Target) -> Counts:
    """Count `BO_EACH_QUAD`: four elements a unit, and fewer in the last."""
    whole = min(end, params["count"] // 4)
    singles = params["count"] % 4 if end > whole else 0
    return {
        "quads": whole - begin,
        "quad_loops": whole > begin,
        "singles": singles,
        "single_loops": singles > 0,
    }


def cells_touched(begin: int, end: int, depth: int) -> int:
    """The number of cells of `depth` units each that a range of units reaches into."""
    return (end - 1) // depth - begin // depth + 1


def cell_counts(params: Params, begin: int, end: int, target: Target) -> Counts:
    """Count `BO_EACH_CELL`."""
    return {"cells": cells_touched(begin, end, params["depth"]), "units": end - begin}


def cell_span(depth: int, item_bytes: int) -> Span:
    """The span of an operand that holds one cell's worth of items, which every cell uses."""

    def span(begin: int, end: int) -> tuple[int, int]:
        if cells_touched(begin, end, depth) > 1:
            return 0, depth * item_bytes
        return begin % depth * item_bytes, ((end - 1) % depth + 1) * item_bytes

    return span


def uniform_kernel(
    name: str, source: str, fields: str, counts: Counter = unit_counts, *, macs: float, bits: float
) -> Kernel:
    """Declare a kernel of which every unit takes the same MACs and moves the same bits."""

    def work(params: Params, begin: int, end: int) -> Work:
        return Work(macs * (end - begin), bits * (end - begin))

    return Kernel(name, source, fields, counts, work)
