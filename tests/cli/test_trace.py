import json
import re

import numpy as np
import pytest

from tests.support.traces import ENERGIES_J, plain_csv


@pytest.fixture
def capture(tmp_path):
    (tmp_path / "a$[b].csv").write_text("\n".join(plain_csv()))
    return tmp_path / "a$[b].csv"


def windows(result):
    status, out, _ = result
    assert status == 0
    return json.loads(out)["windows"]


def test_json(cli, capture):
    first, _ = windows(cli("trace", capture, "--json"))
    assert first == pytest.approx({"start_s": 1e-3, "duration_s": 1e-3, "energy_j": ENERGIES_J[0]})


def test_table_and_plot(cli, capture, tmp_path):
    status, out, _ = cli("trace", capture, "--plot", tmp_path / "a.png")
    assert (status, capture.name in out, "12 µJ" in out) == (0, True, True)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_dropped_samples_are_refused_unless_skipped(cli, capture):
    capture.write_text("\n".join(plain_csv()[:150] + plain_csv()[160:]))
    status, out, err = cli("trace", capture)
    assert (status, out, "--skip-damaged" in err) == (2, "", True)
    result = cli("trace", capture, "--skip-damaged", "--json")
    assert (len(windows(result)), "left out for dropped samples: 1" in result[2]) == (1, True)


def test_energy_runner(cli, tmp_path):
    file = tmp_path / "t-energy.bin"
    file.write_bytes(b"\xf1" + np.array([1000, *range(100)], "<f4").tobytes())
    assert "t-timestamps.json does not exist" in cli("trace", file)[2]
    (tmp_path / "t-timestamps.json").write_text("[0.001, 0.01, 0.02]")
    (window,) = windows(cli("trace", file, "--json"))
    assert window["energy_j"] == pytest.approx(sum(range(10, 20)) * 1e-6)


@pytest.mark.parametrize("name", ["st_kws", "krai_kws"])
def test_mlperf_captures_match_their_official_energies(cli, outside_data, name):
    folder = outside_data / "captures" / name
    official = re.findall(r"Energy +: +([\d.]+) uJ", (folder / "results.txt").read_text())
    found = [w["energy_j"] for w in windows(cli("trace", folder / "trace1-energy.bin", "--json"))]
    assert found == pytest.approx([float(uj) * 1e-6 for uj in official], rel=5e-4)
    assert len(found) == 5
