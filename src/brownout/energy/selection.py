"""Chooses, among the calls of one kernel, those that teach a fit the most for their time."""

import numpy as np

from brownout.ir import Array

OVERHEAD_CYCLES = 300_000
"""What any measurement takes in building, talking and settling, as cycles of the chip."""

_PRIOR = 1e-4
_NEAR_LARGEST = 0.5


def rank(counts: Array, cycles: Array) -> int:
    """Return how many coefficients these calls can tell apart."""
    return int(np.linalg.matrix_rank(_shares(counts, cycles), tol=1e-8))


def _shares(counts: Array, cycles: Array) -> Array:
    """The rows as a fit on relative error sees them."""
    shares = counts / cycles[:, None]
    scaled: Array = shares / shares.max(axis=0)
    return scaled


def farthest(counts: Array, cycles: Array) -> list[int]:
    """Return cheap rows that together come near the largest value of every count.

    A fit on relative error learns as much from a small call as from a large one, but a price far
    beyond what was measured is flagged.
    """
    near = counts >= _NEAR_LARGEST * counts.max(axis=0)
    chosen: list[int] = []
    while near.any():
        chosen.append(int(np.argmax(near.sum(axis=1) / (OVERHEAD_CYCLES + cycles))))
        near[:, near[chosen[-1]].copy()] = False
    return chosen


def informative(
    counts: Array, cycles: Array, layers: Array, first: list[int], size: int
) -> list[int]:
    """Extend the rows `first` to `size` rows by greedy D-optimal design.

    Each next row is the one whose cost the chosen rows leave most uncertain, weighed against the
    time to measure it. Rows of one of the `layers` are held out together, so each is taken once.
    """
    shares = _shares(counts, cycles)
    inverse = np.linalg.inv(shares[first].T @ shares[first] + _PRIOR * np.eye(shares.shape[1]))
    variance = np.einsum("ij,ij->i", shares @ inverse, shares)
    free = ~np.isin(layers, layers[first])
    chosen = list(first)
    while len(chosen) < size and free.any():
        worth = np.log1p(np.maximum(variance, 0)) / (OVERHEAD_CYCLES + cycles)
        chosen.append(row := int(np.argmax(np.where(free, worth, -1))))
        free &= layers != layers[row]
        change = inverse @ shares[row] / np.sqrt(1 + variance[row])
        inverse -= np.outer(change, change)
        variance -= (shares @ change) ** 2
    return chosen
