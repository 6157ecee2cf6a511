"""Softmax in ONNX."""

import math

from brownout.ops.forms import Form, Node, Value
from brownout.ops.forms.node import axis_of
from brownout.ops.forms.quantised import qlinear


def _read(node: Node) -> Value:
    value = node.value()
    shape, one_axis = value.shape, node.attr("opset", node.opset) >= 13
    axis = axis_of(node.attr("axis", -1 if one_axis else 1), value.rank)
    if not one_axis:
        value = value.reshaped((*shape[:axis], math.prod(shape[axis:])))
    order = sorted(value.cheapest_order(), key=lambda other: other == axis)
    source = node.with_last_axis(value, order)
    return Value.of(node.emit("softmax", [source]), value.shape, order).reshaped(shape)


FORM = Form(
    "softmax",
    {"Softmax": _read, "QLinearSoftmax": qlinear(_read)},
    lambda layer, out, inputs: out.main("Softmax", *inputs, axis=1),
    limits={"Softmax": "any axis"},
)
