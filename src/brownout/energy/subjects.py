"""Draws the plans among which a campaign chooses: every kind of layer, loss and online head."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hypothesis import strategies as st

from brownout import strategies
from brownout.device import Target
from brownout.errors import DoesNotFitError, UnsupportedError
from brownout.ir import DType
from brownout.plan import Classifier, Detector, Head, Plan, Training, make_plan
from brownout.strategies import Recipe

_DTYPES: tuple[DType, ...] = ("int8", "float32")
_SHARES = {"conv": 6, "dense": 3, "conv_transpose": 2, "pad": 2, "resize": 2, "add": 2}
"""How many times the usual number is drawn of the kinds that have the most kernels and loops."""

_HARNESS_RAM_BYTES = 24 * 1024
_HARNESS_FLASH_BYTES = 128 * 1024

_TRAININGS = (
    Training(target="given"),
    Training(target="given"),
    Training(target="label"),
    Training(target="given", biases_only=True),
    Training(target="given", loss="cross_entropy"),
    Training(target="label", loss="cross_entropy"),
)


class Limits(NamedTuple):
    """How many layers are drawn of each kind, and how large they may be."""

    draws: int
    elements: int
    macs: int


class _Subject(NamedTuple):
    recipe: Recipe
    training: Training | None = None
    head: Head | None = None


def _layers(limits: Limits, seed: int) -> Iterator[_Subject]:
    chance = random.Random(seed)
    for number, kind in enumerate(strategies.KINDS):
        for dtype in _DTYPES:
            shrink = 1 if dtype == "int8" else 2
            strategy = strategies.layers(
                kind,
                dtype,
                max_elements=limits.elements // shrink,
                max_macs=limits.macs // shrink,
                max_weights=4 * limits.elements // shrink,
            )
            count = limits.draws * _SHARES.get(kind, 1) // len(_DTYPES)
            for recipe in strategies.examples(strategy, count, hash((seed, number, shrink))):
                yield _Subject(recipe)
                if recipe.lines[-1].options != (("dtype", "uint8"),):
                    yield _Subject(recipe.behind("batch_norm"), chance.choice(_TRAININGS))


def _spread(largest: int) -> st.SearchStrategy[int]:
    return st.integers(0, 64).map(lambda step: round(largest ** (step / 64)))


@st.composite
def _headed(draw: st.DrawFn) -> _Subject:
    """Draw a dense autoencoder that carries one of the heads."""
    latent = draw(_spread(256))
    width = latent + draw(_spread(8192 // latent))
    recipe = Recipe((width,), draw(st.sampled_from(_DTYPES)))
    recipe = recipe.then("dense", outputs=latent).then("dense", outputs=width)
    classes = 1 + draw(_spread(min(255, 8192 // latent)))
    heads = (Detector(), Classifier(classes=classes), Classifier(kind="softmax", classes=classes))
    return _Subject(recipe, head=draw(st.sampled_from(heads)))


def draw_plans(limits: Limits, seed: int, target: Target) -> list[Plan]:
    """Return the plans of the distinct drawn networks that fit the chip beside the harness."""
    subjects = [*_layers(limits, seed), *strategies.examples(_headed(), 4 * limits.draws, seed)]
    unique = dict.fromkeys(s._replace(recipe=replace(s.recipe, seed=0)) for s in subjects)
    plans = []
    for recipe, training, head in unique:
        with suppress(UnsupportedError, DoesNotFitError):
            plan = make_plan(recipe.graph(), target, training, head)
            if (
                plan.ram_bytes + _HARNESS_RAM_BYTES <= target.ram_bytes
                and plan.constant_bytes + plan.state_bytes + _HARNESS_FLASH_BYTES
                <= target.flash_bytes
            ):
                plans.append(plan)
    return plans
