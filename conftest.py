"""Fixtures that every test of this repository may use."""

import os
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


def pytest_configure():
    """Keep one build cache for tests that move the home folder, as `pytester` does."""
    from platformdirs import user_cache_dir

    os.environ.setdefault("BROWNOUT_CACHE", user_cache_dir("brownout"))


@pytest.fixture(scope="session")
def outside_data():
    """The folder of real files that are not ours to commit; see docs/results.md."""
    folder = os.environ.get("BROWNOUT_TEST_DATA")
    if not folder:
        pytest.skip("BROWNOUT_TEST_DATA does not name the folder of outside data")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys):
    """Run the `brownout` command in this process; give its exit status, output and errors."""
    from brownout.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
