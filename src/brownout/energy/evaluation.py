"""Both models on the same records, each record predicted without its configuration."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from brownout.energy import features, fitting, regression
from brownout.energy.model import Model, Price
from brownout.energy.predictor import Predictor
from brownout.energy.records import Kind, Record
from brownout.energy.scores import Evaluation, Outcome
from brownout.errors import PredictorError
from brownout.ir import Array


def _paper(records: Sequence[Record], folds: Array) -> Array:
    """One linear fit for all layers, from MACs and I/O bits, or for all FRAM, from bytes."""
    _, counts = regression.design([features.paper_features(record) for record in records])
    measured = np.array([record.energy_j for record in records])
    predicted = np.full(len(records), np.nan)
    forms = np.array([features.form(record.target) for record in records])
    for form in set(forms):
        rows = forms == form
        predicted[rows] = regression.held_out(
            counts[rows], measured[rows], folds[rows], regression.solve_ordinary
        )
    return predicted


def _evaluation(results: Sequence[tuple[Record, int, Price]]) -> Evaluation:
    def outcomes(kind: Kind) -> list[Outcome]:
        rows = [result for result in results if result[0].kind == kind]
        if not rows:
            return []
        paper = _paper([record for record, _, _ in rows], np.array([fold for _, fold, _ in rows]))
        return [
            Outcome(
                record.op if kind == "step" else record.kernel,
                record.direction,
                record.energy_j,
                float(np.nan_to_num(baseline)),
                price.energy_j,
                price.upper_j,
                features.model_name(record.kernel, record.target),
                record.params.get("bytes", 0),
            )
            for (record, _, price), baseline in zip(rows, paper, strict=True)
        ]

    first = results[0][0]
    return Evaluation(
        first.source, first.bench, "J", outcomes("step"), outcomes("fram"), outcomes("runtime")
    )


def _priced(sample: fitting.Sample, model: Model) -> Iterable[tuple[Record, int, Price]]:
    for record, counts, fold in zip(sample.records, sample.counts, sample.folds, strict=True):
        yield record, fold, model.price(dict(zip(sample.names, counts.tolist(), strict=True)))


def evaluate(records: Iterable[Record]) -> Evaluation:
    """Cross-validate the whole fit, bounds included, with folds split by configuration."""
    by_model = fitting.sufficient(fitting.samples(fitting.usable(records)))
    folds = {name: sample.folds for name, sample in by_model.items() if sample.folds.any()}
    results = []
    for fold in range(fitting.FOLDS):
        models = fitting.fit_models({name: by_model[name][folds[name] != fold] for name in folds})
        for name, model in models.items():
            held = by_model[name][folds[name] == fold]
            results += [(record, fold, price) for record, _, price in _priced(held, model)]
    if not results:
        raise PredictorError("too few records to hold any out. Run `brownout measure`.")
    return _evaluation(results)


def evaluate_predictor(predictor: Predictor, records: Iterable[Record]) -> Evaluation:
    """Hold a finished predictor against records. Those that it has no model for are passed over."""
    by_model: Mapping[str, fitting.Sample] = fitting.samples(fitting.usable(records))
    results = [
        result
        for name, sample in by_model.items()
        if name in predictor.models
        for result in _priced(sample, predictor.models[name])
    ]
    if not results:
        raise PredictorError("the predictor has a model for none of the records. Fit it again.")
    return _evaluation(results)
