"""report.html: a search on one self-contained page."""

import base64
import io
import shlex
from collections.abc import Sequence
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from brownout.energy import Predictor
from brownout.files import atomic_output
from brownout.report import search_plots as plots
from brownout.search import spaces
from brownout.search.figures import FIGURES
from brownout.search.problem import Problem
from brownout.search.result import SearchResult
from brownout.units import format_quantity


def front_table(result: SearchResult) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows that describe the front."""
    names = [name for name in FIGURES if any(name in each.figures for each in result.front)]
    if not result.problem.train and "inference_energy" in names:
        names.remove("inference_energy")
    rows = [
        [each.path.name, each.point, *(FIGURES[name].show(each.figures[name]) for name in names)]
        for each in result.front
    ]
    return ["model", "point", *(name.replace("_", " ") for name in names)], rows


def provenance(predictor: Predictor) -> str:
    """Say where the energy figures come from, and how far they can be trusted."""
    text = f"Energies are predicted from measurements on the hardware bench {predictor.bench}."
    if predictor.source == "virtual":
        text = (
            f"Energies are predicted from the virtual bench ({predictor.bench}): "
            "they are emulated, not measured on hardware."
        )
    if not (held_out := predictor.accuracy):
        return f"{text} The predictor's accuracy is not known."
    return (
        f"{text} On {held_out['records']:,.0f} held-out records the predictor has a WAPE of "
        f"{held_out['wape']:.2%} and a MAPE of {held_out['mape']:.2%}, and its bound covers "
        f"{held_out['coverage']:.1%}."
    )


def write_report(
    result: SearchResult, options: Sequence[str] = (), on_bench: tuple[str, Figure] | None = None
) -> Path:
    """Write the page beside the networks.

    `options` name the device and the predictor in the build commands. `on_bench` is a run to add.
    """
    problem, dataset = result.problem, result.problem.dataset
    header, rows = front_table(result)
    verdict = result.verdict()
    parts: dict[str, object] = {}
    if result.front:
        parts["steps"] = _picture(plots.steps_figure(result))
        if dataset.normal:
            parts["scores"] = _picture(plots.scores_figure(result))
    if on_bench:
        parts["trial_run"] = {"text": on_bench[0], "plot": _picture(on_bench[1])}
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    page = environment.get_template("search.html").render(
        origin=dataset.origin,
        tally=result.tally(),
        provenance=provenance(problem.predictor),
        emulated=problem.predictor.source == "virtual",
        verdict=verdict[0].upper() + verdict[1:],
        fronts=[_picture(plots.front_figure(result, *xy)) for xy in plots.pairs_to_plot(problem)],
        header=header,
        rows=rows,
        budget=_budget(problem),
        commands=[_build_command(problem, each.path, options) for each in result.front],
        facts=_facts(problem),
        trials=[
            (trial.number, trial.describe(problem.objectives), _params(trial.params))
            for trial in result.trials
        ],
        **parts,
    )
    with atomic_output(path := result.folder / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def _picture(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", metadata={"Date": None})
    return base64.b64encode(stream.getvalue()).decode()


def _params(params: dict[str, object]) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in params.items()
    )


def _build_command(problem: Problem, model: Path, options: Sequence[str]) -> str:
    model = model.resolve()
    words = ["brownout", "build", str(model), "--output", str(model.with_suffix(""))]
    if problem.training:
        words += ["--train", "--loss", problem.training.loss]
    return shlex.join([*words, *options, *["--no-slicing"] * (not problem.slicing)])


def _budget(problem: Problem) -> str:
    capacitor = problem.device.capacitor
    if capacitor is None:
        return "The device has steady power, so no step has a limit. --capacitor sets one."
    return (
        f"Each step must fit in one charge of {format_quantity(capacitor.capacitance_f, 'F')} "
        f"from {capacitor.on_v:g} V to {capacitor.off_v:g} V. "
        + ("Of a sliced step the dearest slice is shown." if problem.slicing else "Slicing is off.")
    )


def _facts(problem: Problem) -> list[tuple[str, str]]:
    dataset, target = problem.dataset, problem.device.target
    rate = f" at {format_quantity(dataset.rate_hz, 'Hz')}" if dataset.rate_hz else ""
    memories = {"RAM": target.ram_bytes, "flash": target.flash_bytes, "FRAM": target.fram_bytes}
    floors = (f"{FIGURES[name].title} {floor:g}" for name, floor in problem.floors.items())
    labels = (label + " (normal)" * (label in dataset.normal) for label in dataset.labels)
    return [
        ("Channels", ", ".join(dataset.channels) + rate),
        ("Labels", ", ".join(labels).replace("normal (normal)", "normal")),
        (
            "Windows",
            f"{dataset.window} samples, one every {dataset.hop}: {len(dataset.train):,} to train "
            f"on and {len(dataset.validation):,} held out",
        ),
        *(("Recordings", note) for note in dataset.notes),
        ("Space", spaces.identity(problem.space)),
        ("Training", f"{problem.epochs} epochs, seed {problem.seed}"),
        ("Objectives", ", ".join(plots.title(problem, name) for name in problem.objectives)),
        ("Floors", ", ".join(floors) or "none"),
        ("False alarms", f"{problem.false_alarms:.2%} at most, for the threshold and recall"),
        ("Memory", ", ".join(f"{size / 1024:g} KiB of {name}" for name, size in memories.items())),
    ]
