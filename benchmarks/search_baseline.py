"""The search against a plain loop: train and export every candidate, and filter at the end.

    python -m benchmarks.search_baseline [--trials 100] [--seeds 0 1 2] [--capacitor 100uF]

Both run in this process, on CWRU, without slicing, and share the code that trains, exports and
prices, so the ratio is that of the methods alone. The plain loop has Optuna's NSGA-II as it comes.
By default the capacitor is the median of the smallest that random candidates need.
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

WORST_LOSSES = (1.0, 0.4)
"""The hypervolume's reference losses: that of answering zero, and one that only useful networks
beat. Its reference energy is that of the dearest feasible trial of either method."""


def halving_capacitor(problem, draws=60):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    windows, needs = problem.dataset.train.values[:2], []
    for _ in range(draws):
        network = spaces.autoencoder(study.ask(), problem.dataset)
        prune(network, torch.from_numpy(windows))
        _, budget = candidate.price(problem, export(network, problem.dataset, windows))
        needs.append(budget.smallest_f)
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
    study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler)
    with candidate.seeded(problem.seed, {}):
        study.optimize(objective, trials)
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


def hypervolume(points, worst_loss, worst_j):
    """Return the share of the box up to the reference point that the points dominate."""
    area, ceiling = 0.0, worst_loss
    for energy_j, loss in sorted((energy_j, loss) for _, loss, energy_j in points):
        if loss < ceiling:
            area, ceiling = area + (ceiling - loss) * (worst_j - energy_j), loss
    return area / (worst_loss * worst_j)


def report(seed, plain_s, plain, search_s, searched):
    print(
        f"seed {seed}: plain loop {plain_s:.0f} s, {len(plain)} feasible; "
        f"search {search_s:.0f} s, {len(searched)} feasible"
    )
    worst_j = max(energy_j for *_, energy_j in (*plain, *searched))
    for worst_loss in WORST_LOSSES:
        goal, final = (hypervolume(each, worst_loss, worst_j) for each in (plain, searched))
        reached = (
            f"after {point[0]:.0f} s, {point[0] / plain_s:.2f} of its time"
            for count, point in enumerate(searched, 1)
            if hypervolume(searched[:count], worst_loss, worst_j) >= goal
        )
        print(
            f"  up to a loss of {worst_loss}: hypervolume {goal:.4f} and {final:.4f}; "
            f"the search has the plain loop's {next(reached, 'at no time')}",
            flush=True,
        )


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
    print(f"capacitor {format_quantity(capacitor.capacitance_f, 'F')}", flush=True)
    for seed in arguments.seeds:
        seeded, trials = replace(problem, seed=seed), arguments.trials
        report(seed, *plain_loop(seeded, trials), *brownout_search(seeded, trials))


if __name__ == "__main__":
    main()
