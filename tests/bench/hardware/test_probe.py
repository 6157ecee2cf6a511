import pytest

from brownout.bench import hardware
from brownout.errors import BenchError


def test_an_image_that_is_there_is_not_flashed_again(lab, echo):
    for greeting, flashes in (("hi", 1), ("hi", 1), ("yo", 2)):
        with hardware.lease() as rig:
            rig.board.flash(echo(greeting))
        assert (lab.desk.flashes, lab.desk.debugged, lab.desk.probe_open) == (flashes, False, False)


def test_a_locked_chip_is_erased_only_when_told(lab, echo, bench_file):
    lab.desk.locked = True
    with hardware.lease() as rig, pytest.raises(BenchError, match=r"locked.*--erase-locked-chip"):
        rig.board.flash(echo())
    assert lab.desk.erasures == 0
    with hardware.lease(bench_file("[bench]\nerase_locked_chip = true")) as rig:
        rig.board.flash(echo())
        assert (lab.desk.erasures, rig.board.read(1, 1)) == (1, b"h")


@pytest.mark.parametrize("revision", [2, 5])
def test_silicon_says_so_and_stays_open_after_a_power_cut(lab, rig, echo, revision):
    lab.desk.become_silicon(revision)
    rig.board.flash(echo())
    rig.board.power(False)
    rig.board.flash(echo("yo"))
    assert (rig.board.identity().source, lab.desk.locked) == ("hardware", False)


def test_a_probe_that_another_program_holds(lab, rig, echo):
    lab.desk.probe_open = True
    with pytest.raises(BenchError, match="another program holds it"):
        rig.board.flash(echo())
