"""How exact the predictor is, on the virtual bench.

    python -m benchmarks.predictor recorded
    python -m benchmarks.predictor campaign [--bench virtual:slow_flash] [--size quick]
    python -m benchmarks.predictor networks MODEL.onnx...

`recorded` cross-validates the records in fixtures/. `campaign` times a campaign on 2 workers and
does the same; the fit of a quick one on the stock profile is also tried on the layers in fixtures/
that it did not measure. `networks` holds the packaged predictor against whole networks.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from brownout import BrownoutError, Predictor, Training, open_bench
from brownout.energy import features, read_records, scores
from brownout.energy.evaluation import evaluate, fit
from brownout.energy.gate import SMALL_FRAM_BYTES
from brownout.errors import DoesNotFitError
from brownout.graph import load_graph
from brownout.workflows.measure import run_campaigns
from fixtures import RECORDS, SIZES, records_file

PAPERS_OPERATORS = {
    *("BatchNormalization", "DequantizeLinear", "MaxPool", "QGemm", "QLinearAdd"),
    *("QLinearAveragePool", "QLinearConv", "QuantizeLinear", "Relu", "Resize"),
}


def show(name, outcomes):
    paper, loops = (scores.score(outcomes, model) for model in scores.MODELS)
    print(
        f"{name:34}{len(outcomes):6}  paper WAPE {paper.wape:7.2%} MAPE {paper.mape:8.1%}"
        f"  loops WAPE {loops.wape:.2%} MAPE {loops.mape:.2%}"
        f"  covered {scores.coverage(outcomes):.2%} excess {scores.median_excess(outcomes):.1%}"
    )


def accuracy(evaluation):
    layers, fram = evaluation.layers, evaluation.fram
    show("all steps", layers)
    for direction in ("forward", "backward"):
        show(direction, [outcome for outcome in layers if outcome.direction == direction])
    groups = scores.by_operator(layers)
    worst = max(groups, key=lambda key: scores.score(groups[key], "loops").wape)
    show(f"worst: {' '.join(worst)}", groups[worst])
    show("FRAM", fram)
    show("FRAM below 1 kB", [outcome for outcome in fram if outcome.size_bytes < SMALL_FRAM_BYTES])


def recorded(options):
    records = read_records(RECORDS)
    accuracy(evaluate(records))
    alike = [r for r in records if r.op in PAPERS_OPERATORS and r.end - r.begin == r.units]
    show("the paper's operators, unsliced", evaluate(alike).layers)
    for target in (target for target, size in SIZES.items() if size == "quick"):
        show(f"quick, {features.form(target)}", evaluate(read_records(records_file(target))).layers)


def on_other_layers(predictor, seen):
    configurations = {record.configuration for record in seen}
    others = [r for r in read_records(RECORDS) if r.configuration not in configurations]
    steps = [record for record in others if record.kind == "step"]
    models = (predictor.models[features.model_name(r.kernel, r.target)] for r in steps)
    prices = [m.price(features.loop_features(r)) for m, r in zip(models, steps, strict=True)]
    measured = np.array([record.energy_j for record in steps])
    predicted, upper = np.array([price[:2] for price in prices]).T
    errors = np.abs(predicted - measured)
    print(
        f"on {len(steps):,} other steps: WAPE {errors.sum() / measured.sum():.2%}, "
        f"MAPE {(errors / measured).mean():.2%}, covered {(measured <= upper).mean():.2%}, "
        f"flagged {np.mean([not price.trusted for price in prices]):.2%}"
    )


def campaign(options):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        given = {"records": folder, "size": options.size, "workers": 2, "select": "energy"}
        if not run_campaigns(options.bench, **given):
            raise SystemExit("the campaign failed")
        wall_s, used = time.perf_counter() - began, os.times()
        records = read_records(folder)
    cpu_s = used.children_user + used.children_system
    print(f"{len(records):,} records in {wall_s:.0f} s, with {cpu_s:.0f} s of CPU time")
    predictor, evaluation = fit(records)
    accuracy(evaluation)
    if (options.bench, options.size) == ("virtual", "quick"):
        on_other_layers(predictor, records)


def runs(bench, graph):
    yield "inference", bench.measure(graph, numerics=False)
    try:
        yield "training", bench.measure(graph, train=True, numerics=False)
    except DoesNotFitError:
        last = Training(layers=1, target="given")
        yield "last layer", bench.measure(graph, train=last, numerics=False)


def networks(options):
    predictor = Predictor.load()
    with open_bench("virtual") as bench:
        for file in options.models:
            try:
                for mode, run in runs(bench, load_graph(file)):
                    prices = [predictor.price(step, run.plan.target) for step in run.plan.steps]
                    pairs = zip(prices, run.steps, strict=True)
                    print(
                        f"{file.name:26}{mode:12}{1e6 * run.energy_j:9.1f} µJ  predicted "
                        f"{sum(price.energy_j for price in prices) / run.energy_j - 1:+.2%}  "
                        f"steps above their bound {sum(p.upper_j < s.energy_j for p, s in pairs)}, "
                        f"flagged {sum(not price.trusted for price in prices)}, of {len(prices)}"
                    )
            except BrownoutError as error:
                print(f"{file.name:26}refused: {error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("recorded").set_defaults(run=recorded)
    command = commands.add_parser("campaign")
    command.add_argument("--bench", default="virtual")
    command.add_argument("--size", choices=["quick", "full"], default="full")
    command.set_defaults(run=campaign)
    command = commands.add_parser("networks")
    command.add_argument("models", nargs="+", type=Path)
    command.set_defaults(run=networks)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
