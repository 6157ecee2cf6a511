"""One linear model, and the price that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

Flag = Literal["extrapolated", "pooled"]

REACH = 10.0
"""A count this many times the largest one measured is far outside the measured range."""

NEGLIGIBLE = 0.01
"""The share of a price that may rest on such counts before the price is flagged."""


class Price(NamedTuple):
    """The expected energy, a bound on it, and the expected time.

    `extrapolated` marks work far outside the measured range, and `pooled` a kernel that was never
    measured. The bound of a flagged price is no ground for calling anything feasible.
    """

    energy_j: float
    upper_j: float
    duration_s: float
    flags: tuple[Flag, ...] = ()

    @property
    def trusted(self) -> bool:
        return not self.flags


class Term(NamedTuple):
    """What one trip of a loop costs, and the most trips that were measured."""

    energy_j: float
    duration_s: float
    most: float


@dataclass(frozen=True)
class Model:
    """A cost that is linear in counts. The bound lies `margin` (a fraction) above the estimate."""

    terms: Mapping[str, Term]
    margin: float
    records: int
    fingerprint: str = ""

    def price(self, counts: Mapping[str, float], headroom: float = 1.0) -> Price:
        energy = duration = beyond = 0.0
        unseen = False
        for name, count in counts.items():
            if not count:
                continue
            if (term := self.terms.get(name)) is None:
                unseen = True
                continue
            energy += count * term.energy_j
            duration += count * term.duration_s
            if count > REACH * term.most:
                beyond += count * term.energy_j
        far = unseen or beyond > NEGLIGIBLE * energy
        upper = energy * (1 + self.margin) * headroom
        return Price(energy, upper, duration, ("extrapolated",) if far else ())
