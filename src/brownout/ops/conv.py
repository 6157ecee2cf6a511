"""Convolution of (height, width, channels), grouped or not.

`attrs` are `strides`, `dilations`, `pads` (top, left, bottom, right) and `groups`. The weights are
(output channel, row, column, input channel of the group).
"""

from brownout.ops.mac.operator import MatrixOperator, window_geometry

OPERATOR = MatrixOperator(window_geometry)
