"""Transpose. `perm` counts the axes of `Tensor.shape`."""

import numpy as np

from brownout.ir import Layer
from brownout.ops._gather import Gather, Mapping


class Transpose(Gather):
    def is_view(self, layer: Layer) -> bool:
        (source,) = layer.inputs
        order = [axis for axis in layer.attrs["perm"] if source.shape[axis] > 1]
        return order == sorted(order)

    def mapping(self, layer: Layer) -> Mapping:
        shape, perm = layer.inputs[0].shape, layer.attrs["perm"]
        return Mapping(shape, perm, [np.arange(shape[axis]) for axis in perm])


OPERATOR = Transpose()
