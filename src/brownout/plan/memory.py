"""Places buffers in one arena, so that those never needed together share their bytes."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from brownout.ir import Buffer, Step

_SLACK_BYTES = 2048
"""An arena this near to the least possible is not worth the time of another try."""


@dataclass(eq=False)
class _Stay:
    """A buffer holds its bytes from step `first` to step `last`."""

    buffer: Buffer
    first: int
    last: int
    size: int
    address: int = 0


def padded(size_bytes: int) -> int:
    return (size_bytes + 3) & ~3


def place(
    steps: Sequence[Step], inputs: Iterable[Buffer], outputs: Iterable[Buffer], start: int
) -> dict[Buffer, int]:
    """Give each tensor and scratch buffer an address from `start` on.

    `inputs` are filled before the first step, and `outputs` are read after the last. The best
    packing is hard to find, so buffers go into the lowest gap in several orders: the largest
    first, those of the busiest step first, and those that take most room for longest first.
    """
    stays: dict[Buffer, _Stay] = {}

    def use(buffer: Buffer, index: int) -> None:
        if buffer in stays:
            stays[buffer].last = index
        elif buffer.space in ("tensor", "scratch"):
            stays[buffer] = _Stay(buffer, index, index, padded(buffer.size_bytes))

    for buffer in inputs:
        use(buffer, 0)
    for index, step in enumerate(steps, 1):
        for operand in step.operands.values():
            use(operand.buffer, index)
    for buffer in outputs:
        use(buffer, len(steps) + 1)

    chains = _chains(steps, stays)
    loads = _loads(chains, len(steps) + 2)
    orders: tuple[Callable[[list[_Stay]], tuple[int, ...]], ...] = (
        lambda chain: (-max(stay.size for stay in chain),),
        lambda chain: (
            -max(loads[chain[0].first : chain[-1].last + 1]),
            chain[0].first - chain[-1].last,
        ),
        lambda chain: (-sum(stay.size * (stay.last - stay.first + 1) for stay in chain),),
    )
    least, best = math.inf, {}
    for order in orders:
        _pack(sorted(chains, key=order), len(loads))
        if (size := max(stay.address + stay.size for stay in stays.values())) < least:
            least, best = size, {buffer: start + stay.address for buffer, stay in stays.items()}
        if least - max(loads) <= _SLACK_BYTES:
            break
    return best


def _loads(chains: list[list[_Stay]], moments: int) -> list[int]:
    """The bytes in use during each step. No arena is smaller than the largest of them."""
    changes = [0] * (moments + 1)
    for chain in chains:
        for stay in chain:
            changes[stay.first] += stay.size
            changes[stay.last + 1] -= stay.size
        for old, new in pairwise(chain):
            shared = min(old.size, new.size)
            changes[new.first] -= shared
            changes[new.first + 1] += shared
    return list(accumulate(changes[:moments]))


def _pack(chains: list[list[_Stay]], moments: int) -> None:
    present: list[list[_Stay]] = [[] for _ in range(moments)]
    for chain in chains:
        address = _lowest_gap(chain, present)
        for stay in chain:
            stay.address = address
            for neighbours in present[stay.first : stay.last + 1]:
                neighbours.append(stay)


def _chains(steps: Sequence[Step], stays: dict[Buffer, _Stay]) -> list[list[_Stay]]:
    """Group the buffers that follow each other at one address, as steps work in place."""
    chains = {buffer: [stay] for buffer, stay in stays.items()}
    for index, step in enumerate(steps, 1):
        if step.overwrites:
            new, old = (step.operands[name].buffer for name in step.overwrites)
            shared = new is not old and new in stays and old in chains
            if shared and stays[new].first == stays[old].last == index:
                chains[new] = chains.pop(old) + chains[new]
    return list(chains.values())


def _lowest_gap(chain: list[_Stay], present: list[list[_Stay]]) -> int:
    barred = {
        (other.address - stay.size, other.address + other.size)
        for stay in chain
        for other in set().union(*present[stay.first : stay.last + 1])
    }
    address = 0
    for low, high in sorted(barred):
        if address <= low:
            break
        address = max(address, high)
    return address
