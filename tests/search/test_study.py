"""The stored study. Most tests put a formula in the place of training."""

import json
import os
import subprocess
import sys
import uuid

import pytest
import sqlalchemy

from brownout import Device, Predictor, search_networks
from brownout.errors import InputError
from brownout.search import spaces, workers
from brownout.search.outcome import Outcome
from brownout.search.problem import Problem
from brownout.search.study import run_study
from tests.support import search


def problem(**options):
    usual = {"dataset": search.dataset(), "space": search.space, "device": Device()}
    return Problem(predictor=Predictor.load(), **usual | options)


@pytest.fixture
def evaluated(monkeypatch):
    """The parameters that were evaluated. Widths above 6, most of the space, are infeasible."""
    calls = []

    def evaluate(_, params):
        calls.append(params)
        if (excess := params["width"] - 6) > 0:
            return Outcome("infeasible", params, {"energy": params["width"]}, excess, "too wide")
        figures = {"energy": params["width"], "loss": params["pruning"] + 1 / params["width"]}
        return Outcome("feasible", params, figures, model=b"model")

    monkeypatch.setattr(workers, "evaluate", evaluate)
    return calls


def test_the_sampler_learns_from_infeasible_trials(evaluated):
    outcomes = run_study(problem(), "sqlite://", 60)
    first, last = (sum(t.status == "feasible" for t in outcomes[n : n + 20]) for n in (0, 40))
    assert last >= first + 5
    assert len({json.dumps(params) for params in evaluated}) == len(evaluated) < 60


def test_a_built_in_space_starts_with_even_widths_which_have_children(monkeypatch):
    def evaluate(_, params):
        widths = params["encode1_channels"] * params["encode2_channels"]
        return Outcome("feasible", params, {"energy": widths, "loss": params["encode1_pruning"]})

    monkeypatch.setattr(workers, "evaluate", evaluate)
    trials = [each.params for each in run_study(problem(space=spaces.classifier), "sqlite://", 26)]
    assert [each["encode2_channels"] for each in trials[:3]] == [8, 4, 16]
    assert sum(each["encode1_pruning"] == 0 for each in trials[20:]) >= 2


def test_an_interrupted_study_ends_as_an_unbroken_one(evaluated, tmp_path, monkeypatch):
    whole = run_study(problem(), f"sqlite:///{tmp_path}/whole.db", 26)
    count, evaluate, storage = len(evaluated), workers.evaluate, f"sqlite:///{tmp_path}/cut.db"

    def interrupted(*arguments):
        if len(evaluated) == count + 21:
            raise KeyboardInterrupt
        return evaluate(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(workers, "evaluate", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run_study(problem(), storage, 26)
    assert run_study(problem(), storage, 26) == whole
    assert len(evaluated) == 2 * count


def test_other_settings_start_a_study_beside_the_first(evaluated, tmp_path):
    storage, notes = f"sqlite:///{tmp_path}/s.db", []
    first = run_study(problem(), storage, 3)
    assert run_study(problem(seed=1), storage, 3, note=notes.append) != first
    assert notes[0].endswith("with other seed")
    assert run_study(problem(), storage, 3) == first
    assert len(evaluated) == 6


def test_a_damaged_database_is_refused_and_left_alone(tmp_path):
    (database := tmp_path / "s.db").write_text("notes " * 100)
    with pytest.raises(InputError, match="not a database"):
        run_study(problem(), f"sqlite:///{database}", 1)
    assert database.read_text() == "notes " * 100


def test_no_message_holds_the_password():
    with pytest.raises(InputError) as refusal:
        run_study(problem(), "nosuchkind://me:hunter2@/studies?password=hunter2", 1)
    assert "hunter2" not in str(refusal.value)


def start(data, out, *options):
    command = [sys.executable, "-m", "brownout", "search", "--data", data, "--out", out]
    command += ["--space", search.__file__, "--epochs", 2, *options]
    return subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)


def test_a_killed_search_with_two_jobs_resumes_to_the_result_of_one_job(tmp_path):
    data = search.write_recordings(tmp_path / "data")
    with start(data, tmp_path / "killed", "--trials", 8, "--jobs", 2) as process:
        next(line for line in process.stderr if line.startswith("[2/8]"))
        process.kill()
        process.stderr.read()  # This ends only when the workers, which share the pipe, have gone.
    options, notes = {"space": search.__file__, "epochs": 2, "trials": 8}, []
    resumed = search_networks(data, tmp_path / "killed", **options, note=notes.append)
    assert any(line.startswith("resuming") for line in notes)
    assert resumed.to_json() == search_networks(data, tmp_path / "whole", **options).to_json()


@pytest.fixture
def postgres():
    """The URL of an empty database."""
    if not (server := os.environ.get("BROWNOUT_TEST_POSTGRES")):
        pytest.skip("BROWNOUT_TEST_POSTGRES does not give the URL of a PostgreSQL server")
    engine = sqlalchemy.create_engine(server, isolation_level="AUTOCOMMIT")
    name = f"brownout_{uuid.uuid4().hex}"
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield engine.url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


MEETING = """
import pathlib, time, os
from tests.support.search import space as small

def space(trial):
    here = pathlib.Path(__file__).parent
    (here / f"{os.getpid()}.here").touch()
    deadline = time.monotonic() + 300
    while len(list(here.glob("*.here"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)
    return small(trial)
"""


def test_two_workers_share_a_study_in_postgresql(postgres, tmp_path):
    data = search.write_recordings(tmp_path / "data")
    (space := tmp_path / "meeting.py").write_text(MEETING)
    options = ("--trials", 12, "--jobs", 1, "--storage", postgres, "--space", space)
    processes = [start(data, tmp_path / name, *options) for name in "ab"]
    logs = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], logs
    done = [log.count("] trial ") for log in logs]
    assert min(done) >= 1
    assert 12 <= sum(done) <= 16
    a, b = (json.loads((tmp_path / name / "front.json").read_text()) for name in "ab")
    assert a == b
    for entry in a:
        first, second = ((tmp_path / name / entry["model"]).read_bytes() for name in "ab")
        assert first == second
