"""Sums and differences in ONNX."""

import math
from functools import reduce

import numpy as np

from brownout.ir import Layer
from brownout.ops.forms import Constant, Form, Node, Value, Writer
from brownout.ops.forms.affine import affine
from brownout.ops.forms.quantised import qlinear


def add(node: Node, left: Value, right: Value | Constant) -> Value:
    if isinstance(right, Constant):
        return affine(node, left, 1.0, right.real())
    shape = np.broadcast_shapes(left.shape, right.shape)
    if right.tensor.size > left.tensor.size:
        left, right = right, left
    left, right = (v.reshaped((1,) * (len(shape) - v.rank) + v.shape) for v in (left, right))
    varying = [axis for axis, length in enumerate(right.shape) if length > 1]
    # The model's input is the one operand that is likely not to have its channels last.
    leader = right if left.shape == right.shape and left.tensor == node.draft.input else left
    order = list(leader.cheapest_order())
    if left.shape == right.shape:
        held = leader.tensor.shape
        inputs = [node.arranged(value, order, held) for value in (left, right)]
    elif left.shape == shape:
        order.sort(key=varying.__contains__)
        width = right.tensor.size
        held = left.tensor.shape
        held = held if held[-1] == width else (math.prod(shape) // width, width)
        row = (1,) * (len(held) - 1) + (width,)
        inputs = [node.arranged(left, order, held), node.arranged(right, order, row)]
    else:
        raise node.unsupported("both of its inputs are broadcast")
    return Value.of(node.emit("add", inputs), shape, order)


def _terms(node: Node) -> list[Value | Constant]:
    return [
        node.value(index) if isinstance(operand, Value) else node.constant(index)
        for index, operand in enumerate(node.inputs)
    ]


def _read_sum(node: Node) -> Value:
    first, *others = sorted(_terms(node), key=lambda term: isinstance(term, Constant))
    assert isinstance(first, Value)
    return reduce(lambda total, term: add(node, total, term), others, first)


def _read_sub(node: Node) -> Value:
    left, right = _terms(node)
    if isinstance(right, Constant):
        return affine(node, node.value(0), 1.0, -right.real())
    if isinstance(left, Constant):
        return affine(node, right, -1.0, left.real())
    return add(node, left, affine(node, right, -1.0, 0.0))


def _write(layer: Layer, out: Writer, inputs: list[str]) -> str:
    return out.main("Add", *inputs)


FORM = Form(
    "add",
    {
        "Add": _read_sum,
        "Sum": _read_sum,
        "Sub": _read_sub,
        "QLinearAdd": qlinear(_read_sum, operands=2),
    },
    _write,
    layout="any",
    int8_op="QLinearAdd",
    takes_clamp=True,
    limits={"Add": "one input may be broadcast, or be a constant"},
)
