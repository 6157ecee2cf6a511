"""Resize in ONNX, and the operators that repeat values, which is resizing from a size of 1."""

import math
from collections.abc import Sequence

import numpy as np

from brownout.ir import Array, Layer
from brownout.ops.forms import Form, Node, Value, Writer, channels_last
from brownout.ops.forms.node import axis_of
from brownout.ops.forms.window import COORDINATES, ROUNDINGS, scaled


def _scales_and_sizes(node: Node, shape: tuple[int, ...]) -> tuple[Array, Array]:
    axes = [axis_of(axis, len(shape)) for axis in node.attr("axes", range(len(shape)))]
    if node.has(3):
        sizes = np.array(shape)
        sizes[axes] = node.array(3)
        return sizes.astype(np.float32) / np.array(shape, np.float32), sizes
    scales = np.ones(len(shape), np.float32)
    scales[axes] = node.setting("scales", 1 if node.opset < 11 else 2, ())
    return scales, scaled(shape, scales)


def _read(node: Node) -> Value:
    value = node.value(integers=True)
    node.ignore("cubic_coeff_a", "extrapolation_value", "exclude_outside")
    node.attr("antialias", 0, [0])
    node.attr("keep_aspect_ratio_policy", "stretch", ["stretch"])
    scales, sizes = _scales_and_sizes(node, value.shape)
    mode = node.attr("mode", "nearest", ["nearest", "linear"])
    coordinates, rounding = COORDINATES[0], ROUNDINGS[0]
    if node.opset < 11:
        if scales.min() < 1 < scales.max():
            raise node.unsupported("before opset 11, it may enlarge or shrink but not both")
        coordinates, rounding = "asymmetric", "floor" if scales.min() >= 1 else "ceil"
    coordinates = node.attr("coordinate_transformation_mode", coordinates, COORDINATES)
    rounding = node.attr("nearest_mode", rounding, ROUNDINGS)
    orders = [channels_last(value.rank), tuple(range(value.rank))] if value.rank in (3, 4) else []
    orders = [order for order in orders if value.shape[0] == scales[0] == scales[order[-1]] == 1]
    if not orders:
        raise node.unsupported("it does not resize just the height and width of 1-D or 2-D data")
    if (sizes == value.shape).all():
        return value
    order = max(orders, key=value.lies_in)
    axes = list(order[-3:])
    attrs = {
        "mode": mode,
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": rounding,
        "scales": tuple(scales[axes[:2]].tolist()),
    }
    keeps = mode == "nearest" or value.dtype != "float32"
    source = node.arranged(value, order)
    output = node.emit("resize", [source], sizes[axes].tolist(), attrs, keeps_type=keeps)
    return Value.of(output, sizes.tolist(), order, value.dtype)


def _repeated(node: Node, value: Value, shape: Sequence[int]) -> Value:
    """Broadcast axes of length 1. In memory each goes behind the longer axis that it follows."""
    for axis, times in enumerate(shape):
        if times == value.shape[axis]:
            continue
        order = [other for other in value.cheapest_order() if other != axis]
        longer = [other for other in range(axis) if value.shape[other] > 1]
        place = order.index(longer[-1]) + 1 if longer else 0
        order.insert(place, axis)
        rows = math.prod(value.shape[other] for other in order[:place])
        depth = value.tensor.size // rows
        attrs = {
            "mode": "nearest",
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "floor",
            "scales": (1.0, float(times)),
        }
        source = node.arranged(value, order, (rows, 1, depth))
        output = node.emit("resize", [source], (rows, times, depth), attrs, keeps_type=True)
        grown = (*value.shape[:axis], times, *value.shape[axis + 1 :])
        value = Value.of(output, grown, order, value.dtype)
    return value


def _read_expand(node: Node) -> Value:
    value = node.value(integers=True)
    shape = np.broadcast_shapes(value.shape, tuple(node.array(1)))
    return _repeated(node, value.reshaped((1,) * (len(shape) - value.rank) + value.shape), shape)


def _read_tile(node: Node) -> Value:
    value = node.value(integers=True)
    pairs = list(zip(node.array(1).tolist(), value.shape, strict=True))
    apart = value.reshaped([n for _, length in pairs for n in (1, length)])
    tiled = _repeated(node, apart, [n for pair in pairs for n in pair])
    return tiled.reshaped([times * length for times, length in pairs])


def _write(layer: Layer, out: Writer, inputs: list[str]) -> str:
    attrs = dict(layer.attrs)
    scales = np.array((1, 1, *attrs.pop("scales")), np.float32)
    height, width, channels = layer.output.shape
    # Tools round a size times a scale differently, so sizes are written wherever they say the same.
    if (np.divide((height, width), layer.inputs[0].shape[:2], dtype="float32") == scales[2:]).all():
        return out.main(
            "Resize", *inputs, None, None, np.array((1, channels, height, width)), **attrs
        )
    return out.main("Resize", *inputs, None, scales, **attrs)


FORM = Form(
    "resize",
    {"Resize": _read, "Upsample": _read, "Expand": _read_expand, "Tile": _read_tile},
    _write,
    limits={"Resize": "nearest and linear, 1-D and 2-D; no antialiasing, no cropping"},
)
