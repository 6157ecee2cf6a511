"""What a programmer needs of an ELF file: its bytes by address, and its symbols."""

import io
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from brownout.errors import InputError
from brownout.files import StrPath, checked_input

ELF_LIMIT_BYTES = 64_000_000

_FUNCTION = 2
_SYMBOL = struct.Struct("<IIIBBH")


class Symbol(NamedTuple):
    """A function's address comes without the Thumb bit."""

    address: int
    size_bytes: int
    is_function: bool


@dataclass(frozen=True)
class Elf:
    """`segments` holds what is programmed, by load address."""

    segments: Mapping[int, bytes]
    ram_bytes: int
    _symbol_table: bytes
    _names: bytes

    @property
    def flash_bytes(self) -> int:
        return sum(map(len, self.segments.values()))

    @cached_property
    def symbols(self) -> Mapping[str, Symbol]:
        # pyelftools takes 50 µs a symbol, which is longer than most images run.
        found = {}
        for name, value, size, info, _, _ in _SYMBOL.iter_unpack(self._symbol_table):
            is_function = info & 15 == _FUNCTION
            text = self._names[name : max(self._names.find(0, name), 0)].decode(errors="replace")
            found[text] = Symbol(value & ~1 if is_function else value, size, is_function)
        return found

    def function_at(self, address: int) -> str | None:
        """Name the function that holds `address`."""
        for name, (start, size, is_function) in self.symbols.items():
            if is_function and start <= address < start + size:
                return name
        return None


def read_elf(path: StrPath) -> Elf:
    """Read a 32-bit Arm executable."""
    from elftools.common.exceptions import ELFError

    file = checked_input(path, "ELF file", ELF_LIMIT_BYTES)
    try:
        return _parse(file.read_bytes())
    except ELFError as error:
        raise InputError(f"{file} cannot be flashed: {error}. Build it again.") from None


@lru_cache(maxsize=4)
def _parse(content: bytes) -> Elf:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(io.BytesIO(content))
    if elf["e_machine"] != "EM_ARM" or elf["e_type"] != "ET_EXEC":
        raise ELFError("it is not a linked program for 32-bit Arm")
    loads = list(elf.iter_segments("PT_LOAD"))
    segments = {load["p_paddr"]: load.data() for load in loads if load["p_filesz"]}
    table = next(elf.iter_sections("SHT_SYMTAB"), None)
    symbols = table.data() if table else b""
    if len(symbols) % _SYMBOL.size or any(
        len(segments.get(load["p_paddr"], b"")) < load["p_filesz"] for load in loads
    ):
        raise ELFError("it is cut short")
    return Elf(
        segments,
        sum(load["p_memsz"] for load in loads if load["p_vaddr"] >> 28 == 2),
        symbols,
        elf.get_section(table["sh_link"]).data() if table else b"",
    )


def to_hex(path: StrPath) -> str:
    """Return an ELF file's contents as Intel HEX."""
    return "".join(
        f":{record.hex().upper()}{-sum(record) & 255:02X}\n"
        for record in _hex_records(read_elf(path))
    )


def _hex_records(elf: Elf) -> Iterator[bytes]:
    page = None
    for start, data in sorted(elf.segments.items()):
        offset = 0
        while offset < len(data):
            address = start + offset
            if page != address >> 16:
                page = address >> 16
                yield struct.pack(">BHBH", 2, 0, 4, page)
            piece = data[offset : offset + 16 - address % 16]
            yield struct.pack(">BHB", len(piece), address & 0xFFFF, 0) + piece
            offset += len(piece)
    yield struct.pack(">BHB", 0, 0, 1)
