"""Transposed convolution. Attributes and weights are laid out as a convolution's, unflipped."""

from functools import partial

from brownout.ops.mac.operator import MatrixOperator, window_geometry

OPERATOR = MatrixOperator(partial(window_geometry, transposed=True))
