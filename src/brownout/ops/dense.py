"""A matrix of (outputs, inputs) times the last axis. Several rows go as a 1x1 convolution."""

from brownout.ir import Layer
from brownout.ops.mac.operator import MatrixOperator
from brownout.ops.mac.sweep import Geometry


def _geometry(layer: Layer) -> Geometry:
    depth, outputs = layer.inputs[0].shape[-1], layer.output.shape[-1]
    rows = layer.output.size // outputs
    return Geometry((1, rows, depth), (1, rows, outputs))


OPERATOR = MatrixOperator(_geometry)
