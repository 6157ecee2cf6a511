import io
import sys
from random import Random

import pytest
from intelhex import IntelHex

from brownout.errors import InputError
from brownout.toolchain import read_elf, to_hex
from tests.support.programs import program


@pytest.fixture(scope="module")
def image():
    top = "const char table[70001] = {1, [70000] = 2}; volatile int given = 3;"
    return program("out[0] = table[given];", top)


def test_sizes_and_symbols(image):
    elf = read_elf(image)
    assert 70001 < elf.flash_bytes < 73000
    assert 4096 + 68 < elf.ram_bytes < 4096 + 128
    assert elf.symbols["table"].size_bytes == 70001
    assert elf.function_at(elf.symbols["main"].address + 2) == "main"


def test_hex_holds_the_same_bytes_past_64_kb(image):
    segments = read_elf(image).segments.items()
    expected = {start + at: byte for start, data in segments for at, byte in enumerate(data)}
    assert IntelHex(io.StringIO(to_hex(image))).todict() == expected


def test_another_machines_program_is_refused():
    with pytest.raises(InputError, match="cannot be flashed"):
        read_elf(sys.executable)


def test_a_damaged_file_is_read_or_refused(image, tmp_path):
    sound, random, file, refused = image.read_bytes(), Random(0), tmp_path / "a.elf", 0
    for _ in range(300):
        data = bytearray(sound)
        for _ in range(8):
            data[random.choice([random.randrange(250), -random.randrange(1, 3000)])] ^= 0xFF
        file.write_bytes(data[: random.choice([None, None, random.randrange(len(data))])])
        try:
            read_elf(file).function_at(0)
        except InputError:
            refused += 1
    assert refused > 100
