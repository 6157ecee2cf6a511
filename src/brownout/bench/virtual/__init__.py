"""The emulated bench: the Board and Meter protocols over `brownout.emulator`."""

from brownout.bench.virtual.board import Accesses, VirtualBoard
from brownout.bench.virtual.meter import VirtualMeter
from brownout.emulator.supply import Supply

__all__ = ["Accesses", "Supply", "VirtualBoard", "VirtualMeter"]
