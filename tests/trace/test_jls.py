import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from pyjls import DataType, Reader, SignalType, Writer

from brownout.errors import InputError
from brownout.trace import CaptureError, find_windows
from brownout.trace.jls import write_jls
from brownout.trace.load import load_trace
from tests.support.traces import ENERGIES_J, RATE_HZ, VOLTS, energies, pulses, trace_of


def recorded(path, **signals):
    """Write as the Joulescope's recorder does: a marker at twice the rate, and uneven starts."""
    with Writer(str(path)) as writer:
        writer.source_def(
            source_id=1, name="JS220-1", vendor="J", model="JS220", version="1", serial_number="1"
        )
        for number, (name, (skip, data)) in enumerate(signals.items(), 1):
            digital = data.dtype == bool
            writer.signal_def(
                signal_id=number,
                source_id=1,
                signal_type=SignalType.FSR,
                data_type=DataType.U1 if digital else DataType.F32,
                sample_rate=RATE_HZ * (1 + digital),
                name=f"gpi[{name[-1]}]" if digital else name,
                units="",
            )
            data = data[skip:]
            data = np.packbits(data.repeat(2), bitorder="little") if digital else data.astype("f4")
            writer.fsr(number, (7_000_001 + skip) * (1 + digital), data)
    return path


def test_own_files_keep_windows_and_origin(tmp_path):
    trace = replace(trace_of(*pulses(), cuts=[77, 301], first_id=12345), origin="virtual")
    write_jls(trace, tmp_path / "a.jls")
    again = load_trace(tmp_path / "a.jls")
    assert again.origin == "virtual"
    assert energies(find_windows(again)) == pytest.approx(ENERGIES_J)
    by_pin = load_trace(tmp_path / "a.jls", marker="gpi0")
    assert by_pin.edges_s == pytest.approx(again.edges_s)
    with Reader(str(tmp_path / "a.jls")) as reader:
        assert {"current", "voltage", "gpi[0]"} <= {s.name for s in reader.signals.values()}


def test_very_many_edges_survive_saving(tmp_path):
    edges_s = np.linspace(1e-3, 5e-3, 100_000)
    write_jls(replace(trace_of(*pulses()), edges_s=edges_s), tmp_path / "a.jls")
    np.testing.assert_array_equal(load_trace(tmp_path / "a.jls").edges_s, edges_s)


def test_a_hole_survives_saving(tmp_path):
    trace = trace_of(*pulses(), cuts=[150, 160])
    write_jls(replace(trace, blocks=lambda: trace.blocks()[::2]), tmp_path / "a.jls")
    with pytest.raises(CaptureError, match="dropped in 1 of 2"):
        find_windows(load_trace(tmp_path / "a.jls"))


def test_channels_are_aligned_by_sample_id(tmp_path):
    current, marker = pulses()
    file = recorded(
        tmp_path / "ui.JLS",
        current=(3, current),
        voltage=(17, np.full(600, VOLTS)),
        gpi0=(0, marker & False),
        gpi1=(40, marker),
    )
    assert energies(find_windows(load_trace(file))) == pytest.approx(ENERGIES_J)


def test_power_alone_or_current_with_a_stated_voltage_will_do(tmp_path):
    current, marker = pulses()
    power = recorded(tmp_path / "p.jls", power=(0, current * VOLTS), gpi0=(0, marker))
    assert energies(find_windows(load_trace(power))) == pytest.approx(ENERGIES_J)
    alone = recorded(tmp_path / "i.jls", current=(0, current), gpi0=(0, marker))
    assert energies(find_windows(load_trace(alone, voltage_v=VOLTS))) == pytest.approx(ENERGIES_J)
    with pytest.raises(InputError, match="--voltage"):
        load_trace(alone)


def test_of_two_busy_inputs_the_user_names_one(tmp_path):
    current, marker = pulses()
    file = recorded(
        tmp_path / "a.jls", power=(0, current * VOLTS), gpi0=(0, ~marker), gpi2=(0, marker)
    )
    with pytest.raises(InputError, match=r"gpi\[0\] and gpi\[2\].*--marker"):
        load_trace(file)
    assert energies(find_windows(load_trace(file, marker="GPI2"))) == pytest.approx(ENERGIES_J)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a JLS"),
        (lambda data: b"time_s,current_a\n" * 9, "not a JLS"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:40] + bytes(len(data) - 40), "damaged"),
    ],
)
def test_damaged_files_are_refused_and_left_as_they_are(tmp_path, damage, cause):
    file = tmp_path / "a.jls"
    write_jls(trace_of(*pulses()), file)
    file.write_bytes(data := damage(file.read_bytes()))
    with pytest.raises(InputError, match=cause):
        find_windows(load_trace(file))
    assert file.read_bytes() == data


@pytest.mark.parametrize("spoiled", [None, slice(-6, -4), slice(16, 24)])
def test_only_a_file_without_a_sound_end_is_read_from_a_copy(tmp_path, monkeypatch, spoiled):
    file, copies, copy = tmp_path / "a.jls", [], shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", lambda *paths: copies.append(paths) or copy(*paths))
    write_jls(trace_of(*pulses()), file)
    data = bytearray(file.read_bytes())
    if spoiled:
        data[spoiled] = b"\1".ljust(len(data[spoiled]), b"\0")
    file.write_bytes(data)
    with suppress(InputError):
        assert energies(find_windows(load_trace(file))) == pytest.approx(ENERGIES_J)
    assert (file.read_bytes(), len(copies)) == (data, bool(spoiled))


def test_a_file_without_samples_is_refused(outside_data, tmp_path):
    file = shutil.copy(outside_data / "captures" / "no_samples.jls", tmp_path)
    with pytest.raises(InputError, match="holds no samples"):
        load_trace(file)
