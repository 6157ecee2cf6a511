"""The vocabulary that every room shares: networks as graphs, and work as steps."""

from brownout.ir.graph import NO_CLAMP, Array, DType, Graph, Layer, Quant, Tensor, Weights
from brownout.ir.step import (
    Buffer,
    Direction,
    Operand,
    Region,
    Space,
    Span,
    Step,
    When,
    per_unit,
    reads,
    scratch,
    updates,
    writes,
)

__all__ = [
    "NO_CLAMP",
    "Array",
    "Buffer",
    "DType",
    "Direction",
    "Graph",
    "Layer",
    "Operand",
    "Quant",
    "Region",
    "Space",
    "Span",
    "Step",
    "Tensor",
    "Weights",
    "When",
    "per_unit",
    "reads",
    "scratch",
    "updates",
    "writes",
]
