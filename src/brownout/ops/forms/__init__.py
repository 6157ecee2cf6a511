"""How an operator is read from ONNX and written to it. Nothing here imports `onnx`."""

from brownout.ops.forms.form import Form, Reader
from brownout.ops.forms.node import Draft, Node
from brownout.ops.forms.value import Constant, Value, channels_last
from brownout.ops.forms.writer import Writer

__all__ = ["Constant", "Draft", "Form", "Node", "Reader", "Value", "Writer", "channels_last"]
