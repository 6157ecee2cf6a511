import shutil
import subprocess
import sys

import numpy as np
import pytest

from brownout import FirmwareError, InputError, open_bench
from brownout.strategies import random_inputs
from tests.support.workloads import blinker, pooling


def work(bench):
    run = bench.measure(pooling(), train=True, inputs=random_inputs(pooling(), 2))
    return run, bench.measure_fram([64]), bench.measure_elf(blinker(5000), duration_s=0.005)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    with open_bench("virtual", record_to=folder) as bench:
        return folder, work(bench)


@pytest.fixture
def folder(recorded, tmp_path):
    return shutil.copytree(recorded[0], tmp_path / "moved")


def test_a_replay_gives_the_same_results_without_an_emulator(recorded, folder, monkeypatch):
    monkeypatch.delattr("brownout.bench.virtual.VirtualBoard")
    with open_bench(f"replay:{folder}") as bench:
        again = work(bench)
    for now, before in zip(again, recorded[1], strict=True):
        assert (now.source, now.steps, now.records) == ("virtual", before.steps, before.records)
    assert np.array_equal(again[0].outputs, recorded[1][0].outputs)


def test_recording_does_not_change_what_is_measured(recorded):
    with open_bench("virtual") as bench:
        for plain, kept in zip(work(bench), recorded[1], strict=True):
            assert plain.energy_j == pytest.approx(kept.energy_j, rel=1e-6)


def test_other_weights_are_another_image(folder):
    with pytest.raises(InputError, match="no recording of the image"):
        open_bench(f"replay:{folder}").measure(pooling(seed=1), train=True)


def test_other_inputs_make_the_recording_stale(folder):
    with pytest.raises(InputError, match="stale"):
        open_bench(f"replay:{folder}").measure(pooling(), train=True, seed=5)


@pytest.mark.parametrize("pattern", ["*.jls", "*.json.gz", "bench.json"])
@pytest.mark.parametrize("damage", ["removed", "cut"])
def test_a_damaged_recording_is_refused(folder, pattern, damage):
    for file in folder.rglob(pattern):
        file.unlink() if damage == "removed" else file.write_bytes(file.read_bytes()[:40])
    with pytest.raises(InputError, match="Record it again"):
        work(open_bench(f"replay:{folder}"))


def test_a_failure_is_replayed_as_it_happened(tmp_path):
    for options in ({"bench": "virtual", "record_to": tmp_path}, {"bench": f"replay:{tmp_path}"}):
        with open_bench(**options) as bench, pytest.raises(FirmwareError, match="1 whole marker"):
            bench.measure_elf(blinker(5000), duration_s=0.005, windows=2)


def test_a_board_that_was_never_flashed_is_not_passed_off_as_silent(folder):
    with pytest.raises(InputError, match="flash one"):
        open_bench(f"replay:{folder}").board.read(1, 0.1)


def test_a_script_that_never_closes_its_bench_still_leaves_a_recording(tmp_path):
    code = "import brownout, sys; bench = brownout.open_bench('virtual', record_to=sys.argv[1]); "
    code += "print(bench.measure_fram([16]).energy_j)"
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.stderr == ""
    assert open_bench(f"replay:{tmp_path}").measure_fram([16]).energy_j == float(done.stdout)
