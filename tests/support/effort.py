"""BROWNOUT_TEST_EFFORT=5 draws five times as many cases, for use after a deep change."""

import os

EFFORT = int(os.environ.get("BROWNOUT_TEST_EFFORT", "1"))
