import json

import pytest

from tests.support import search


@pytest.fixture
def command(cli, tmp_path):
    data = search.write_recordings(tmp_path / "data")
    usual = ("--data", data, "--out", tmp_path / "out", "--trials", 2, "--epochs", 2, "--jobs", 1)
    return lambda *options: cli("search", *usual, *options)


def test_json_is_the_front_for_objectives_of_ones_choice(command, tmp_path):
    options = ("--task", "classify", "--no-train", "--objective", "Macro-F1,RAM", "--json")
    status, output, _ = command(*options)
    assert status == 0
    assert (front := json.loads(output)) == json.loads((tmp_path / "out/front.json").read_text())
    assert all(each["energy_j"] == each["inference_j"] and each["macro_f1"] for each in front)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--channels", "3"), "has no channel '3'"),
        (("--window", 1024), "too short"),
        (("--window", 18), "multiple of 4"),
        (("--objective", "speed"), "Choose from loss"),
        (("--floor", "auroc<=0.9"), "Turn the sign round"),
        (("--floor", "auroc=99"), "at most 1"),
        (("--floor", "ram=1000"), "device.toml"),
        (("--space", "absent.py"), "does not exist"),
        (("--space", f"{search.__file__}:other"), "has no function 'other'"),
    ],
)
def test_refusals(command, options, message):
    status, output, errors = command(*options)
    assert (status, output) == (2, "")
    assert message in errors.splitlines()[-1]
