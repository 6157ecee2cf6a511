"""The emulator behind the vendors' interfaces, so that the real drivers can be tested."""

from tests.support.instruments.lab import Lab

__all__ = ["Lab"]
