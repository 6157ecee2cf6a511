from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from brownout.errors import InputError
from brownout.trace import CaptureError, Trace, find_windows
from tests.support.traces import BUSY_A, ENERGIES_J, IDLE_A, VOLTS, energies, pulses, trace_of


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 600), max_size=8).map(sorted), st.integers(0, 2**33))
def test_blocks_and_first_id_do_not_matter(cuts, first_id):
    found = find_windows(trace_of(*pulses(), cuts=cuts, first_id=first_id))
    assert energies(found) == pytest.approx(ENERGIES_J, rel=1e-6)
    assert (found.idle_a, found.voltage_v) == pytest.approx((IDLE_A, VOLTS))


def test_an_edge_between_samples_takes_its_share():
    trace = replace(trace_of(*pulses()), edges_s=np.array([100.25e-5, 150.5e-5]))
    expected_j = 50.25e-5 * VOLTS * BUSY_A
    assert energies(find_windows(trace, settle_s=0)) == pytest.approx([expected_j])


def test_charge_that_lags_is_counted():
    current, marker = pulses(2000, [(500, 600)])
    keep = np.exp(-1 / 12)
    lagging = IDLE_A + lfilter([1 - keep], [1, -keep], current - IDLE_A)
    trace, drawn_j = trace_of(lagging, marker, rate_hz=1e6), 100e-6 * VOLTS * BUSY_A
    assert energies(find_windows(trace)) == pytest.approx([drawn_j], rel=2e-4)
    assert energies(find_windows(trace, settle_s=0))[0] < 0.9 * drawn_j


def test_glitches_are_counted_and_ignored():
    trace = trace_of(*pulses())
    spikes = [50e-5, 50.05e-5, 150e-5, 150.1e-5]
    found = find_windows(replace(trace, edges_s=np.sort([*trace.edges_s, *spikes])))
    assert (energies(found), found.glitches) == (pytest.approx(ENERGIES_J), 2)


def test_windows_that_the_capture_cuts_off_are_left_out():
    found = find_windows(trace_of(*pulses(600, [(0, 50), (100, 200), (550, 600)])))
    assert (energies(found), found.cut_off) == (pytest.approx(ENERGIES_J[:1]), 2)


@pytest.mark.parametrize("loss", ["nan", "hole", "marker"])
def test_dropped_samples_in_a_window_are_refused(loss):
    current, marker = pulses()
    current[150] = np.nan if loss == "nan" else current[150]
    trace = trace_of(current, marker, cuts=[150, 151])
    if loss == "hole":
        kept = trace.blocks()[::2]
        trace = replace(trace, blocks=lambda: kept)
    elif loss == "marker":
        trace = replace(trace, marker_gaps_s=((150e-5, 151e-5),))
    with pytest.raises(CaptureError, match="dropped in 1 of 2 windows"):
        find_windows(trace)
    found = find_windows(trace, skip_damaged=True)
    assert (energies(found), found.damaged) == (pytest.approx(ENERGIES_J[1:]), 1)


def test_dropped_samples_between_windows_do_no_harm():
    current, marker = pulses()
    current[300:320] = np.nan
    found = find_windows(trace_of(current, marker))
    assert (energies(found), found.gaps) == (pytest.approx(ENERGIES_J), 1)


def test_a_wrong_number_of_windows_is_refused():
    with pytest.raises(CaptureError, match="2 windows where 3 were run"):
        find_windows(trace_of(*pulses()), expected=3)


def test_no_samples_and_samples_out_of_order_are_refused():
    trace = trace_of(*pulses(), cuts=[300])
    with pytest.raises(InputError, match="no samples"):
        find_windows(Trace(list, np.empty(0)))
    with pytest.raises(InputError, match="back in time"):
        find_windows(replace(trace, blocks=lambda: trace.blocks()[::-1]))
