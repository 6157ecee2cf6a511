"""What a run of Thumb instructions costs, after Arm's Cortex-M4 Technical Reference Manual.

Core cycles follow its tables with no wait states: loads that follow each other overlap, a store
with an immediate offset takes 1, a division 7, and IT folds onto a 16-bit instruction. Full cycles
add the stalls that can be told from the instructions alone. A taken branch's refill, wait states
and the cache are added as the code runs.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

Kind = Literal["alu", "multiply", "load", "store", "branch", "fpu"]

_REGISTER = re.compile(r"\b(?:[rsd]\d+|sb|sl|fp|ip|sp|lr|pc)\b")
_CLASSES: tuple[tuple[str, Kind, int], ...] = (
    ("v(div|sqrt)", "fpu", 14),
    ("v(n?ml[as]|fn?m[as])", "fpu", 3),
    ("v?(ldm|pop)", "load", 0),
    ("v?(stm|push)", "store", 0),
    ("ldrd", "load", 3),
    ("strd", "store", 3),
    ("v?ldr", "load", 2),
    ("v?str", "store", 2),
    ("v", "fpu", 1),
    ("[su]div", "multiply", 7),
    ("mul|ml[as]|[su]m", "multiply", 1),
    ("tb[bh]", "branch", 2),
    ("(b|bl|bx|blx|cbn?z|b(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le))$", "branch", 1),
    ("", "alu", 1),
)
_NO_RESULT = ("cmp", "cmn", "tst", "teq", "vcmp", "msr", "vmsr")
_FPU_ARITHMETIC = re.compile("v(add|sub|n?mul|n?ml[as]|fn?m[as]|div|sqrt|cvt)")
_NONE: frozenset[str] = frozenset()


class Instruction(NamedTuple):
    """`single` marks a load or store of one register, and `base` the register it writes back."""

    name: str
    size_bytes: int
    kind: Kind
    cycles: int
    single: bool = False
    result: frozenset[str] = _NONE
    address: frozenset[str] = _NONE
    base: frozenset[str] = _NONE
    sources: frozenset[str] = _NONE


class BlockCost(NamedTuple):
    """The `onward` cycles correct the next instruction's cost, if no branch is taken to it."""

    instructions: int
    core_cycles: int
    cycles: int
    onward_core_cycles: int
    onward_cycles: int
    uses_fpu: bool
    cycles_by_kind: tuple[tuple[Kind, int], ...]
    onward_kind: Kind


@lru_cache(maxsize=1 << 15)
def block_cost(code: bytes, following: bytes) -> BlockCost:
    """Price `code`. An instruction that an IT block skips costs as much as one that runs."""
    body = list(instructions(code))
    by_kind: dict[Kind, int] = {}
    stalls = 0
    for before, this in zip([None, *body], body, strict=False):
        change, stall = _pair(before, this) if before else (0, 0)
        by_kind[this.kind] = by_kind.get(this.kind, 0) + this.cycles + change
        stalls += stall
    after = next(instructions(following))
    (change, stall), onward_kind = _pair(body[-1], after), after.kind
    if body[-1].name in ("b", "bl", "tbb", "tbh") and all(step.name != "it" for step in body[-5:]):
        # Such a branch is taken even if its target is the next instruction.
        change, onward_kind = 1, "branch"
    core_cycles = sum(by_kind.values())
    return BlockCost(
        len(body),
        core_cycles,
        core_cycles + stalls,
        change,
        change + stall,
        any(step.name.startswith("v") for step in body),
        tuple(by_kind.items()),
        onward_kind,
    )


def instructions(code: bytes) -> Iterator[Instruction]:
    """Decode Thumb code."""
    offset = 0
    while offset + 1 < len(code):
        size = 4 if code[offset + 1] >= 0xE8 else 2
        yield _decode(code[offset : offset + size])
        offset += size


def _pair(before: Instruction, this: Instruction) -> tuple[int, int]:
    """Return how `before` changes the core cycles of `this`, and the stall beyond those."""
    if this.name == "it":
        return -(before.size_bytes == 2), 0
    if before.kind == "load" and before.single and this.single:
        if this.cycles == 2 and not before.result & this.address:
            return -1, bool(before.base & this.address)
    elif before.kind == "fpu" and before.result & this.sources:
        return bool(_FPU_ARITHMETIC.match(before.name)), 0
    elif before.kind in ("alu", "multiply"):
        return 0, bool(before.result & this.address)
    return 0, 0


@lru_cache(maxsize=1 << 17)
def _decode(code: bytes) -> Instruction:
    # Capstone never sees an IT, so it adds no conditions to the names that follow.
    if code[1] == 0xBF and code[0] & 15 and len(code) == 2:
        return Instruction("it", 2, "alu", 1)
    _, _, mnemonic, operands = next(_capstone().disasm_lite(code, 0, 1), (0, 0, "udf", ""))
    name = mnemonic.partition(".")[0]
    kind, cycles = _classify(name)
    registers = _REGISTER.findall(operands)
    if kind not in ("load", "store"):
        has_result = kind != "branch" and not name.startswith(_NO_RESULT)
        if name == "vmov" and sum(not re.match(r"[sd]\d", each) for each in registers) == 2:
            cycles = 2
        result, sources = _words(registers[:has_result]), _words(registers[has_result:])
        return Instruction(name, len(code), kind, cycles, result=result, sources=sources)
    if "{" in operands:
        pointer, _, listed = operands.partition("{")
        moved, address = _words(_REGISTER.findall(listed)), _words(_REGISTER.findall(pointer))
        sources = moved if kind == "store" else _NONE
        return Instruction(name, len(code), kind, 1 + len(moved), address=address, sources=sources)
    data, _, place = operands.partition("[")
    moved, pointers = _words(_REGISTER.findall(data)), _REGISTER.findall(place)
    single = len(moved) == 1 and cycles == 2
    if name.startswith("v"):
        cycles = 1 + len(moved)
    elif kind == "store" and single and len(pointers) == 1:
        cycles = 1
    return Instruction(
        name,
        len(code),
        kind,
        cycles,
        single and "pc" not in moved,
        result=moved if kind == "load" else _NONE,
        address=frozenset(pointers),
        base=frozenset(pointers[:1]) if "!" in place or "]," in place else _NONE,
        sources=moved if kind == "store" else _NONE,
    )


@cache
def _classify(name: str) -> tuple[Kind, int]:
    return next((kind, cycles) for start, kind, cycles in _CLASSES if re.match(start, name))


def _words(registers: list[str]) -> frozenset[str]:
    """Name each double register by its two halves."""
    return frozenset(
        word
        for name in registers
        for word in ([f"s{2 * int(name[1:]) + i}" for i in (0, 1)] if name[0] == "d" else [name])
    )


@cache
def _capstone() -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
