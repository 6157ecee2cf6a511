"""Flatten, Reshape, Squeeze and their like: the same bytes under another shape."""

from brownout.ir import Layer
from brownout.ops.base import Operator


class Reshape(Operator):
    def is_view(self, layer: Layer) -> bool:
        return True


OPERATOR = Reshape()
