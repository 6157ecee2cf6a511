"""The firmware that users take away."""

from pathlib import Path

from brownout.budget import Budget
from brownout.build import build_image
from brownout.build.library import write_library
from brownout.files import StrPath
from brownout.toolchain import Wiring

_WIRING = Wiring()


def build_firmware(
    budget: Budget, folder: StrPath, *, wiring: Wiring = _WIRING, trust_virtual: bool = False
) -> list[Path]:
    """Write the ELF, the HEX and the library of a network that `estimate` has found feasible.

    For a capacitor, costs from the virtual bench are refused unless `trust_virtual` is set.
    """
    budget.require()
    if not trust_virtual:
        budget.require_hardware_costs()
    return write_library(build_image([budget.plan], budget.device, wiring), Path(folder), wiring)
