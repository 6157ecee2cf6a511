"""The real bench: a J-Link, its serial port and a Joulescope, behind Board and Meter."""

from brownout.bench.hardware.config import read_config
from brownout.bench.hardware.leases import lease, require_bench

__all__ = ["lease", "read_config", "require_bench"]
