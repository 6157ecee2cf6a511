from dataclasses import replace

import numpy as np
import pytest

from brownout import Detector, InputError, Learner, learn, load_dataset, open_bench
from brownout.graph import load_graph, run_onnxruntime
from brownout.strategies import RELU, Recipe, random_inputs
from brownout.workflows.learning import windows
from brownout.workflows.learning.autoencoder import fit_autoencoder
from brownout.workflows.learning.classes import Labelled
from brownout.workflows.learning.drift import follow_drift
from tests.support.vibration import vibration, write_vibration


def test_the_fitted_network_reconstructs_the_first_principal_component(tmp_path):
    data = load_dataset(write_vibration(tmp_path / "normal.csv", 1000), window=40, hop=1)
    model = fit_autoencoder(data)
    assert next(layer.output.size for layer in load_graph(model).layers if layer.weights) == 40
    raw = vibration(40, seed=1)[None]
    copy = run_onnxruntime(model, raw)[0]
    assert np.abs(copy - raw).mean() < 0.12
    assert np.linalg.matrix_rank(copy - copy.mean(axis=0), tol=1e-3) == 1


def test_the_network_is_fitted_to_the_healthy_recordings_whatever_comes_first(tmp_path):
    write_vibration(tmp_path / "broken.csv", 150, period=3, gain=3)
    write_vibration(tmp_path / "healthy.csv", 300)
    result = learn(tmp_path, bench="virtual", head=Detector(tune="none"), samples=20, window=16)
    before = result.summary()["before"]
    assert before["caught"] == 1
    assert before["false_alarms"] < 0.1


def test_a_users_int8_network_learns_from_an_array(tmp_path):
    np.save(tmp_path / "run.npy", 2 * vibration(300)[:, :2])
    recipe = Recipe((2, 12), "float32").then("quantize", dtype="int8")
    recipe = recipe.then("dense", outputs=8, clamp=RELU).then("dense", outputs=12)
    graph = recipe.then("quantize", dtype="float32").graph()
    summary = learn(tmp_path / "run.npy", bench="virtual", model=graph, samples=120).summary()
    assert summary["error_fall"] > 3
    assert summary["before"]["threshold"] is None
    assert summary["saturation"] > 0


def test_a_baseline_ends_although_windows_were_rejected():
    graph = Recipe((5,), "float32").then("dense", outputs=5).graph()
    samples = random_inputs(graph, 12)
    samples[3] = np.nan
    with open_bench("virtual") as bench:
        learner = Learner(bench, graph, Detector())
        drift = follow_drift(learner, samples, samples[4:], None)
        assert (drift.stream.rejected, learner.control["baseline_left"]) == (1, 0)
        assert drift.stages["after"].threshold > 0
        with pytest.raises(InputError, match="rejected every window"):
            follow_drift(learner, samples, samples * 1e30, None)


@pytest.mark.parametrize(
    ("shape", "window", "order"),
    [((1, 3, 5), 5, (0, 1, 2)), ((1, 5, 3), 5, (0, 2, 1)), ((1, 3), 1, (0, 1, 2))],
)
def test_windows_follow_the_networks_layout(shape, window, order):
    graph = replace(Recipe(shape[1:], "float32").then("tanh").graph(), input_shape=shape)
    cut = np.arange(6 * window, dtype=np.float32).reshape(2, 3, window)
    assert windows.window_of(graph, 3) == window
    np.testing.assert_array_equal(windows.as_inputs(cut, graph), cut.transpose(order))


def test_a_layout_that_cannot_be_told_is_refused():
    with pytest.raises(InputError, match="neither"):
        windows.window_of(Recipe((120,), "float32").then("tanh").graph(), 3)


def test_classes_come_in_turn_or_in_blocks():
    classes = [np.arange(4), 10 + np.arange(3)]
    assert Labelled.of(classes).labels.tolist() == [0, 0, 0, 0, 1, 1, 1]
    assert Labelled.of(classes, block=2).samples.tolist() == [0, 1, 10, 11, 2, 3, 12]


def test_a_new_baseline_follows_the_remounted_fan(outside_data):
    fan = outside_data / "fan"
    summary = learn(
        fan / "normal_remounted.csv",
        bench="virtual",
        factory=fan / "normal.csv",
        faulty=[fan / "unbalanced.csv"],
    ).summary()
    assert summary["samples"] == 2000
    assert summary["error_fall"] >= 7
    for stage in ("after", "after_fault"):
        assert summary[stage]["false_alarms"] <= 0.03
        assert summary[stage]["caught"] >= 0.95


def test_the_fans_classes_are_not_forgotten(outside_data):
    files = [outside_data / f"fan/{name}.csv" for name in ("normal", "unbalanced", "fast")]
    methods = learn(files, bench="virtual", samples=60).summary()["methods"]
    assert methods["gaussian"]["macro_f1"] >= 0.98
