"""Concat in ONNX."""

from brownout.ir import Layer
from brownout.ops.forms import Form, Node, Value, Writer
from brownout.ops.forms.node import axis_of
from brownout.ops.forms.quantised import dequantised, quantised, with_quant
from brownout.ops.forms.writer import onnx_axis


def _read(node: Node) -> Value:
    values = [node.value(i, integers=True) for i in range(len(node.inputs)) if node.has(i)]
    first = values[0]
    axis = axis_of(node.attr("axis"), first.rank)
    if len({value.shape[:axis] + value.shape[axis + 1 :] for value in values}) > 1:
        raise ValueError("its inputs differ in shape")
    if len(values) == 1:
        return first
    if first.dtype != "float32":
        values = [with_quant(node, value, first.tensor.quant) for value in values]
    # The model's input is the one operand that is likely not to have its channels last.
    order = min(values, key=lambda value: value.tensor == node.draft.input).cheapest_order()
    place = order.index(axis) - len(order)
    inputs = [
        node.arranged(value, order, [] if axis != order[0] else [value.shape[a] for a in order])
        for value in values
    ]
    shape, held = list(first.shape), list(inputs[0].shape)
    shape[axis] = held[place] = sum(value.shape[axis] for value in values)
    alike = len({tensor.quant for tensor in inputs}) == 1
    output = node.emit("concat", inputs, held, {"axis": len(held) + place}, keeps_type=alike)
    return Value.of(output, shape, order, first.dtype)


def _read_quantised(node: Node) -> Value:
    real = [dequantised(node, index) for index in range(2, len(node.inputs), 3)]
    return quantised(node, _read(node.with_inputs(*real)), 0)


def _write(layer: Layer, out: Writer, inputs: list[str]) -> str:
    return out.main("Concat", *inputs, axis=onnx_axis(layer.attrs["axis"], len(layer.output.shape)))


FORM = Form(
    "concat",
    {"Concat": _read, "QLinearConcat": _read_quantised},
    _write,
    limits={"Concat": "computed inputs, any axis"},
)
