"""Quantities as people type and read them. Inside brownout they are plain SI floats."""

import math
import re
from decimal import Decimal

from brownout.errors import InputError

_EXPONENTS = {"p": -12, "n": -9, "u": -6, "µ": -6, "\u03bc": -6, "m": -3, "": 0, "k": 3, "M": 6}
_PREFIXES = {-12: "p", -9: "n", -6: "µ", -3: "m", 0: "", 3: "k", 6: "M", 9: "G"}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"


def parse_quantity(value: str | float, unit: str) -> float:
    """Read `100uF`, `4.7 mF` or a plain number as a number of `unit`."""
    pattern = rf"\s*({_NUMBER})\s*([{''.join(_EXPONENTS)}]?)(?i:{re.escape(unit)})?\s*"
    match = re.fullmatch(pattern, str(value))
    number = float(Decimal(match[1]).scaleb(_EXPONENTS[match[2]])) if match else math.nan
    if not math.isfinite(number):
        raise InputError(f"{value!r} is not a quantity in {unit}. Write it like 4.7m{unit}.")
    return number


def format_quantity(value: float, unit: str) -> str:
    """Write a quantity with three significant digits and a prefix, as in `41.2 µJ`."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g} {unit}"
    rounded = float(f"{value:.3g}")
    exponent = 3 * math.floor(math.log10(abs(rounded)) / 3)
    exponent = min(max(exponent, min(_PREFIXES)), max(_PREFIXES))
    return f"{rounded / 10.0**exponent:.3g} {_PREFIXES[exponent]}{unit}"
