import json

import numpy as np
import pytest

from brownout.graph import run_onnxruntime, save_onnx
from brownout.strategies import Builder, random_inputs
from tests.support.workloads import pooling

RUN = ("run", "net.onnx", "--bench", "virtual", "--input", "x.npy")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_onnx(pooling(256), "net.onnx")
    np.save("x.npy", samples := random_inputs(pooling(256), 12))
    return samples


@pytest.fixture
def report(cli):
    def run(*arguments):
        status, out, err = cli(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def test_outputs_are_onnxruntimes_and_steps_are_those_of_estimate(report, inputs):
    ran, estimated = report(*RUN, "--output", "y.npy"), report("estimate", "net.onnx")
    expected = run_onnxruntime("net.onnx", inputs)
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=0.02 * np.abs(expected).max())
    assert (ran["source"], ran["power_cycles"], ran["samples"]) == ("virtual", 0, 12)
    for step, priced in zip(ran["steps"], estimated["steps"], strict=True):
        assert all(step[key] == priced[key] for key in ("name", "op", "direction"))
        assert 0 < step["core_cycles"] <= step["cycles"]
        assert step["energy_j"] == pytest.approx(priced["energy_j"], rel=0.05)


def test_training_on_a_harvest_learns_what_it_does_on_steady_power(report, tmp_path):
    def train(name, *supply):
        files = ("--output", f"{name}.npy", "--save-model", f"{name}.onnx")
        return report(*RUN, "--train", "--lr", "0.5", *files, *supply)

    steady, harvested = train("a"), train("b", "--capacitor", "22uF", "--harvest", "0.5mW")
    assert steady["power_cycles"] == 0 < harvested["power_cycles"]
    assert steady["losses"] == harvested["losses"]
    assert steady["losses"][-1] < 0.9 * steady["losses"][0]
    for suffix in ("npy", "onnx"):
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
    assert (tmp_path / "b-timeline.png").read_bytes().startswith(b"\x89PNG")


def test_a_sample_that_is_not_finite_is_reported_and_teaches_nothing(cli, inputs):
    inputs[3, 0, 0, 0] = np.nan
    np.save("x.npy", inputs)
    status, out, err = cli(*RUN, "--train", "--json")
    assert (status, json.loads(out)["rejected"], json.loads(out)["losses"][3]) == (0, [3], None)
    assert "The first is sample 3" in err


def test_without_samples_the_table_still_gives_the_costs(cli):
    status, out, _ = cli(*RUN[:4])
    assert status == 0
    assert "(emulated)" in out
    assert "MaxPool" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "x.npy", *RUN[2:]), "x.npy"),
        (("run", "large.onnx", *RUN[2:4]), "RAM"),
        ((*RUN[:5], "wrong.npy"), "shape"),
        ((*RUN[:5], "net.onnx"), "NPY"),
        ((*RUN[:4], "--output", "y.npy"), "Give --input"),
        ((*RUN, "--output", "x.npy"), "also given as another file"),
        ((*RUN, "--output", "."), "a folder"),
        ((*RUN, "--output", "x.npy/y.npy"), "cannot be written"),
        ((*RUN, "--train", "--save-model", "net.onnx"), "also given as another file"),
        ((*RUN, "--save-model", "new.onnx"), "needs --train"),
        ((*RUN, "--train", "--targets", "wrong.npy"), "targets"),
        ((*RUN, "--train", "--targets", "labels.npy"), "--loss cross_entropy"),
        ((*RUN, "--harvest", "1mW"), "Give --capacitor"),
        ((*RUN, "--capacitor", "100nF"), "does not fit in one charge"),
        ((*RUN, "--bench", "virtul"), "no bench file"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(cli, tmp_path, arguments, message):
    net = Builder((1, 100_000, 1), "float32")
    net.clip(net.input)
    save_onnx(net.graph(), "large.onnx")
    np.save("wrong.npy", np.zeros((12, 7), np.float32))
    np.save("labels.npy", np.arange(12))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ")
    assert message in err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
