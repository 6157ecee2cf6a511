"""`brownout build`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from brownout.cli import _options as options
from brownout.cli._learning import with_learning
from brownout.cli._output import print_json, print_table

if TYPE_CHECKING:
    from brownout.workflows.network import Learning


@with_learning
def command(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where the files go.")],
    learning: "Learning",
    calibration: options.Calibration = None,
    capacitor: options.Capacitor = None,
    slicing: options.Slicing = True,
    device: options.Device = None,
    predictor: options.Predictor = None,
    bench: Annotated[
        Path | None, Option(metavar="FILE", help="bench.toml, for the pins and the divider.")
    ] = None,
    trust_virtual: options.TrustVirtual = False,
    json: options.Json = False,
) -> None:
    """Build a network into an ELF, a HEX and a static library for your own firmware."""
    from brownout.workflows.estimate import estimate
    from brownout.workflows.ship import build_firmware

    budget = estimate(
        model,
        train=learning.training(),
        head=learning.online_head(),
        capacitor=capacitor,
        device=device,
        predictor=predictor,
        calibration=calibration,
        slicing=slicing,
    )
    files = build_firmware(budget, output, wiring=bench, trust_virtual=trust_virtual)
    sizes = vars(budget.footprint)
    if json:
        print_json({"source": budget.predictor.source, "files": list(map(str, files)), **sizes})
    else:
        ram, flash, fram = sizes.values()
        title = f"The image takes {ram:,} bytes of RAM, {flash:,} of flash and {fram:,} of FRAM."
        print_table(("file", "bytes"), [(f, f"{f.stat().st_size:,}") for f in files], title)
