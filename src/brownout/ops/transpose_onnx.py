"""The ONNX operators that only change the order of elements."""

from brownout.ir import Layer
from brownout.ops.forms import Constant, Form, Node, Value, Writer


def _read_transpose(node: Node) -> Value | Constant:
    operand = node.operand(0)
    axes = range(len(operand.shape))
    perm = node.attr("perm", axes[::-1])
    if sorted(perm) != list(axes):
        raise ValueError(f"{list(perm)} is not an order of {len(axes)} axes")
    return (
        node.transposed(operand, perm) if isinstance(operand, Value) else operand.transposed(perm)
    )


def _read_depth_to_space(node: Node) -> Value:
    value, block = node.value(integers=True), node.attr("blocksize")
    batch, channels, height, width = value.shape
    depth = channels // block**2
    if node.attr("mode", "DCR", ["DCR", "CRD"]) == "DCR":
        split, perm = (block, block, depth), (0, 3, 4, 1, 5, 2)
    else:
        split, perm = (depth, block, block), (0, 1, 4, 2, 5, 3)
    moved = node.transposed(value.reshaped((batch, *split, height, width)), perm)
    return moved.reshaped((batch, depth, height * block, width * block))


def _read_space_to_depth(node: Node) -> Value:
    value, block = node.value(integers=True), node.attr("blocksize")
    batch, channels, height, width = value.shape
    split = value.reshaped((batch, channels, height // block, block, width // block, block))
    depth_last = node.attr("mode", "DCR", ["DCR", "CRD"]) == "DCR"
    moved = node.transposed(split, (0, 3, 5, 1, 2, 4) if depth_last else (0, 1, 3, 5, 2, 4))
    return moved.reshaped((batch, channels * block**2, height // block, width // block))


def _write(layer: Layer, out: Writer, inputs: list[str]) -> str:
    return out.main("Transpose", *inputs, perm=[0, *(axis + 1 for axis in layer.attrs["perm"])])


FORM = Form(
    "transpose",
    {
        "Transpose": _read_transpose,
        "DepthToSpace": _read_depth_to_space,
        "SpaceToDepth": _read_space_to_depth,
    },
    _write,
    _write,
    layout="memory",
    requantises=False,
    commutes_with_rounding=True,
    reads_constants=("Transpose",),
    limits={"Transpose": "runs only where a layer needs another order"},
)
