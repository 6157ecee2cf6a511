import json
import subprocess
import sys

import pytest

from brownout import Classifier, Detector, InputError, Predictor, Training
from brownout.graph import save_onnx
from brownout.strategies import Builder
from brownout.workflows.network import Learning
from tests.support.learners import scaler

ESTIMATE = ("estimate", "net.onnx")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_onnx(scaler(), "net.onnx")


@pytest.fixture
def report(cli):
    def run(*arguments):
        status, out, err = cli(*ESTIMATE, *arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def test_it_prices_each_step_and_says_where_the_costs_come_from(report):
    inference, training = report(), report("--train")
    assert (inference["source"], inference["feasible"]) == ("virtual", True)
    assert [s["op"] for s in inference["steps"]][:2] == ["BatchNormalization", "Tanh"]
    assert {s["direction"] for s in training["steps"]} == {"forward", "backward"}
    assert all(0 < s["energy_j"] <= s["upper_j"] for s in training["steps"])
    assert 0 < inference["ram_bytes"] < training["ram_bytes"]


def test_a_capacitor_that_is_too_small_is_a_verdict_with_the_one_that_would_do(cli, report):
    small = ("--train", "--no-slicing", "--capacitor", "4.7uF", "--harvest", "1mW")
    found = report(*small)
    assert (found["feasible"], found["time_per_sample_s"]) == (False, None)
    status, out, err = cli(*ESTIMATE, *small)
    assert status == 0
    assert found["deciding_step"] in out
    assert "not feasible" in err
    enough = report(*small[:3], found["smallest_capacitor_f"], "--harvest", "1mW")
    assert enough["feasible"]
    assert enough["time_per_sample_s"] > enough["energy_j"] / 1e-3


def test_the_table_has_one_row_for_the_slices_of_a_step(cli, report):
    options = (
        "--train",
        "--capacitor",
        report("--train", "--capacitor", "1mF")["smallest_capacitor_f"],
    )
    assert any(step["name"].endswith("]") for step in report(*options)["steps"])
    out = cli(*ESTIMATE, *options)[1]
    assert " slices" in out
    assert "[" not in out
    assert "emulated" in out


def test_the_project_names_the_device_and_the_predictor(report, tmp_path):
    Predictor.load().save("board.json")
    text = (tmp_path / "board.json").read_text().replace('"virtual"', '"hardware"')
    (tmp_path / "board.json").write_text(text)
    (tmp_path / "device.toml").write_text('[capacitor]\ncapacitance_f = "1mF"\noff_v = 3.0\n')
    (tmp_path / "pyproject.toml").write_text(
        '[tool.brownout]\ndevice = "device.toml"\npredictor = "board.json"\n'
    )
    found = report("--capacitor", "100uF")
    assert found["source"] == "hardware"
    assert found["usable_j"] == pytest.approx(50e-6 * (3.3**2 - 3.0**2))


def test_a_network_too_large_for_the_chip_is_refused(cli, report):
    net = Builder((1, 20_000, 4), "float32")
    net.tanh(net.input)
    save_onnx(net.graph(), "net.onnx")
    status, _, err = cli(*ESTIMATE)
    assert (status, "bytes of RAM, but 262,144 are available" in err) == (2, True)
    assert not report()["feasible"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--harvest 1mW", "needs a capacitor"),
        ("--samples 5", "need --harvest"),
        ("--capacitor 100uH", "not a quantity in F"),
        ("--capacitor 0", "above 0"),
        ("--capacitor 1mF --harvest none.csv", "does not exist"),
        ("--lr 0.1", "need --train"),
        ("--train --loss hinge", "mse or cross_entropy"),
        ("--train --layers nothing", "no layer with weights named"),
        ("--head oracle", "no head"),
        ("--head detector --classes 3", "--classes needs --head classifier"),
        ("--false-alarms 0.1", "--false-alarms needs --head detector"),
        ("--predictor net.onnx", "not a usable predictor"),
    ],
)
def test_a_wrong_option_is_refused_with_its_cause(cli, options, cause):
    status, out, err = cli(*ESTIMATE, *options.split())
    assert (status, out) == (2, "")
    assert cause in err


def test_options_reach_the_training_or_the_head():
    both = Learning(train=True, lr=0.5, layers="2", head="Detector", false_alarms=0.1)
    assert both.training() == Training(learning_rate=0.5, layers=2)
    assert both.online_head() == Detector(false_alarms=0.1)
    alone = Learning(lr=0.5, head="softmax", classes=3)
    assert alone.training() is None
    assert alone.online_head() == Classifier(kind="softmax", classes=3, learning_rate=0.5)
    assert Learning(train=True, loss="Cross-Entropy").training().target == "label"
    with pytest.raises(InputError, match="need --train"):
        Learning(head="detector", layers="1").training()


def test_it_loads_nothing_heavy():
    script = (
        "import atexit, sys; from brownout.cli import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main(sys.argv[1:])"
    )
    options = ("--train", "--capacitor", "47uF", "--harvest", "1mW")
    done = subprocess.run(
        [sys.executable, "-c", script, *ESTIMATE, *options],
        capture_output=True,
        text=True,
        check=True,
    )
    heavy = {"sklearn", "scipy", "torch", "pandas", "matplotlib", "unicorn", "onnxscript"}
    assert heavy & set(done.stderr.split()) == set()


def test_training_a_network_that_is_no_autoencoder_is_priced_with_given_targets(report):
    net = Builder((12,), "int8")
    net.dense(net.input, 3)
    save_onnx(net.graph(), "net.onnx")
    assert report("--train") == report("--train", "--targets", "given")


def test_firmware_for_such_a_network_is_not_built_on_that_guess(cli):
    net = Builder((12,), "int8")
    net.dense(net.input, 3)
    save_onnx(net.graph(), "net.onnx")
    status, _, err = cli("build", "net.onnx", "--train", "-o", "out")
    assert status == 2
    assert "give targets or labels" in " ".join(err.split())
