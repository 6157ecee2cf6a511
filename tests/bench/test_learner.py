import numpy as np
import pytest

from brownout import Classifier, Detector, InputError, Learner, Training, open_bench
from brownout.graph import export_onnx
from brownout.strategies import Recipe, random_inputs

GRAPH = Recipe((6,), "float32").then("dense", outputs=3).then("dense", outputs=6).graph()
SAMPLES = random_inputs(GRAPH, 8)


@pytest.fixture(scope="module")
def bench():
    with open_bench("virtual") as bench:
        yield bench


def changed(learner):
    pairs = zip(GRAPH.layers, learner.learned().layers, strict=True)
    return [not np.array_equal(old.weights.values, new.weights.values) for old, new in pairs]


def test_a_factory_reset_brings_back_the_weights_and_the_threshold(bench):
    learner = Learner(bench, GRAPH, Detector(threshold=0.5))
    learner.new_baseline(8)
    learner.stream(SAMPLES)
    assert changed(learner) == [False, True]
    assert learner.control["threshold"] != 0.5
    learner.factory_reset()
    assert changed(learner) == [False, False]
    assert learner.control["threshold"] == 0.5


def test_the_learned_network_carries_its_threshold_to_the_next_build(bench):
    first = Learner(bench, GRAPH, Detector(baseline=8))
    first.stream(SAMPLES)
    threshold, losses = first.control["threshold"], first.stream(SAMPLES, learn=False).loss
    second = Learner(bench, export_onnx(first.learned()), Detector())
    assert second.control["threshold"] == threshold
    np.testing.assert_array_equal(second.stream(SAMPLES, learn=False).loss, losses)


def test_a_detector_can_guard_the_training_of_every_layer(bench):
    learner = Learner(bench, GRAPH, Detector(threshold=20, quiet=0), training=Training())
    assert learner.stream(100 * SAMPLES).anomaly.all()
    assert changed(learner) == [False, False]
    learner.stream(SAMPLES)
    assert changed(learner) == [True, True]


def test_a_rejected_sample_has_no_verdict_and_no_part_in_a_baseline(bench):
    learner = Learner(bench, GRAPH, Detector(baseline=8))
    verdicts = learner.stream([SAMPLES[0], SAMPLES[1] * np.nan, SAMPLES[2]])
    assert verdicts.accepted.tolist() == np.isfinite(verdicts.loss).tolist() == [True, False, True]
    assert (verdicts.rejected, learner.control["baseline_left"]) == (1, 6)


@pytest.mark.parametrize(
    ("head", "labels", "cause"),
    [
        (Classifier(classes=3), [0, 3], "labels 0 to 2, but got 3. Build it with more classes"),
        (Classifier(classes=3), [0], "2 samples need 2 labels"),
        (Classifier(classes=3), [0.5, 1], "whole number"),
        (Detector(), [0, 1], "a detector takes no labels"),
    ],
)
def test_bad_labels_are_refused_before_any_is_learned(bench, head, labels, cause):
    learner = Learner(bench, GRAPH, head)
    with pytest.raises(InputError, match=cause):
        learner.stream(SAMPLES[:2], labels)
    assert learner.control["judged"] == 0
