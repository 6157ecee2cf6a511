"""Schedules of power cuts."""

from collections.abc import Callable

from hypothesis import strategies as st

from brownout.device.cuts import Cut
from brownout.errors import InputError


def cut_schedules(
    *, cycles: int = 0, fram_bytes: int = 0, duration_s: float = 0.0, most_cuts: int = 8
) -> st.SearchStrategy[tuple[Cut, ...]]:
    """Draw 1 to `most_cuts` cuts, of each kind for which the length of a whole run is given.

    Hardware takes only cuts by time. A cut lies anywhere in the run or in its first half, quarter
    and so on, so that boots and restores are hit too. Schedules shrink to few and early cuts.
    """
    makers: tuple[tuple[int, Callable[[int], Cut]], ...] = (
        (fram_bytes, Cut.at_fram_byte),
        (cycles, Cut.at_cycle),
        (round(duration_s * 1e6), lambda microseconds: Cut.after(microseconds / 1e6)),
    )
    kinds = [_points(length).map(make) for length, make in makers if length > 0]
    if not kinds or most_cuts < 1:
        raise InputError(
            "give cycles, fram_bytes or duration_s above 0, and most_cuts of 1 or more."
        )
    return st.lists(st.one_of(kinds), min_size=1, max_size=most_cuts).map(tuple)


def _points(length: int) -> st.SearchStrategy[int]:
    # Hypothesis draws evenly only from small ranges, so a point is made of two digits.
    digit = st.integers(0, 255)
    return st.builds(
        lambda halvings, high, low: (length * (256 * high + low) >> 16) >> halvings,
        st.sampled_from((0, 0, 0, 1, 1, 2, 2, 3, 4, 6, 8)),
        digit,
        digit,
    )
