"""`brownout measure`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from brownout.cli._output import note


def command(
    bench: Annotated[
        str | None,
        typer.Option(metavar="virtual|FILE.toml|replay:DIR", help="Default: attached hardware."),
    ] = None,
    records: Annotated[
        Path, typer.Option("--records", "--out", "-o", help="The folder that the records go to.")
    ] = Path("records"),
    size: Annotated[Literal["quick", "full"], typer.Option(help="How much to measure.")] = "quick",
    seed: Annotated[int, typer.Option(min=0, help="What the networks are drawn from.")] = 0,
    workers: Annotated[int, typer.Option("--workers", "-n", min=1, help="Processes.")] = 1,
    select: Annotated[
        str | None, typer.Option("--select", "-k", help="Only tests that match, as pytest's -k.")
    ] = None,
) -> None:
    """Run the packaged campaigns. Run it again to go on where it stopped."""
    from brownout.workflows.measure import run_campaigns

    passed = run_campaigns(
        bench, records=records, size=size, seed=seed, workers=workers, select=select
    )
    if passed:
        note(f"`brownout fit {records} -o predictor.json` makes a predictor of these records.")
    raise typer.Exit(0 if passed else 1)
