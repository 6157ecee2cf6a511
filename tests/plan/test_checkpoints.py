from itertools import pairwise

import numpy as np
import pytest

from brownout import Training, make_plan
from brownout.abi.model import BLOCK_BYTES
from brownout.plan.checkpoints import Traffic, stages, state_blocks
from brownout.strategies import Builder, examples, networks


def plans():
    for number, recipe in enumerate(examples(networks(max_elements=2048), 24, seed=3)):
        plan = make_plan(recipe.graph(), training=Training(target="given") if number % 2 else None)
        yield plan
        yield plan.sliced({s.name: sorted({s.units // 3, s.units // 2} - {0}) for s in plan.steps})


def traffic(plan):
    return [stage.traffic(*part) for stage in stages(plan) for part in stage.slices]


def blocks(mask):
    return sum(1 << int(block) for block in np.unique(np.flatnonzero(mask) // BLOCK_BYTES))


def accesses(plan):
    """Yield the bytes of the arena that each slice reads, if they were ever set, and writes."""
    given = [(b, 0, b.size_bytes) for b in (plan.input, plan.targets) if b]
    result = [(plan.output, 0, plan.output.size_bytes)]
    filled = {b: np.full(b.size_bytes, b.space == "state") for b in plan.addresses}
    for reads, writes in [([], given), *((s.reads, s.writes) for s in plan.steps), (result, [])]:
        read, written = np.zeros((2, plan.ram_bytes), bool)
        for found, regions in (read, reads), (written, writes):
            for buffer, start, stop in (each for each in regions if each[0] is not plan.control):
                filled[buffer][start:stop] |= found is written
                found[plan.addresses[buffer] :][start:stop] |= filled[buffer][start:stop]
        yield read, written


def test_no_byte_that_is_needed_later_goes_unsaved_or_is_dropped():
    """Liveness is worked out a second time here, byte by byte."""
    for plan in plans():
        state = needed = np.arange(plan.ram_bytes) < plan.state_bytes
        for (read, written), found in [*zip(accesses(plan), traffic(plan), strict=True)][::-1]:
            assert not blocks(written & needed) & ~found.changed
            assert not blocks(needed) & found.dying
            assert not blocks(read | written) & ~found.touched
            assert not blocks(read) & ~found.restored
            needed = needed & ~written | read | state


def test_between_samples_only_the_state_is_kept():
    for plan in plans():
        kept = 0
        for each in traffic(plan):
            kept = (kept | each.changed) & ~each.dying
        assert not kept & ~state_blocks(plan)


def test_a_slice_moves_only_its_own_part_of_a_tensor():
    net = Builder((1, 1024, 4), "float32")
    net.tanh(net.input)
    plan = make_plan(net.graph())
    (step,) = plan.steps
    whole = traffic(plan)[1]
    for part in traffic(plan.sliced({step.name: range(0, step.units, step.units // 8)[1:]}))[1:-1]:
        assert part.changed.bit_count() <= whole.changed.bit_count() / 8 + 2
        assert part.restored.bit_count() <= whole.restored.bit_count() / 8 + 2


def test_slices_make_up_one_call_under_the_steps_own_name():
    plan = next(plans())
    step = max(plan.steps, key=lambda step: step.units)
    found = stages(plan.sliced({step.name: [1, 2]}))
    assert [stage.name for stage in found] == [stage.name for stage in stages(plan)]
    assert found[1 + plan.steps.index(step)].slices == list(pairwise((0, 1, 2, step.units)))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (Traffic(0, 0, 0, 0), []),
        (Traffic(3 << 31, 0, 1 << 32, 5 << 96), [(0, 1 << 31, 0, 0), (1, 1, 1, 0), (3, 0, 0, 5)]),
    ],
)
def test_only_words_with_a_block_in_them_are_listed(given, words):
    assert given.words() == words
