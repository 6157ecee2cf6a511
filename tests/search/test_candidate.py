import numpy as np
import onnx
import pytest
import torch
from optuna.trial import FixedTrial
from torch import nn

from brownout import Capacitor, Device, Predictor, estimate, open_bench
from brownout.graph import run_onnxruntime
from brownout.search import candidate, quality, spaces
from brownout.search.problem import Problem
from tests.support import search

PARAMS = {"width": 12, "pruning": 0.25}


def problem(**options):
    usual = {"dataset": search.dataset(), "space": search.space, "device": Device(), "epochs": 4}
    return Problem(predictor=Predictor.load(), **usual | options)


def paper(channels, pruning):
    stages = ("encode1", "encode2", "expand", "decode1")
    return {f"{s}_channels": channels for s in stages} | {f"{s}_pruning": pruning for s in stages}


def test_the_papers_space_has_sixteen_latent_values():
    dataset = search.dataset(window=256, hop=8)
    network = spaces.autoencoder(FixedTrial(paper(4, 0)), dataset)
    assert network.latent.out_features == 16
    assert network(torch.zeros(1, 2, 256)).shape == (1, 2, 256)


def test_pruning_saves_energy_and_the_price_before_training_is_the_final_one(monkeypatch):
    prices, price = [], candidate.price
    monkeypatch.setattr(candidate, "price", lambda *a: prices.append(price(*a)) or prices[-1])
    for pruning in (0, 0.75):
        candidate.evaluate(problem(space=spaces.autoencoder), paper(16, pruning))
    whole, whole_trained, pruned, pruned_trained = (costs for costs, _ in prices)
    assert (whole, pruned) == (whole_trained, pruned_trained)
    assert pruned["energy"] < whole["energy"] / 2


def test_raw_values_score_the_same_on_the_host_and_on_the_board():
    dataset = search.dataset()
    outcome = candidate.evaluate(problem(epochs=40), PARAMS)
    assert outcome.figures["loss"] < 0.1
    model, windows = onnx.load_from_string(outcome.model), dataset.validation.values[::60]
    assert outcome.figures["ram"] == estimate(model, train=True).ram_bytes
    with open_bench("virtual") as bench:
        outputs = bench.measure(model, inputs=windows, only=lambda *_: False).outputs
    np.testing.assert_allclose(
        quality.reconstruction_errors(dataset, windows, outputs),
        quality.reconstruction_errors(dataset, windows, run_onnxruntime(model, windows)),
        rtol=1e-3,
    )


def test_an_infeasible_candidate_is_not_trained_and_knows_how_far_off_it_is(monkeypatch):
    monkeypatch.setattr(candidate, "train", lambda *_: pytest.fail("it was trained"))
    tight = problem(device=Device(capacitor=Capacitor("1uF")), slicing=False)
    near, far = (candidate.evaluate(tight, {"width": w, "pruning": 0}) for w in (2, 24))
    assert near.status == far.status == "infeasible"
    assert 0 < near.violation < far.violation
    assert "one charge" in far.reason


def test_a_floor_is_a_constraint():
    outcome = candidate.evaluate(problem(floors={"loss": 1e-9, "AUROC": 0.01}), PARAMS)
    assert (outcome.status, outcome.model) == ("below floor", b"")
    assert outcome.reason.startswith("loss is")
    assert outcome.violation > 0


class Explosive(nn.Conv1d):
    def forward(self, x):
        return super().forward(x) * 1e30 if self.training else super().forward(x)


@pytest.mark.parametrize(
    ("network", "status", "reason"),
    [
        (lambda: Explosive(2, 2, 1), "diverged", "the loss became inf in epoch 1"),
        (lambda: nn.Conv1d(2, 3, 1), "failed", "it must give (2, 16)"),
        (lambda: nn.Conv1d(5, 2, 1), "failed", "RuntimeError"),
        (lambda: nn.Sequential(nn.Conv1d(2, 2, 1), nn.Softplus()), "failed", "Softplus"),
        (lambda: None, "failed", "must return a torch module"),
    ],
)
def test_a_bad_candidate_is_explained(network, status, reason):
    outcome = candidate.evaluate(problem(space=lambda trial: network()), {})
    assert outcome.status == status
    assert reason in outcome.reason
