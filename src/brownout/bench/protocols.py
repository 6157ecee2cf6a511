"""What a bench is made of. Hardware and emulator implement the same two protocols."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from brownout.trace import Trace


@dataclass(frozen=True)
class Identity:
    """Who a chip says that it is. `source` follows from its FICR, not from the driver in use."""

    source: Literal["virtual", "hardware"]
    name: str


class Board(Protocol):
    """Moves bytes, flashes and cuts power. It works with any ELF."""

    def identity(self) -> Identity: ...

    def flash(self, elf: Path) -> None:
        """Program the image unless it is already there, and start it from reset."""

    def reset(self) -> None:
        """Start the image afresh, also when it hangs."""

    def power(self, on: bool) -> None: ...

    def write(self, data: bytes) -> None: ...

    def read(self, size: int, timeout_s: float) -> bytes:
        """Return up to `size` bytes as soon as there are any, or none after the timeout."""

    def now(self) -> float:
        """Return the bench's clock in seconds. On the virtual bench that is emulated time."""

    def sleep(self, duration_s: float) -> None: ...

    def close(self) -> None: ...


class Meter(Protocol):
    """Captures the board's current, its voltage and the marker pin."""

    def start(self) -> None: ...

    def stop(self) -> Trace:
        """Return everything since `start`."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Rig:
    """A board and its meter, for as long as one process holds them.

    A capture is rejected if the sleeping board draws more than `idle_limit_a`. The default lies
    below the 1.2 mA or more that a debug interface adds. `core_cycles(n)` gives the cycles of the
    last `n` marker windows without stalls and wait states, which only an emulator knows.
    """

    board: Board
    meter: Meter
    idle_limit_a: float = 1e-3
    core_cycles: Callable[[int], list[int] | None] = lambda windows: None


Lease = Callable[[], AbstractContextManager[Rig]]
"""Waits for a free bench and opens it. Leaving the context closes it and lets others have it."""
