"""Resize along the height and the width.

`mode` is nearest or linear, and `scales` is (height, width). `coordinate_transformation_mode` and
`nearest_mode` are those of ONNX.
"""

from dataclasses import replace

import numpy as np

from brownout.errors import UnsupportedError
from brownout.ir import Array, Buffer, Layer, Operand, Span, per_unit, reads, updates, writes
from brownout.ops import _pairs
from brownout.ops._elements import quant_of, zero
from brownout.ops._gather import Gather, Mapping
from brownout.ops._loops import cell_counts, suffix, uniform_kernel
from brownout.ops.base import Call, Kernel, Site

_GRID = "const uint32_t *taps; uint32_t columns, depth"
LINEAR = {
    kind: uniform_kernel(
        f"resize_{kind}", "resize.c", f"{_GRID}; {fields}", cell_counts, macs=4, bits=bits
    )
    for kind, fields, bits in (
        ("s8", "const int8_t *x; int8_t *y; int32_t x_zero, y_zero; float ratio", 16),
        ("f32", "const float *x; float *y", 64),
        ("gradient", "float *x; const float *y", 64),
    )
}

_TAP = np.dtype([("near", "<u4"), ("far", "<u4"), ("share", "<f4")])


def _positions(layer: Layer, axis: int) -> Array:
    """Where each output lies in the input, in float32 as onnxruntime computes it."""
    size, count = layer.inputs[0].shape[axis], layer.output.shape[axis]
    scale, index = np.float32(layer.attrs["scales"][axis]), np.arange(count, dtype=np.float32)
    if scale == 1:
        return index
    mode = layer.attrs.get("coordinate_transformation_mode", "half_pixel")
    centred = (index + 0.5) / scale - 0.5
    positions: dict[str, Array] = {
        "asymmetric": index / scale,
        "align_corners": index * (size - 1) / max(count - 1, 1),
        "half_pixel": centred,
        "half_pixel_symmetric": size / 2 * (1 - count / (scale * size)) + centred,
        "pytorch_half_pixel": centred * (count > 1),
        "tf_half_pixel_for_nn": (index + 0.5) / scale,
    }
    if mode not in positions:
        raise UnsupportedError(
            f"node {layer.name!r} resizes with the coordinates {mode!r}. "
            f"Use one of {', '.join(positions)}."
        )
    return positions[mode].clip(0, size - 1)


def _nearest(layer: Layer, axis: int) -> Array:
    positions = _positions(layer, axis).astype(np.float64)
    rounded: dict[str, Array] = {
        "floor": np.floor(positions),
        "ceil": np.ceil(positions),
        "round_prefer_floor": np.ceil(positions - 0.5),
        "round_prefer_ceil": np.floor(positions + 0.5),
    }
    return rounded[layer.attrs.get("nearest_mode", "round_prefer_floor")].astype(np.int64)


def _taps(layer: Layer, axis: int) -> Array:
    """The offsets, in elements, of each output's two neighbours, and the share of the second."""
    shape, positions = layer.inputs[0].shape, _positions(layer, axis)
    stride = shape[2] * (shape[1] if axis == 0 else 1)
    near = np.floor(positions)
    taps = np.empty(len(positions), _TAP)
    taps["near"], taps["far"] = near * stride, np.ceil(positions) * stride
    taps["share"] = positions - near
    return taps


def _linear(layer: Layer, site: Site, kernel: Kernel, x: Buffer, y: Buffer) -> Call:
    """The call that blends `x` into `y`, or for the gradient shares `y` out over `x`."""
    rows, columns = _taps(layer, 0), _taps(layer, 1)
    depth, backward = layer.output.shape[2], kernel is LINEAR["gradient"]
    item_bytes = 4 if backward else layer.output.item_bytes

    def reach(begin: int, end: int) -> tuple[int, int]:
        row, column = np.divmod(np.arange(begin // depth, (end - 1) // depth + 1), len(columns))
        start = int((rows["near"][row] + columns["near"][column]).min())
        stop = int((rows["far"][row] + columns["far"][column]).max()) + depth
        return start * item_bytes, stop * item_bytes

    span: Span = per_unit(item_bytes)
    size = rows.nbytes + columns.nbytes
    table = site.constant("taps", size, lambda: np.concatenate([columns, rows]).view(np.uint32))
    operands: dict[str, Operand] = {
        "taps": reads(table),
        "x": updates(x, reach) if backward else reads(x, reach),
        "y": reads(y, span) if backward else writes(y, span),
    }
    return Call(kernel, layer.output.size, {"columns": len(columns), "depth": depth}, operands)


def _doubles(layer: Layer) -> bool:
    axis = _pairs.paired_axis(layer.output, layer.inputs[0])
    if axis is None or layer.attrs["mode"] != "nearest":
        return False
    along, across = _nearest(layer, axis), _nearest(layer, 1 - axis)
    return all(
        (places == np.arange(len(places)) // n).all() for places, n in ((along, 2), (across, 1))
    )


class Resize(Gather):
    kernels = tuple(LINEAR.values())

    def mapping(self, layer: Layer) -> Mapping:
        shape = layer.inputs[0].shape
        return Mapping(
            shape, range(3), [_nearest(layer, 0), _nearest(layer, 1), np.arange(shape[2])]
        )

    def forward(self, layer: Layer, site: Site) -> list[Call]:
        (source,), result = layer.inputs, layer.output
        if _doubles(layer):
            return [_pairs.repeat(source, site.value(source), site.value(result))]
        if layer.attrs["mode"] == "nearest":
            return super().forward(layer, site)
        call = _linear(layer, site, LINEAR[suffix(source)], site.value(source), site.value(result))
        if source.dtype == "float32":
            return [call]
        x, y = quant_of(source), quant_of(result)
        constants = {"x_zero": x.zero_point, "y_zero": y.zero_point, "ratio": x.scale / y.scale}
        return [replace(call, constants=constants)]

    def backward(self, layer: Layer, site: Site) -> list[Call]:
        if (gradient := site.gradient(0)) is None:
            return []
        if _doubles(layer):
            return [_pairs.repeat_gradient(layer.inputs[0], site.error(), gradient)]
        if layer.attrs["mode"] == "nearest":
            return super().backward(layer, site)
        sharing = _linear(layer, site, LINEAR["gradient"], gradient, site.error())
        return [zero(gradient, layer.inputs[0].size), sharing]


OPERATOR = Resize()
