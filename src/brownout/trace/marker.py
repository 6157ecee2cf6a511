"""From the marker pin's samples to its edges."""

import numpy as np
from numpy.typing import NDArray

from brownout.trace.blocks import Times


class EdgeFinder:
    """Finds the edges of a digital signal that arrives in pieces."""

    def __init__(self) -> None:
        self.starts_high = False
        self._level: bool | None = None

    def levels(self, high: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Return the index of each sample that differs from the one before it."""
        if not len(high):
            return np.empty(0, np.intp)
        if self._level is None:
            self.starts_high = self._level = bool(high[0])
        edges = np.flatnonzero(np.diff(high, prepend=self._level))
        self._level = bool(high[-1])
        return edges

    def packed(self, data: NDArray[np.uint8], count: int) -> NDArray[np.intp]:
        """Do the same for `count` samples packed eight to a byte, earliest in the lowest bit."""
        if self._level is not None and not (data != (0xFF if self._level else 0)).any():
            return np.empty(0, np.intp)
        return self.levels(np.unpackbits(data, count=count, bitorder="little").view(np.bool_))


def debounce(edges_s: Times, glitch_s: float) -> Times:
    """Drop the edges of every pulse or dip that is shorter than `glitch_s`."""
    # Run i lies before edge i, so runs whose numbers differ by an odd amount differ in level.
    steady = np.flatnonzero(np.diff(edges_s, prepend=-np.inf, append=np.inf) >= glitch_s)
    return np.asarray(edges_s[steady[:-1][np.diff(steady) % 2 == 1]])
