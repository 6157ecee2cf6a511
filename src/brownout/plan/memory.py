"""Places buffers in one arena, so that those never needed together share their bytes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from brownout.ir import Buffer, Step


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

    `inputs` are filled before the first step, and `outputs` are read after the last.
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

    present: list[list[_Stay]] = [[] for _ in range(len(steps) + 2)]
    for chain in sorted(_chains(steps, stays), key=lambda chain: -max(s.size for s in chain)):
        address = _lowest_gap(chain, present)
        for stay in chain:
            stay.address = address
            for neighbours in present[stay.first : stay.last + 1]:
                neighbours.append(stay)
    return {buffer: start + stay.address for buffer, stay in stays.items()}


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
