"""Tanh in ONNX."""

from brownout.ops.forms import Form, Node, Value


def _read(node: Node) -> Value:
    value = node.value()
    return value.held_in(node.emit("tanh", [value.tensor]))


FORM = Form(
    "tanh",
    {"Tanh": _read},
    lambda layer, out, inputs: out.main("Tanh", *inputs),
    layout="any",
)
