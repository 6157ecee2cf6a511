import pytest

from brownout.emulator.profile import load_profile
from brownout.errors import InputError


def test_a_file_takes_the_keys_it_leaves_out_from_the_stock_profile(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('version = 1\nname = "mine"\n[currents]\ncpu_a = "4mA"\n')
    mine, stock = load_profile(file), load_profile()
    assert mine.currents.cpu_a == 4e-3
    assert (mine.currents.dma_a, mine.cycles) == (stock.currents.dma_a, stock.cycles)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('version = 1\nname = "nrf52840"\n[cycles]\nmiss = 9\n', "Give it another name"),
        ('version = 1\nname = "mine"\n[cycles]\nmis = 9\n', "mis"),
        ('version = 2\nname = "mine"\n', "version"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    file = tmp_path / "mine.toml"
    file.write_text(text)
    with pytest.raises(InputError, match=message):
        load_profile(file)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="slow_flash"):
        load_profile("nrf5340")
