"""The plots of a search."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from brownout.search.figures import FIGURES
from brownout.search.outcome import Outcome
from brownout.search.problem import Problem
from brownout.search.result import Network, SearchResult
from brownout.units import format_quantity

BLUE, ORANGE, RED, GREY = "#0072b2", "#e69f00", "#d55e00", "#a0a8b0"

_UNTRAINED_HEIGHT = 0.97


def pairs_to_plot(problem: Problem) -> list[tuple[str, str]]:
    """Return the figures for x and y of each plot: the first objective against each other one."""
    first, *others = sorted(problem.objectives, key=lambda name: bool(FIGURES[name].unit))
    others = others or ["loss" if FIGURES[first].unit else "energy"]
    return [(first, other) if other == "loss" else (other, first) for other in others]


def title(problem: Problem, name: str) -> str:
    if name == "energy":
        return f"energy per {'training step' if problem.train else 'inference'}"
    return FIGURES[name].title


def draw_front(axes: Axes, result: SearchResult, x: str, y: str) -> None:
    """Plot every trial. Those that were never trained have no quality, and line the top edge."""

    def places(trials: Sequence[Outcome]) -> tuple[list[float], list[float]]:
        known = [trial.figures for trial in trials if x in trial.figures]
        return [each[x] for each in known], [each.get(y, _UNTRAINED_HEIGHT) for each in known]

    for status, marker, colour in (
        ("feasible", ".", GREY),
        ("below floor", "+", ORANGE),
        ("infeasible", "x", RED),
        ("diverged", "v", "black"),
    ):
        trials = [trial for trial in result.trials if trial.status == status]
        for scored in (True, False):
            xs, ys = places([trial for trial in trials if (y in trial.figures) == scored])
            label = status + ", not trained" * (status == "infeasible" and not scored)
            frame = axes.transData if scored else axes.get_xaxis_transform()
            if xs:
                axes.plot(xs, ys, marker, color=colour, transform=frame, label=label)
    front = sorted(result.front, key=lambda network: network.figures[x])
    if front:
        line = "o-" if len(result.problem.objectives) == 2 else "o"
        xs, ys = ([network.figures[name] for network in front] for name in (x, y))
        axes.plot(xs, ys, line, color=BLUE, markersize=5, linewidth=1, label="Pareto front")
    for network in front:
        if network.point:
            place = network.figures[x], network.figures[y]
            axes.plot(*place, "o", markersize=12, fillstyle="none", color="black")
            name = " = ".join(network.point)
            axes.annotate(name, place, (0, 10), textcoords="offset points", weight="bold")
    for name, axis, scale in ((x, axes.xaxis, axes.set_xscale), (y, axes.yaxis, axes.set_yscale)):
        unit = FIGURES[name].unit
        source = f", predicted ({result.problem.predictor.source} bench)" * (unit == "J")
        axis.set_label_text(title(result.problem, name) + (source if unit else " (int8)"))
        if unit and axes.lines:
            scale("log")
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(EngFormatter(unit))
            axis.set_minor_formatter(NullFormatter())
    axes.margins(y=0.12)
    axes.grid(alpha=0.25)
    if axes.lines:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)


def front_figure(result: SearchResult, x: str, y: str) -> Figure:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    draw_front(figure.subplots(), result, x, y)
    return figure


def _panels(result: SearchResult, height: float) -> tuple[Figure, list[tuple[Axes, Network]]]:
    networks = list(dict.fromkeys((result.a, result.b)))
    figure = Figure(figsize=(10, height), layout="constrained")
    (row,) = figure.subplots(1, len(networks), sharex=True, squeeze=False)
    for axes, network in zip(row, networks, strict=True):
        axes.set_title(f"{' = '.join(network.point)}: {network.path.name}")
    return figure, list(zip(row, networks, strict=True))


def steps_figure(result: SearchResult) -> Figure:
    """Plot each step's energy, or that of its dearest slice, against one charge."""
    rows = max(len(network.budget.given.steps) for network in (result.a, result.b))
    figure, panels = _panels(result, 1.6 + 0.17 * rows)
    capacitor = result.problem.device.capacitor
    for axes, network in panels:
        budget = network.budget
        # The first charge takes the sample, and the last gives the result.
        needs = [c.upper_j for c in budget.charges[1:-1]] if capacitor else [0] * len(budget.prices)
        slices: dict[tuple[str, str], list[tuple[float, float]]] = {}
        for step, price, need_j in zip(budget.plan.steps, budget.prices, needs, strict=True):
            whole = step.begin == 0 and step.end == step.units
            name = step.name if whole else step.name.rpartition("[")[0] or step.name
            slices.setdefault((name, step.direction), []).append((need_j, price.energy_j))
        need, own = np.array([max(parts) for parts in slices.values()]).T
        places = np.arange(len(slices))
        if capacitor:
            label = "bound, with boot, restore and checkpoint"
            axes.barh(places, need, color="#d9dde1", label=label)
            label = f"one charge, {format_quantity(capacitor.usable_j, 'J')}"
            axes.axvline(capacitor.usable_j, color=RED, label=label)
        for direction, colour in (("forward", BLUE), ("backward", ORANGE)):
            if (chosen := np.array([key[1] == direction for key in slices])).any():
                axes.barh(places[chosen], own[chosen], color=colour, label=direction)
        names = [
            name[-40:] + f" ({len(parts)} slices)" * (len(parts) > 1)
            for (name, _), parts in slices.items()
        ]
        axes.set_yticks(places, names, fontsize=7.5, parse_math=False)
        axes.set_ylim(len(slices) - 0.4, -0.6)
        axes.xaxis.set_major_formatter(EngFormatter("J"))
        axes.locator_params("x", nbins=4)
    legend = panels[0][0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    return figure


def scores_figure(result: SearchResult) -> Figure:
    """Plot the scores of held-out normal and of faulty windows."""
    figure, panels = _panels(result, 3.2)
    detects = result.problem.dataset.task == "detect"
    for axes, network in panels:
        scores, faulty = np.maximum(network.quality.scores, 1e-12), network.quality.faulty
        edges = np.linspace(0, 1, 41)
        if detects:
            edges = np.geomspace(scores.min() / 1.1, scores.max() * 1.1, 70)
            axes.set_xscale("log")
        for name, chosen, colour in (("normal", ~faulty, BLUE), ("faulty", faulty, RED)):
            if count := int(chosen.sum()):
                counts, _ = np.histogram(scores[chosen], edges)
                label = f"{name} ({count:,})"
                axes.stairs(counts / count, edges, fill=True, color=colour, alpha=0.7, label=label)
        if network.threshold:
            axes.axvline(network.threshold, color="black", ls="--", label="threshold")
        axes.set_xlabel("reconstruction error" if detects else "probability of a fault")
        axes.set_ylabel("share of windows")
        axes.legend()
    return figure
