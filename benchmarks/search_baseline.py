"""The search against a plain loop: train and export every candidate, and filter at the end.

    python -m benchmarks.search_baseline [--trials 100] [--seeds 0 1 2] [--capacitor 100uF]

Both run in this process, on CWRU, without slicing, and share the code that trains, exports and
prices, so the ratio is that of the methods alone. By default the capacitor is the median of the
smallest that random candidates need.
"""

import argparse
import os
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import optuna
import torch

from brownout import Capacitor, Device, Predictor, load_dataset
from brownout.search import candidate, quality, spaces
from brownout.search.export import export
from brownout.search.problem import Problem
from brownout.search.pruning import prune
from brownout.search.study import run_study
from brownout.search.training import train
from brownout.units import format_quantity

WORST_LOSS = 0.5
"""The hypervolume's reference loss. Its reference energy is that of the dearest feasible trial."""


def halving_capacitor(problem, draws=100):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    windows = problem.dataset.train.values[:2]
    needs = []
    for _ in range(draws):
        network = spaces.autoencoder(study.ask(), problem.dataset)
        prune(network, torch.from_numpy(windows))
        needs.append(
            candidate.price(problem, export(network, problem.dataset, windows))[1].smallest_f
        )
    return Capacitor(statistics.median(needs))


def plain_loop(problem, trials):
    """Return the CPU time, and each trial's (time so far, loss, energy) if it is feasible."""
    start, points, dataset = time.process_time(), [], problem.dataset

    def objective(trial):
        network = spaces.autoencoder(trial, dataset)
        train(network, dataset, problem.epochs)
        model = export(network, dataset, candidate.calibration_windows(dataset))
        costs, budget = candidate.price(problem, model)
        values = quality.loss_only(model, dataset), costs["energy"]
        if budget.feasible:
            points.append((time.process_time() - start, *values))
        return values

    sampler = optuna.samplers.NSGAIISampler(seed=problem.seed)
    with candidate.seeded(problem.seed, {}):
        optuna.create_study(directions=["minimize"] * 2, sampler=sampler).optimize(
            objective, trials
        )
    return time.process_time() - start, points


def brownout_search(problem, trials):
    start, times = time.process_time(), []
    with tempfile.TemporaryDirectory() as folder:
        outcomes = run_study(
            problem,
            f"sqlite:///{folder}/study.db",
            trials,
            note=lambda _: times.append(time.process_time() - start),
        )
    return times[-1], [
        (when, trial.figures["loss"], trial.figures["energy"])
        for when, trial in zip(times, outcomes, strict=True)
        if trial.status == "feasible"
    ]


def hypervolume(points, worst_j):
    """Return the share of the box up to the reference point that the points dominate."""
    area, ceiling = 0.0, WORST_LOSS
    for energy_j, loss in sorted((energy_j, loss) for _, loss, energy_j in points):
        if loss < ceiling:
            area, ceiling = area + (ceiling - loss) * (worst_j - energy_j), loss
    return area / (WORST_LOSS * worst_j)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--capacitor", type=Capacitor)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    problem = Problem(
        dataset=load_dataset(Path(os.environ["BROWNOUT_TEST_DATA"], "cwru")),
        space=spaces.autoencoder,
        device=Device(),
        predictor=Predictor.load(),
        slicing=False,
    )
    capacitor = arguments.capacitor or halving_capacitor(problem)
    problem = replace(problem, device=Device(capacitor=capacitor))
    plain_loop(replace(problem, epochs=2), 1)  # Neither side pays for the imports.
    print(f"capacitor {format_quantity(capacitor.capacitance_f, 'F')}")
    print("seed | plain: CPU, feasible, volume | search: CPU, feasible, volume | plain's volume at")
    for seed in arguments.seeds:
        seeded = replace(problem, seed=seed)
        runs = [method(seeded, arguments.trials) for method in (plain_loop, brownout_search)]
        (plain_s, plain), (_, ours) = runs
        worst_j = max(energy_j for *_, energy_j in (*plain, *ours))
        cells = [f"{s:.0f} s, {len(p)}, {hypervolume(p, worst_j):.4f}" for s, p in runs]
        reached = (
            f"{point[0]:.0f} s, {point[0] / plain_s:.2f} of its time"
            for count, point in enumerate(ours, 1)
            if hypervolume(ours[:count], worst_j) >= hypervolume(plain, worst_j)
        )
        print(seed, *cells, next(reached, "never"), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
