"""Captures of current, voltage and the marker pin, and the energy of each marker window."""

from brownout.trace.blocks import Block, Spool, Trace
from brownout.trace.marker import EdgeFinder
from brownout.trace.windows import SETTLE_S, CaptureError, Window, Windows, find_windows

__all__ = [
    "SETTLE_S",
    "Block",
    "CaptureError",
    "EdgeFinder",
    "Spool",
    "Trace",
    "Window",
    "Windows",
    "find_windows",
]
