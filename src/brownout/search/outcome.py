"""What became of a trial, and which outcomes form the Pareto front."""

import base64
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from brownout.search.figures import FIGURES

Status = Literal["feasible", "below floor", "infeasible", "diverged", "failed"]

TOLERATED_LOSS = 0.05
"""Point B may lose this much more than point A."""


@dataclass(frozen=True)
class Outcome:
    """`figures` holds what is known, under the names of `FIGURES`.

    `violation` is 0 for a feasible candidate and grows with the distance from being one.
    `model` is the ONNX file, kept only while the candidate may reach the front.
    """

    status: Status
    params: dict[str, Any]
    figures: dict[str, float] = field(default_factory=dict)
    violation: float = 0.0
    reason: str = ""
    model: bytes = field(default=b"", repr=False)
    number: int = -1

    def badness(self, objectives: Sequence[str]) -> tuple[float, ...]:
        """Return the objectives so that less is better. An unknown one is as bad as can be."""
        return tuple(
            FIGURES[name].badness(self.figures[name]) if name in self.figures else math.inf
            for name in objectives
        )

    def matches_or_beats(self, other: "Outcome", objectives: Sequence[str]) -> bool:
        pairs = zip(self.badness(objectives), other.badness(objectives), strict=True)
        return all(own <= others for own, others in pairs)

    def describe(self, objectives: Sequence[str]) -> str:
        if self.status != "feasible":
            return f"{self.status}: {self.reason}"
        return ", ".join(f"{name} {FIGURES[name].show(self.figures[name])}" for name in objectives)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "model": base64.b64encode(zlib.compress(self.model)).decode()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(**{**data, "model": zlib.decompress(base64.b64decode(data["model"]))})


def pareto_front(outcomes: Iterable[Outcome], objectives: Sequence[str]) -> list[Outcome]:
    """Return the feasible outcomes that none beats. Of equals, the lowest loss and number stays."""
    front: list[Outcome] = []
    for outcome in sorted(
        (each for each in outcomes if each.status == "feasible"),
        key=lambda each: (each.badness(objectives), each.figures["loss"], each.number),
    ):
        if not any(better.matches_or_beats(outcome, objectives) for better in front):
            front.append(outcome)
    return front


def points_a_and_b(front: Sequence[Outcome]) -> tuple[Outcome, Outcome]:
    """Return the paper's two points: the lowest loss, and the cheapest within 5 % of it."""
    a = min(front, key=lambda each: each.badness(("loss", "energy")))
    most = a.figures["loss"] * (1 + TOLERATED_LOSS)
    near = (each for each in front if each.figures["loss"] <= most)
    return a, min(near, key=lambda each: each.badness(("energy", "loss")))
