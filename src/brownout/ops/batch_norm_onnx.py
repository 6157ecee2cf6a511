"""BatchNormalization, and products with constants, in ONNX."""

import numpy as np

from brownout.ir import Layer
from brownout.ops.forms import Form, Node, Value, Writer
from brownout.ops.forms.affine import affine, split_operands
from brownout.ops.forms.quantised import qlinear
from brownout.ops.forms.writer import weights_of


def _read(node: Node) -> Value:
    node.ignore("momentum")
    node.attr("spatial", 1, [1])
    if node.attr("training_mode", 0):
        raise node.unsupported("it is in training mode. Call eval() before exporting")
    value = node.value()
    per_channel = (value.shape[1], *[1] * (value.rank - 2))
    scale, bias, mean, variance = (
        node.array(index).astype(np.float64).reshape(per_channel) for index in range(1, 5)
    )
    gain = scale / np.sqrt(variance + node.attr("epsilon", 1e-5))
    return affine(node, value, gain, bias - mean * gain)


def _read_mul(node: Node) -> Value:
    return affine(node, *split_operands(node), 0.0)


def _write(layer: Layer, out: Writer, inputs: list[str]) -> str:
    gain, bias = weights_of(layer).values, weights_of(layer).bias.astype(np.float32)
    mean, variance = np.zeros_like(gain), np.ones_like(gain)
    return out.main("BatchNormalization", *inputs, gain, bias, mean, variance, epsilon=0.0)


FORM = Form(
    "batch_norm",
    {
        "BatchNormalization": _read,
        "Mul": _read_mul,
        "QLinearMul": qlinear(_read_mul, operands=2),
        "Div": lambda node: affine(node, node.value(), 1 / node.array(1).astype(np.float64), 0.0),
        "Neg": lambda node: affine(node, node.value(), -1.0, 0.0),
    },
    _write,
    takes_clamp=True,
    limits={
        "BatchNormalization": "not in training mode",
        "Mul": "by a constant",
        "QLinearMul": "by a constant",
        "Div": "by a constant",
    },
)
