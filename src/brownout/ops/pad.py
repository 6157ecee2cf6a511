"""Pad.

`pads` holds (before, after) for each axis of `Tensor.shape`, and a negative one crops. `mode` is
constant, edge, reflect or wrap. `value` is the constant, in real units.
"""

import numpy as np

from brownout.ir import Array, Layer
from brownout.ops._gather import OUTSIDE, Gather, Mapping


def _axis(size: int, before: int, after: int, layer: Layer) -> Array:
    kept = np.arange(max(-before, 0), size + min(after, 0))
    added = (max(before, 0), max(after, 0))
    if (mode := layer.attrs.get("mode", "constant")) == "constant":
        return np.pad(kept, added, constant_values=OUTSIDE)
    return np.pad(kept, added, mode)


class Pad(Gather):
    def mapping(self, layer: Layer) -> Mapping:
        shape = layer.inputs[0].shape
        pads = zip(shape, layer.attrs["pads"], strict=True)
        maps = [_axis(size, before, after, layer) for size, (before, after) in pads]
        return Mapping(shape, range(len(shape)), maps)


OPERATOR = Pad()
