"""Saving a plot."""

from pathlib import Path
from typing import TYPE_CHECKING

from brownout.errors import InputError
from brownout.files import StrPath, atomic_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_plot_name(path: StrPath) -> None:
    """Refuse a name that tells no format. Call it before any long work."""
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"the plot {path} must be named .png, .svg or .pdf.")


def save_figure(figure: "Figure", path: StrPath) -> None:
    check_plot_name(path)
    with atomic_output(path) as draft:
        figure.savefig(draft, dpi=130)
