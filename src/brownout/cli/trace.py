"""`brownout trace`: the windows of a capture."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brownout.cli._output import note, print_json, print_table
from brownout.errors import InputError
from brownout.units import format_quantity, parse_quantity

if TYPE_CHECKING:
    from brownout.trace import Windows


def command(
    file: Annotated[
        Path, typer.Argument(help="JLS, PPK2 CSV, plain CSV, or EnergyRunner's *-energy.bin.")
    ],
    marker: Annotated[
        str | None, typer.Option(help="The marker's channel, if several have pulses.")
    ] = None,
    voltage: Annotated[
        str | None, typer.Option(help="The supply, like 3.0V, if the capture has only current.")
    ] = None,
    settle: Annotated[
        str, typer.Option(help="Count the current that lags a window for this long, like 100us.")
    ] = "0s",
    glitch: Annotated[
        str | None, typer.Option(help="Ignore marker pulses and dips below this. [default: 1.9us]")
    ] = None,
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Leave out windows with dropped samples.")
    ] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw it into a PNG, SVG or PDF.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List and plot the marker windows of a power capture."""
    from brownout.report.figures import check_plot_name
    from brownout.trace import CaptureError, find_windows
    from brownout.trace.load import load_trace
    from brownout.trace.windows import GLITCH_S

    if plot:
        check_plot_name(plot)
    settle_s = parse_quantity(settle, "s")
    glitch_s = GLITCH_S if glitch is None else parse_quantity(glitch, "s")
    voltage_v = None if voltage is None else parse_quantity(voltage, "V")
    trace = load_trace(file, marker=marker, voltage_v=voltage_v)
    try:
        found = find_windows(trace, settle_s=settle_s, glitch_s=glitch_s, skip_damaged=skip_damaged)
    except CaptureError as error:
        raise InputError(f"{file}: {error} --skip-damaged lists the others.") from None
    if plot:
        from brownout.report.trace import plot_trace

        plot_trace(trace, found, plot, _title(file, trace.origin))
    _warn(found)
    if json:
        keys = ("start_s", "duration_s", "energy_j")
        print_json({"windows": [{key: getattr(w, key) for key in keys} for w in found.windows]})
        return
    print_table(
        ("window", "start", "duration", "energy", "mean power", "power after"),
        (
            (
                number,
                f"{window.start_s:.6f} s",
                format_quantity(window.duration_s, "s"),
                format_quantity(window.energy_j, "J"),
                format_quantity(window.energy_j / window.duration_s, "W"),
                format_quantity(window.idle_w, "W"),
            )
            for number, window in enumerate(found.windows, 1)
        ),
        _title(file, trace.origin),
    )


def _title(file: Path, origin: str) -> str:
    return f"{file.name} ({origin})" if origin else file.name


def _warn(found: "Windows") -> None:
    for count, what in (
        (found.glitches, "marker glitches ignored"),
        (found.gaps, "places where samples were dropped"),
        (found.damaged, "windows left out for dropped samples"),
        (found.cut_off, "windows left out because the capture starts or ends inside them"),
    ):
        if count:
            note(f"warning: {what}: {count}")
    if not found.windows:
        note("warning: the marker shows no whole window. It must be high during each.")
