"""Held-out predictions beside the truth, and the errors that sum them up."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from brownout.ir import Direction

ModelName = Literal["paper", "loops"]
MODELS: tuple[ModelName, ...] = ("paper", "loops")


class Outcome(NamedTuple):
    """One measurement, and what each model said without having seen its configuration."""

    op: str
    direction: Direction
    measured: float
    paper: float
    loops: float
    upper: float
    model: str = ""
    size_bytes: int = 0


class Score(NamedTuple):
    """Errors as fractions; `mae` is in the measured unit."""

    mae: float
    mape: float
    wape: float


def score(outcomes: Sequence[Outcome], model: ModelName) -> Score:
    measured = np.array([outcome.measured for outcome in outcomes])
    errors = np.abs(np.array([getattr(outcome, model) for outcome in outcomes]) - measured)
    return Score(
        float(errors.mean()),
        float((errors / measured).mean()),
        float(errors.sum() / measured.sum()),
    )


def coverage(outcomes: Sequence[Outcome]) -> float:
    """The share of measurements that lie within their bound."""
    return float(np.mean([outcome.measured <= outcome.upper for outcome in outcomes]))


def median_excess(outcomes: Sequence[Outcome]) -> float:
    """By what fraction the typical bound lies above the truth."""
    return float(np.median([outcome.upper / outcome.measured - 1 for outcome in outcomes]))


def by_operator(outcomes: Iterable[Outcome]) -> dict[tuple[str, Direction], list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.op, outcome.direction].append(outcome)
    return {key: groups[key] for key in sorted(groups, key=lambda k: (k[0], k[1] != "forward"))}


def summarise(outcomes: Sequence[Outcome]) -> dict[str, dict[str, float]]:
    summary = {model: score(outcomes, model)._asdict() for model in MODELS}
    summary["loops"] |= {"coverage": coverage(outcomes), "median_excess": median_excess(outcomes)}
    return {model: {"count": len(outcomes), **summary[model]} for model in MODELS}


@dataclass(frozen=True)
class Evaluation:
    """`source` is `virtual`, `hardware`, or `table` for someone else's measurements."""

    source: str
    origin: str
    unit: str
    layers: Sequence[Outcome]
    fram: Sequence[Outcome] = ()
    runtime: Sequence[Outcome] = ()

    @property
    def main(self) -> Sequence[Outcome]:
        """What a summary speaks of: the layers, or without any whatever else was measured."""
        return self.layers or self.fram or self.runtime

    def to_json(self) -> dict[str, object]:
        parts = {
            "forward": [outcome for outcome in self.layers if outcome.direction == "forward"],
            "backward": [outcome for outcome in self.layers if outcome.direction == "backward"],
            "fram": self.fram,
        }
        return {
            "source": self.source,
            "origin": self.origin,
            "unit": self.unit,
            **summarise(self.main),
            **{name: summarise(outcomes) for name, outcomes in parts.items() if outcomes},
            "operators": [
                {"op": op, "direction": direction, **summarise(outcomes)}
                for (op, direction), outcomes in by_operator(self.layers).items()
            ],
        }
