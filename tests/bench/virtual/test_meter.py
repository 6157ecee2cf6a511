import numpy as np
import pytest

from brownout.bench.virtual import VirtualBoard, VirtualMeter
from brownout.errors import BenchError
from brownout.trace import find_windows
from tests.support.programs import finish, program

BURSTS = """board_sleep_us(1000);
for (uint32_t turns = 2000; turns < 300000; turns *= 5) {
    board_marker(1); for (out[0] = 0; out[0] < turns; out[0]++) {} board_marker(0);
    board_sleep_us(1000);
}"""


def capture(**options):
    board = VirtualBoard(**options)
    meter = VirtualMeter(board)
    board.flash(program(BURSTS))
    meter.start()
    board.sleep(0.06)
    return finish(board), meter.stop()


def currents(trace):
    return np.concatenate([block.current_a for block in trace.blocks()])


@pytest.mark.parametrize("options", [{}, {"profile": "slow_flash", "steady_v": 2.0}])
def test_the_windows_of_a_trace_have_the_energy_that_the_board_drew(options):
    board, trace = capture(**options)
    found = find_windows(trace, expected=4).windows
    assert trace.origin == "virtual"
    for seen, true in zip(found, board.windows, strict=True):
        assert seen.duration_s == pytest.approx(true.duration_s, abs=0.5e-6)
        # The meter's tail also holds the 150 cycles in which the firmware goes to sleep.
        tail_j = 150 * true.energy_j / true.cycles
        assert seen.energy_j == pytest.approx(true.energy_j + tail_j, rel=0.003)


def test_the_current_lags_and_is_noisy():
    board, trace = capture()
    rise = int(board.windows[-1].start_s * 1e6)
    current_a = currents(trace)
    level = current_a[rise + 200 : rise + 5000]
    assert current_a[rise + 2] < 0.5 * level.mean()
    assert level.std() / level.mean() == pytest.approx(0.011, abs=0.002)


def test_the_seed_fixes_the_noise():
    first, again, other = (currents(capture(seed=seed)[1]) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_stopping_before_starting_is_an_error():
    with pytest.raises(BenchError, match="before it was started"):
        VirtualMeter(VirtualBoard()).stop()
