"""The fixtures. A process opens its bench once, and leases it for one test at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import chdir
from typing import TYPE_CHECKING

import pytest

from brownout.errors import BenchError, InputError
from brownout.plugin.options import settings
from brownout.plugin.reports import NoBenchError, outbox

if TYPE_CHECKING:
    from brownout.bench.bench import Bench
    from brownout.bench.fram import Fram
    from brownout.bench.ledger import Records
    from brownout.bench.protocols import Board, Meter


@pytest.fixture(scope="session")
def _hil_bench(pytestconfig: pytest.Config) -> Iterator[Bench]:
    from brownout.bench.bench import open_bench

    chosen = settings(pytestconfig)
    try:
        with chdir(pytestconfig.invocation_params.dir):
            opened = open_bench(chosen.bench, record_to=chosen.record_to)
    except (BenchError, InputError) as error:
        raise NoBenchError(str(error)) from None
    with opened:
        yield opened


@pytest.fixture(scope="session")
def _hil_records(pytestconfig: pytest.Config, _hil_bench: Bench) -> Iterator[Records]:
    from brownout.bench.ledger import Records
    from brownout.energy import RecordStore

    folder, waiting = settings(pytestconfig).records, outbox(pytestconfig).records
    yield Records(folder, lambda: _hil_bench.identity, waiting.extend)
    # A test that Ctrl-C cuts short makes no report that could carry its records.
    RecordStore(folder).add(waiting)
    waiting.clear()


@pytest.fixture
def bench(request: pytest.FixtureRequest, _hil_bench: Bench) -> Iterator[Bench]:
    """The bench that --hil-bench names. `bench.measure(model)` builds, runs and measures."""
    with _hil_bench.scope(request.node.nodeid) as log:
        outbox(request.config).log = log
        yield _hil_bench


@pytest.fixture
def board(bench: Bench) -> Board:
    """The bench's board, which flashes any ELF, moves bytes and cuts power."""
    return bench.board


@pytest.fixture
def meter(bench: Bench) -> Meter:
    """The bench's meter, which captures current, voltage and the marker pin."""
    return bench.meter


@pytest.fixture
def fram(bench: Bench) -> Fram:
    """The board's FRAM, to read, write and measure."""
    return bench.fram


@pytest.fixture
def records(_hil_records: Records) -> Records:
    """The folder of --hil-records. `records.add(run)` keeps a run's records."""
    return _hil_records
