"""Sigmoid in ONNX."""

from brownout.ops.forms import Form, Node, Value
from brownout.ops.forms.quantised import qlinear


def _read(node: Node) -> Value:
    value = node.value()
    return value.held_in(node.emit("sigmoid", [value.tensor]))


FORM = Form(
    "sigmoid",
    {"Sigmoid": _read, "QLinearSigmoid": qlinear(_read)},
    lambda layer, out, inputs: out.main("Sigmoid", *inputs),
    layout="any",
)
