"""Samples the virtual board's current as an instrument would: late, and with noise."""

import math
from array import array
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from brownout.bench.virtual.board import VirtualBoard
from brownout.emulator.profile import MeterModel
from brownout.errors import BenchError
from brownout.trace import Block, Trace

_BLOCK_SAMPLES = 1 << 16
_MARKER_HZ = 2e6


class VirtualMeter:
    """Like a Joulescope JS220, it samples current at 1 MHz and the marker at 2 MHz.

    A trace's clock starts at 0. Its noise follows from the board's seed and the capture's length,
    so a capture is the same whatever came before it.
    """

    def __init__(self, board: VirtualBoard, rate_hz: float = 1e6) -> None:
        self._board = board
        self._rate_hz = rate_hz
        self._start_s = 0.0
        self._starts_high = False

    def start(self) -> None:
        chip = self._board.chip
        chip.machine.segments = array("d")
        chip.edges_s.clear()
        self._start_s, self._starts_high = chip.machine.now, chip.marker_is_high

    def stop(self) -> Trace:
        board, chip = self._board, self._board.chip
        if chip.machine.segments is None:
            raise BenchError("the meter was stopped before it was started.")
        ends_s, current_a, voltage_v = np.array(chip.machine.segments).reshape(-1, 3).T
        self.close()
        bounds_s = np.append(0.0, ends_s - self._start_s)
        edges_s = np.ceil((np.array(chip.edges_s) - self._start_s) * _MARKER_HZ - 1e-3) / _MARKER_HZ
        model = board.profile.meter
        blocks = partial(_sample, bounds_s, current_a, voltage_v, self._rate_hz, model, board.seed)
        return Trace(blocks, edges_s, self._starts_high, origin="virtual")

    def close(self) -> None:
        self._board.chip.machine.segments = None


def _sample(
    bounds_s: NDArray[np.float64],
    current_a: NDArray[np.float64],
    voltage_v: NDArray[np.float64],
    rate_hz: float,
    model: MeterModel,
    seed: int,
) -> Iterator[Block]:
    """Yield each sample's mean of the current, as seen through the decoupling capacitors.

    Behind a first-order lag, the charge seen so far is that drawn, less lag × the current seen.
    """
    count = int(bounds_s[-1] * rate_hz + 1e-3)
    if not count:
        return
    random = np.random.default_rng([seed, count])
    charge_c = np.append(0.0, np.cumsum(current_a * np.diff(bounds_s)))
    behind_a = _shortfalls(bounds_s, current_a, model.lag_s)
    for first in range(0, count, _BLOCK_SAMPLES):
        times_s = np.arange(first, min(first + _BLOCK_SAMPLES, count) + 1) / rate_hz
        low, high = np.searchsorted(bounds_s[1:-1], times_s[[0, -1]], side="right")
        cuts = np.searchsorted(times_s, bounds_s[low + 1 : high + 1])
        which = np.repeat(np.arange(low, high + 1), np.diff(cuts, prepend=0, append=len(times_s)))
        since_s, drawn_a = times_s - bounds_s[which], current_a[which]
        fading = np.exp(np.maximum(since_s / -model.lag_s, -40).astype(np.float32))
        seen_c = charge_c[which] + drawn_a * since_s
        seen_c -= model.lag_s * (drawn_a + behind_a[which] * fading)
        mean_a = (np.diff(seen_c) * rate_hz).astype(np.float32)
        spread_a = np.float32(model.noise_a) + np.float32(model.noise_ratio) * mean_a
        mean_a += spread_a * random.standard_normal(len(mean_a), np.float32)
        yield Block(first, rate_hz, mean_a, voltage_v[which[:-1]].astype(np.float32))


def _shortfalls(
    bounds_s: NDArray[np.float64], current_a: NDArray[np.float64], lag_s: float
) -> NDArray[np.float64]:
    """Return the current seen less the current drawn, at the start of each stretch."""
    seen_a, result = float(current_a[0]), []
    for length_s, drawn_a in zip(np.diff(bounds_s).tolist(), current_a.tolist(), strict=True):
        result.append(seen_a - drawn_a)
        seen_a = drawn_a + result[-1] * math.exp(-length_s / lag_s)
    return np.array(result)
