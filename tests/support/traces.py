"""Captures whose energies are known exactly."""

from itertools import pairwise

import numpy as np

from brownout.trace import Block, Trace

RATE_HZ, VOLTS, IDLE_A, BUSY_A = 100_000, 3.0, 1e-5, 4e-3
PULSES = ((100, 200), (400, 450))
ENERGIES_J = [(end - start) / RATE_HZ * VOLTS * BUSY_A for start, end in PULSES]


def pulses(count=600, spans=PULSES):
    """Return the current and the marker of a board that is busy in `spans` of samples."""
    marker = np.zeros(count, bool)
    for start, end in spans:
        marker[start:end] = True
    return np.where(marker, BUSY_A, IDLE_A), marker


def trace_of(current_a, marker, *, cuts=(), first_id=0, rate_hz=RATE_HZ):
    bounds = [0, *cuts, len(current_a)]
    blocks = [
        Block(first_id + a, rate_hz, current_a[a:b], np.full(b - a, VOLTS))
        for a, b in pairwise(bounds)
    ]
    edges_s = (first_id + 1 + np.flatnonzero(np.diff(marker))) / rate_hz
    return Trace(lambda: blocks, edges_s, bool(marker[0]))


def plain_csv():
    rows = enumerate(zip(*pulses(), strict=True))
    lines = [f"{k / RATE_HZ:.5f},{amps:.6f},{VOLTS},{high:d}" for k, (amps, high) in rows]
    return ["time_s,current_a,voltage_v,marker", *lines]


def energies(found):
    return [window.energy_j for window in found.windows]
