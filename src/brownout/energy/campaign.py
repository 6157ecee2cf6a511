"""What the campaigns measure. It follows from a size and a seed, before any bench is used."""

import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from brownout import ops
from brownout.device import Device, Target
from brownout.energy import selection
from brownout.energy.features import design
from brownout.energy.records import step_key
from brownout.energy.subjects import Limits, draw_plans
from brownout.ir import Step
from brownout.plan import Plan

SizeName = Literal["quick", "full"]

FRAM_BYTES = (16, 300_000)


@dataclass(frozen=True)
class Size:
    """A kernel gets `base + each * r` measurements, where r is its number of coefficients.

    `designed` are chosen for what they teach. `sampled` are taken as they were drawn, so that
    held-out errors speak of ordinary layers too.
    """

    limits: Limits
    designed: tuple[int, int]
    sampled: tuple[int, int]
    fram_sizes: int
    batches: int


SIZES: Mapping[SizeName, Size] = {
    "quick": Size(Limits(40, 12, 16_384, 1_000_000), (5, 2), (0, 0), fram_sizes=14, batches=4),
    "full": Size(Limits(200, 30, 32_768, 3_000_000), (8, 3), (50, 8), fram_sizes=60, batches=24),
}


class _Candidate(NamedTuple):
    plan: int
    step: Step


def _ranges(step: Step, chance: random.Random) -> Iterator[Step]:
    """Yield the step, and a slice of it whose length is spread over the orders of magnitude."""
    yield step
    if step.units > 1:
        length = int(step.units ** chance.random())
        begin = chance.choice(
            (0, step.units - length, *[chance.randint(0, step.units - length)] * 3)
        )
        yield step.slice(begin, begin + length)


def _rough_cycles(step: Step) -> float:
    work = ops.kernels()[step.kernel].work(step.params, step.begin, step.end)
    return 100 + 2 * work.macs + work.io_bits / 4


def _choose(steps: Sequence[Step], target: Target, size: Size, chance: random.Random) -> list[int]:
    rows = [ops.loop_counts(s.kernel, s.params, s.begin, s.end, target) for s in steps]
    counts, cycles = design(rows)[1], np.array(list(map(_rough_cycles, steps)))
    numbers: dict[Hashable, int] = {}
    layers = np.array(
        [numbers.setdefault((*s.params.items(), s.units), len(numbers)) for s in steps]
    )
    rank = selection.rank(counts, cycles)
    designed, sampled = (base + each * rank for base, each in (size.designed, size.sampled))
    chosen = selection.informative(
        counts, cycles, layers, selection.farthest(counts, cycles), designed
    )
    rest = sorted(set(range(len(steps))) - set(chosen))
    # A kernel with few different layers makes up for them with more of their slices.
    return chosen + chance.sample(rest, min(len(rest), max(0, designed - len(chosen)) + sampled))


def choose_steps(plans: Sequence[Plan], size: Size, seed: int = 0) -> list[Plan]:
    """Return the plans cut down to the steps and slices worth measuring, without duplicates.

    Such a plan can be timed, but no longer computes its network.
    """
    chance = random.Random(seed)
    by_kernel: dict[str, dict[Hashable, _Candidate]] = defaultdict(dict)
    for number, plan in enumerate(plans):
        for step in plan.steps:
            if step_key(step, plan.target, "") not in by_kernel[step.kernel]:
                for piece in _ranges(step, chance):
                    key = step_key(piece, plan.target, "")
                    by_kernel[step.kernel].setdefault(key, _Candidate(number, piece))
    kept = defaultdict(list)
    for unique in by_kernel.values():
        candidates = list(unique.values())
        for index in _choose([c.step for c in candidates], plans[0].target, size, chance):
            kept[candidates[index].plan].append(candidates[index].step)
    return [replace(plans[number], steps=tuple(steps)) for number, steps in sorted(kept.items())]


@cache
def layer_campaign(size: SizeName, seed: int, target: Target) -> tuple[Plan, ...]:
    """Return plans whose steps cover every kernel, forward and backward, whole and in slices."""
    return tuple(choose_steps(draw_plans(SIZES[size].limits, seed, target), SIZES[size], seed))


def layer_batch(size: SizeName, seed: int, target: Target, batch: int) -> Sequence[Plan]:
    """Return one of the campaign's `SIZES[size].batches` parts, which take about equally long."""
    return layer_campaign(size, seed, target)[batch :: SIZES[size].batches]


def fram_sizes(size: SizeName, device: Device) -> list[int]:
    """Return sizes of transfers, evenly spread over the orders of magnitude that fit."""
    least, most = (min(bound, device.fram_bytes) for bound in FRAM_BYTES)
    return sorted({round(n) for n in np.geomspace(least, most, SIZES[size].fram_sizes).tolist()})
