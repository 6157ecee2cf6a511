import numpy as np
import pytest

from brownout.search.quality import choose_threshold, judge
from tests.support import search


def test_new_normal_windows_pass_the_threshold_at_the_stated_rate():
    random = np.random.default_rng(0)
    # Scores are uniform, so a threshold t lets the share 1 - t through.
    rates = [1 - choose_threshold(random.random(99), np.empty(0), 0.05) for _ in range(2000)]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(("fault", "threshold"), [(0.5, 1.0), (1.44, 1.2), (900, 1.5)])
def test_a_gap_moves_the_threshold_but_not_far(fault, threshold):
    assert choose_threshold(np.array([0.2, 1.0]), np.array([fault]), 0.01) == pytest.approx(
        threshold
    )


def test_a_detector_is_judged_on_standardised_channels():
    dataset = search.dataset()
    errors = np.where(dataset.faulty, 3, 0.5)
    errors[-25:] = 0.1
    outputs = dataset.validation.values + errors[:, None, None] * dataset.std[:, None]
    figures = judge(dataset, outputs, 0.01).figures
    assert figures["loss"] == pytest.approx(0.25, rel=1e-3)
    assert figures["auroc"] == figures["recall"] == pytest.approx(350 / 375)
    assert figures["accuracy"] == pytest.approx(375 / 400)


def test_a_classifier_that_knows_one_label_has_a_low_macro_f1():
    dataset = search.dataset(task="classify")
    outputs = np.log(np.tile([0.4, 0.2, 0.2, 0.2], (len(dataset.validation), 1)))
    figures = judge(dataset, outputs, 0.01).figures
    assert (figures["accuracy"], figures["macro_f1"], figures["auroc"]) == (0.25, 0.1, 0.5)
    assert figures["loss"] == pytest.approx(-np.log([0.4, 0.2, 0.2, 0.2]).mean())
