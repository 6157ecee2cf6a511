from dataclasses import replace

import pytest

from brownout.energy.evaluation import evaluate
from brownout.energy.fitting import fit_predictor
from brownout.energy.scores import coverage, median_excess, score
from brownout.errors import PredictorError
from tests.support.records import TARGET, imagined_records, step_record, sum_step, true_j


def test_the_fit_finds_the_true_costs():
    predictor = fit_predictor(imagined_records())
    for step in (sum_step(3), sum_step(2001), sum_step(2001).slice(7, 9)):
        price = predictor.price(step, TARGET)
        assert price.energy_j == pytest.approx(true_j(step), rel=0.005)
        assert price.duration_s == pytest.approx(100 * true_j(step), rel=0.005)
        assert true_j(step) < price.upper_j < 1.03 * true_j(step)


def test_no_coefficient_is_negative_whatever_the_noise():
    models = fit_predictor(imagined_records(noise=0.2)).models.values()
    assert min(term.energy_j for model in models for term in model.terms.values()) == 0


def test_the_bound_follows_the_noise_and_covers_what_was_held_out():
    layers = evaluate(imagined_records(count=500, noise=0.02)).layers
    assert coverage(layers) >= 0.99
    assert 0.04 < median_excess(layers) < 0.09


def test_the_papers_single_fit_cannot_tell_kernels_apart():
    evaluation = evaluate(imagined_records())
    assert score(evaluation.layers, "loops").mape < 0.003
    assert score(evaluation.layers, "paper").mape > 0.1
    assert score(evaluation.fram, "loops").wape < 0.004


def test_repeats_and_slices_of_a_layer_are_held_out_together():
    odd = sum_step(4001)
    wrong = [replace(r, energy_j=2 * r.energy_j) for r in map(step_record, [odd, odd.slice(0, 9)])]
    layers = evaluate(imagined_records() + wrong * 200).layers
    held = [outcome for outcome in layers if outcome.measured == wrong[0].energy_j]
    assert [outcome.loops for outcome in held] == [pytest.approx(true_j(odd), rel=0.01)] * 200


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source": "hardware"}, "different benches"),
        ({"bench": "another"}, "different benches: another"),
        ({"supply_v": 2.0}, "2.00 V to 3.00 V"),
        ({"params": {}}, "a record of `accumulate` has parameters"),
    ],
)
def test_records_that_do_not_belong_together_are_refused(change, cause):
    records = imagined_records()
    with pytest.raises(PredictorError, match=cause):
        fit_predictor([*records, replace(records[0], **change)])


@pytest.mark.parametrize(("count", "cause"), [(0, "no records"), (3, "too few records")])
def test_too_few_records_are_refused(count, cause):
    with pytest.raises(PredictorError, match=cause):
        fit_predictor(imagined_records()[:count] * 5)


def test_records_of_changed_code_are_left_out(caplog):
    records = imagined_records()
    old = [replace(record, fingerprint="old", energy_j=1.0) for record in records]
    assert fit_predictor(old + records) == fit_predictor(records)
    assert "accumulate/dsp+fpu" not in fit_predictor(old[:60] + records[60:]).models
    assert "measure them again: accumulate" in caplog.text
    with pytest.raises(PredictorError, match="has changed since"):
        fit_predictor(old)
