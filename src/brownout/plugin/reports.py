"""What a test's reports carry: records, figures and bench faults. xdist passes them on as is."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pytest

from brownout.errors import BenchError
from brownout.plugin.options import Settings, settings

if TYPE_CHECKING:
    from brownout.bench.bench import Log
    from brownout.bench.compare import Figures
    from brownout.energy import Record


class NoBenchError(BenchError):
    """The bench cannot be opened at all, so no later test could do better."""


class Outbox:
    """What the running test has produced and no report has carried yet."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.log: Log | None = None


_OUTBOX = pytest.StashKey[Outbox]()


def outbox(config: pytest.Config) -> Outbox:
    return config.stash.setdefault(_OUTBOX, Outbox())


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if "_hil_bench" not in getattr(item, "fixturenames", ()):
        return report
    box = outbox(item.config)
    carried: dict[str, Any] = {"records": [record.to_json() for record in box.records]}
    box.records.clear()
    if call.excinfo and isinstance(error := call.excinfo.value, BenchError):
        carried |= {"fault": str(error), "fatal": isinstance(error, NoBenchError)}
        _fail(report, f"bench fault: {error}")
        if report.when == "call":
            # Nothing is known about the code under test. To pytest and to JUnit, that is an
            # error in setting up, and not a failure.
            report.when = "setup"
    elif call.when == "call" and box.log:
        figures = _figures(item, box.log)
        if report.passed:
            _judge(report, figures, settings(item.config))
        carried["figures"] = {name: asdict(each) for name, each in figures.items()}
    if call.when == "teardown":
        box.log = None
    report.hil = carried  # type: ignore[attr-defined]
    return report


def _figures(item: pytest.Item, log: Log) -> dict[str, Figures]:
    """Sum up each measurement of the test, and note it for the JUnit report."""
    from brownout.bench.compare import Figures

    item.user_properties += [("hil_image", image) for image in dict.fromkeys(log.images)]
    figures = {}
    for number, each in enumerate(log.measurements, 1):
        suffix = f"#{number}" if number > 1 else ""
        summed = Figures(each.source, each.energy_j, each.peak.energy_j, each.duration_s)
        figures[item.nodeid + suffix] = summed
        item.user_properties += [(name + suffix, v) for name, v in asdict(summed).items()]
    return figures


def _judge(report: pytest.TestReport, figures: dict[str, Figures], chosen: Settings) -> None:
    from brownout.bench.compare import regression

    if chosen.baseline is None or chosen.allowed_rise is None:
        return
    reasons = [
        f"{name}: {reason}"
        for name, now in figures.items()
        if name in chosen.baseline
        and (reason := regression(now, chosen.baseline[name], chosen.allowed_rise))
    ]
    if reasons:
        _fail(report, "\n".join(reasons))


def _fail(report: pytest.TestReport, message: str) -> None:
    report.outcome, report.longrepr = "failed", message
    vars(report).pop("wasxfail", None)
