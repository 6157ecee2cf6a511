"""The plots of `brownout learn`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from brownout.ir import Array

WHERE = {"virtual": "emulated on the virtual bench", "hardware": "on hardware"}


def error_figure(
    stages: Mapping[str, tuple[Mapping[str, Array], float | None]], source: str
) -> Figure:
    """Draw, for each stage, the errors of each kind of window, and the threshold."""
    figure = Figure(figsize=(8, 1 + 2 * len(stages)), layout="constrained")
    figure.suptitle(f"Reconstruction errors of held-out windows, {WHERE[source]}")
    every = np.concatenate([e for errors, _ in stages.values() for e in errors.values()])
    shown = np.append(every[every > 0], [] if (every > 0).any() else [1.0])
    bins = np.geomspace(shown.min() / 1.1, shown.max() * 1.1, 80)
    column = figure.subplots(len(stages), sharex=True, squeeze=False)[:, 0]
    for axes, (stage, (errors, threshold)) in zip(column, stages.items(), strict=True):
        for kind, values in errors.items():
            axes.hist(values[np.isfinite(values)].clip(min=bins[0]), bins, alpha=0.7, label=kind)
        if threshold:
            axes.axvline(threshold, color="black", linestyle="--", label="threshold")
        axes.set(title=stage.replace("_", " "), xscale="log", ylabel="windows")
    column[-1].set_xlabel("mean squared error")
    column[-1].legend()
    return figure


def f1_figure(
    heads: Mapping[str, tuple[Array, Array]], offline: Array, labels: Sequence[str], source: str
) -> Figure:
    """Draw each head's F1 by class over the stream, and their macro-F1 against offline training."""
    figure = Figure(figsize=(4 * (len(heads) + 1), 4), layout="constrained")
    figure.suptitle(f"F1 on held-out windows, {WHERE[source]}")
    *row, macro = figure.subplots(1, len(heads) + 1, sharey=True)
    for axes, (kind, (seen, f1)) in zip(row, heads.items(), strict=True):
        lines = axes.plot(seen, f1, marker=".")
        axes.set(title=f"{kind}, by class", xlabel="samples streamed", ylim=(-0.03, 1.03))
        macro.plot(seen, f1.mean(axis=1), marker=".", label=kind)
    for text in row[0].legend(lines, labels).get_texts():
        text.set_parse_math(False)
    row[0].set_ylabel("F1")
    macro.axhline(offline.mean(), color="black", linestyle="--", label="offline")
    macro.set(title="macro-F1", xlabel="samples streamed")
    macro.legend()
    return figure
