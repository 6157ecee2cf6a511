"""Maxima over windows in ONNX."""

from brownout.ir import Layer
from brownout.ops.forms import Form, Node, Value, Writer
from brownout.ops.forms.pooling import pool_attributes, read_global, read_pool, read_reduce


def _read(node: Node) -> Value:
    node.ignore("storage_order")
    return read_pool(node, "max_pool", node.value(integers=True))


def _write(layer: Layer, out: Writer, inputs: list[str]) -> str:
    return out.main("MaxPool", *inputs, **pool_attributes(layer))


FORM = Form(
    "max_pool",
    {
        "MaxPool": _read,
        "GlobalMaxPool": lambda node: read_global(node, "max_pool", node.value()),
        "ReduceMax": lambda node: read_reduce(node, "max_pool", node.value(integers=True)),
    },
    _write,
    requantises=False,
    commutes_with_rounding=True,
    limits={"MaxPool": "1-D and 2-D; without the indices"},
)
