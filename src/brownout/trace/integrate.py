"""One pass over a trace's samples."""

from dataclasses import dataclass

import numpy as np

from brownout.errors import InputError
from brownout.trace.blocks import Block, Samples, Times, Trace


@dataclass(frozen=True)
class Integrals:
    """Running totals at the times asked for. Dropped samples add nothing."""

    energy_j: Times
    volt_seconds: Times
    covered_s: Times
    """The time for which there were samples."""
    span_s: tuple[float, float]
    gaps_s: Times
    """One row of start and end for each run of dropped samples."""


def integrate(trace: Trace, times_s: Times) -> Integrals:
    """Integrate from the start of the trace to each of `times_s`, an array of any shape."""
    order = np.argsort(times_s, axis=None, kind="stable")
    times = times_s.ravel()[order]
    found = np.zeros((3, len(times)))
    total = np.zeros((3, 1))
    gaps = [np.empty((0, 2))]
    done, start_s, end_s = 0, np.nan, np.nan
    for block in filter(len, trace.blocks()):
        hole = (block.start_s - end_s) * block.rate_hz
        if hole < -0.5:
            raise InputError(f"the capture's samples go back in time at {end_s:g} s.")
        if hole > 0.5:
            gaps.append(np.array([[end_s, block.start_s]]))
        start_s, end_s = np.fmin(start_s, block.start_s), block.end_s
        upto = int(np.searchsorted(times, end_s))
        positions = np.append(block.position(times[done:upto]), len(block))
        sums, dropped = _block_sums(block, positions)
        found[:, order[done:upto]] = total + sums[:, :-1]
        total += sums[:, -1:]
        gaps.extend(dropped)
        done = upto
    if np.isnan(start_s):
        raise InputError("the capture holds no samples.")
    found[:, order[done:]] = total
    energy_j, volt_seconds, covered_s = found.reshape(3, *times_s.shape)
    span_s = (float(start_s), float(end_s))
    return Integrals(energy_j, volt_seconds, covered_s, span_s, np.concatenate(gaps))


def _block_sums(block: Block, positions: Times) -> tuple[Times, list[Times]]:
    with np.errstate(invalid="ignore", over="ignore"):
        power = block.current_a * block.voltage_v
    good = np.isfinite(power)
    series, gaps = [power, block.voltage_v, good], []
    if not good.all():
        changes = np.flatnonzero(np.diff(good, prepend=True, append=True))
        gaps.append(block.time_s(changes).reshape(-1, 2))
        series = [np.where(good, values, 0) for values in series]
    if block.bounds_s is None:
        return np.array([_sums(values, positions) for values in series]) / block.rate_hz, gaps
    steps_s = np.diff(block.bounds_s)
    return np.array([_sums(values * steps_s, positions) for values in series]), gaps


def _sums(values: Samples, positions: Times) -> Times:
    """Sum the values before each fractional position, without a full cumulative sum."""
    whole = np.minimum(positions.astype(np.intp), len(values) - 1)
    cuts, which = np.unique(np.append(whole, 0), return_inverse=True)
    parts = np.add.reduceat(values, cuts, dtype=np.float64)
    before = np.append(0, np.cumsum(parts[:-1]))
    return np.asarray(before[which[:-1]] + (positions - whole) * values[whole])
