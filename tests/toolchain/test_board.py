import pytest

from brownout.errors import InputError
from brownout.toolchain import Wiring


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"marker_pin": 48}, "0 to 47"),
        ({"marker_pin": 44}, "only one use"),
        ({"divider_pin": 7}, "divider_pin must be one of"),
        ({"divider_ratio": 2.0}, "needs a divider_pin"),
        ({"spi_mhz": 3}, "spi_mhz is"),
        ({"baud": 9600}, "baud is"),
    ],
)
def test_impossible_wiring_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Wiring(**options)
