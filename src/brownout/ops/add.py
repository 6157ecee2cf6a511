"""The sum of two tensors of one shape, or of a tensor and a row that repeats along it."""

import math

from brownout.errors import UnsupportedError
from brownout.ir import Layer, per_unit, reads, writes
from brownout.ops._elements import channel_sums, quant_of
from brownout.ops._loops import (
    cell_counts,
    cell_span,
    quad_counts,
    quads,
    suffix,
    uniform_kernel,
)
from brownout.ops.base import Call, Operator, Site

_S8 = "const int8_t *a, b; int8_t *y; int32_t a_factor, b_factor, offset, shift, low, high"
_F32 = "const float *a, b; float *y; float low, high"
ADD = {
    "s8": uniform_kernel("add_s8", "add.c", _S8, macs=8, bits=96),
    "f32": uniform_kernel(
        "add_f32", "add.c", f"{_F32}; uint32_t count", quad_counts, macs=0, bits=384
    ),
}
ADD_ROW = {
    kind: uniform_kernel(
        f"add_row_{kind}", "add.c", f"{fields}; uint32_t depth", cell_counts, macs=macs, bits=bits
    )
    for kind, fields, macs, bits in (("s8", _S8, 2, 16), ("f32", _F32, 0, 64))
}

_FEWEST_FRACTION_BITS = 3


def _fixed_point(layer: Layer) -> dict[str, float]:
    """The constants of y = ((a * a_factor >> 8) + (b * b_factor >> 8) + offset) >> shift."""
    result = quant_of(layer.output)
    a, b = map(quant_of, layer.inputs)
    ratio = max(a.scale, b.scale) / result.scale
    shift = min(20, 20 - math.ceil(math.log2(ratio)))
    if shift < _FEWEST_FRACTION_BITS:
        raise UnsupportedError(
            f"one step of an input of node {layer.name!r} is {ratio:.0f} steps of its output. "
            "Quantise the network again, with calibration data like the data in the field."
        )
    a_factor, b_factor = (round(q.scale / result.scale * 2 ** (shift + 8)) for q in (a, b))
    centre = (a.zero_point * a_factor + b.zero_point * b_factor) / 256
    low, high = result.levels(layer.clamp)
    return {
        "a_factor": a_factor,
        "b_factor": b_factor,
        "offset": round((result.zero_point + 0.5) * 2**shift - centre),
        "shift": shift,
        "low": low,
        "high": high,
    }


class Add(Operator):
    kernels = (*ADD.values(), *ADD_ROW.values())

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        (a, b), result = layer.inputs, layer.output
        kind, size = suffix(result), result.size
        if b.size == size:
            kernel, units, params = ADD[kind], quads(size), {"count": size} if kind == "f32" else {}
            span = b_span = per_unit(4 * result.item_bytes)
        else:
            kernel, units, params = ADD_ROW[kind], size, {"depth": b.size}
            span, b_span = per_unit(result.item_bytes), cell_span(b.size, b.item_bytes)
        operands = {
            "a": reads(site.value(a), span),
            "b": reads(site.value(b), b_span),
            "y": writes(site.value(result), span),
        }
        low, high = layer.clamp
        constants = _fixed_point(layer) if kind == "s8" else {"low": low, "high": high}
        return [Call(kernel, units, params, operands, constants, overwrites=("y", "a"))]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        site.pass_error(0)
        if layer.inputs[1].size == layer.output.size:
            site.pass_error(1)
        elif (gradient := site.gradient(1)) is not None:
            return channel_sums(site.error(), layer.output, gradient, "backward")
        return []


OPERATOR = Add()
