"""A device, with the defaults of an nRF52840 and an MB85RS4MT."""

from dataclasses import dataclass

from brownout.device.capacitor import Capacitor


@dataclass(frozen=True)
class Target:
    """The chip's memories, and the options that pick the form of each inner loop."""

    dsp: bool = True
    fpu: bool = True
    ram_bytes: int = 256 * 1024
    flash_bytes: int = 1024 * 1024
    fram_bytes: int = 512 * 1024


@dataclass(frozen=True)
class Application:
    """What the user's own firmware takes. Sensor and radio energy are per sample."""

    ram_bytes: int = 0
    flash_bytes: int = 0
    fram_start: int = 0
    """Where brownout's region of the FRAM starts."""
    fram_bytes: int | None = None
    """The size of that region; by default it reaches to the end."""
    boot_j: float = 0.0
    sleep_a: float = 0.0
    sensor_j: float = 0.0
    radio_j: float = 0.0


@dataclass(frozen=True)
class Device:
    """A device without a capacitor has steady power."""

    target: Target = Target()
    application: Application = Application()
    capacitor: Capacitor | None = None
