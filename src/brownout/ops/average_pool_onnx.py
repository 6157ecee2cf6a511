"""Means over windows in ONNX."""

from brownout.ir import Layer
from brownout.ops.forms import Form, Node, Value, Writer
from brownout.ops.forms.pooling import pool_attributes, read_global, read_pool, read_reduce
from brownout.ops.forms.quantised import qlinear


def _read(node: Node) -> Value:
    node.attr("channels_last", 0, [0])
    read = read_global if "Global" in node.op_type else read_pool
    return read(node, "average_pool", node.value())


def _write(layer: Layer, out: Writer, inputs: list[str]) -> str:
    counted, attributes = int(layer.attrs["count_include_pad"]), pool_attributes(layer)
    if layer.output.quant and ("dilations" in attributes or (counted and attributes["ceil_mode"])):
        # A sum of one term keeps onnxruntime from making it a QLinearAveragePool, which differs.
        inputs = [out.node("Sum", *inputs)]
    return out.main("AveragePool", *inputs, count_include_pad=counted, **attributes)


FORM = Form(
    "average_pool",
    {
        "AveragePool": _read,
        "GlobalAveragePool": _read,
        "ReduceMean": lambda node: read_reduce(node, "average_pool", node.value()),
        "QLinearAveragePool": qlinear(_read),
        "QLinearGlobalAveragePool": qlinear(_read),
    },
    _write,
    int8_op="QLinearAveragePool",
    limits={"AveragePool": "1-D and 2-D"},
)
