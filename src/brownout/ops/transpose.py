"""Transpose. `perm` counts the axes of `Tensor.shape`."""

import math

import numpy as np

from brownout.device import Target
from brownout.ir import Buffer, Layer, per_unit, reads, writes
from brownout.ops._gather import Gather, Mapping
from brownout.ops._loops import cell_runs, cells_touched, run_counts
from brownout.ops.base import Call, Counts, Kernel, Params, Site, Work


def _kernel(name: str, size: int) -> Kernel:
    def counts(params: Params, begin: int, end: int, target: Target) -> Counts:
        if name == "interleave":
            return run_counts((end - begin, params["rows"]))
        return run_counts(*cell_runs(begin, end, params["rows"]))

    def work(params: Params, begin: int, end: int) -> Work:
        return Work(0, 16 * size * (end - begin) * (params["rows"] if name == "interleave" else 1))

    fields = f"const uint{8 * size}_t *x; uint{8 * size}_t *y; uint32_t rows, columns"
    return Kernel(f"{name}_{'s8' if size == 1 else 'f32'}", "transpose.c", fields, counts, work)


INTERLEAVE, SEPARATE = (
    {size: _kernel(name, size) for size in (1, 4)} for name in ("interleave", "separate")
)


def _moved_axes(layer: Layer) -> list[int]:
    return [axis for axis in layer.attrs["perm"] if layer.inputs[0].shape[axis] > 1]


def _matrix(layer: Layer) -> tuple[int, int] | None:
    """The input's rows and columns, if the layer only swaps its first axes with its last."""
    order, (source,) = _moved_axes(layer), layer.inputs
    split = order.index(min(order))
    if order[split:] + order[:split] != sorted(order):
        return None
    columns = math.prod(source.shape[axis] for axis in order[:split])
    return source.size // columns, columns


def _swap(rows: int, columns: int, size: int, x: Buffer, y: Buffer) -> Call:
    """Transpose a matrix whose elements have `size` bytes."""
    interleaves = rows <= columns

    def reach(begin: int, end: int) -> tuple[int, int]:
        if interleaves:
            return begin * size, ((rows - 1) * columns + end) * size
        first, last = (unit % rows * columns + unit // rows for unit in (begin, end - 1))
        if cells_touched(begin, end, rows) > 1:
            first, last = 0, rows * columns - 1
        return first * size, (last + 1) * size

    kernels, units = (INTERLEAVE, columns) if interleaves else (SEPARATE, rows * columns)
    operands = {"x": reads(x, reach), "y": writes(y, per_unit(size * rows * columns // units))}
    return Call(kernels[size], units, {"rows": rows}, operands, {"columns": columns})


class Transpose(Gather):
    kernels = (*INTERLEAVE.values(), *SEPARATE.values())

    def is_view(self, layer: Layer) -> bool:
        order = _moved_axes(layer)
        return order == sorted(order)

    def mapping(self, layer: Layer) -> Mapping:
        shape, perm = layer.inputs[0].shape, layer.attrs["perm"]
        return Mapping(shape, perm, [np.arange(shape[axis]) for axis in perm])

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        if matrix := _matrix(layer):
            x, y = site.value(layer.inputs[0]), site.value(layer.output)
            return [_swap(*matrix, layer.output.item_bytes, x, y)]
        return super().forward(layer, site)

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        if (matrix := _matrix(layer)) and (gradient := site.gradient(0)):
            return [_swap(matrix[1], matrix[0], 4, site.error(), gradient)]
        return super().backward(layer, site)


OPERATOR = Transpose()
