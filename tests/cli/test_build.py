import json
import shutil
import subprocess

import pytest

from brownout import VirtualBoard, Wiring, estimate
from brownout.build import build_image
from brownout.graph import save_onnx
from tests.support.learners import scaler

BUILD = ("build", "net.onnx", "-o", "out")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_onnx(scaler(), "net.onnx")


def test_it_writes_the_image_that_the_bench_runs_and_a_library_of_its_objects(cli, tmp_path):
    status, out, _ = cli(*BUILD, "--train", "--json")
    files = {name: (tmp_path / name).read_bytes() for name in json.loads(out)["files"]}
    image = build_image([estimate("net.onnx", train=True).plan])
    assert status == 0
    assert files["out/firmware.elf"] == image.elf.read_bytes()
    assert all(each.read_bytes() in files["out/libbrownout.a"] for each in image.library)
    assert files["out/firmware.hex"].rstrip().endswith(b":00000001FF")
    assert {"out/brownout.h", "out/port.h"} < set(files)
    assert b"#define BO_INPUT_COUNT 768\n" in files["out/network.h"]


def test_emulated_costs_do_not_reach_a_capacitor_unasked(cli, tmp_path):
    status, _, err = cli(*BUILD, "--capacitor", "100uF")
    assert (status, "--trust-virtual" in err, (tmp_path / "out").exists()) == (2, True, False)
    assert cli(*BUILD, "--capacitor", "100uF", "--trust-virtual")[0] == 0


def test_a_step_that_can_never_fit_is_refused_before_anything_is_written(cli, tmp_path):
    status, _, err = cli(*BUILD, "--capacitor", "1uF", "--trust-virtual")
    assert (status, "does not fit in one charge" in err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_the_bench_file_gives_the_pins(cli, tmp_path):
    (tmp_path / "bench.toml").write_text('[wiring]\ntxd_pin = "P0.20"\n')
    assert cli(*BUILD, "--bench", "bench.toml")[0] == 0
    board = VirtualBoard(wiring=Wiring(txd_pin=20))
    board.flash(tmp_path / "out" / "firmware.elf")
    assert board.read(4, 0.1)


@pytest.mark.skipif(not shutil.which("arm-none-eabi-g++"), reason="needs gcc-arm-none-eabi")
def test_the_headers_stand_alone_in_c_and_cpp(cli):
    cli(*BUILD)
    for language in ("-xc", "-std=c99"), ("-xc++",):
        headers = (f"out/{name}.h" for name in ("brownout", "port", "network"))
        strict = ("-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror")
        subprocess.run(["arm-none-eabi-gcc", *strict, *language, *headers], check=True)
