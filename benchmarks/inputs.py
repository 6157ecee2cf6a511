"""Inputs of a given size for `benchmarks.interfaces`. Each function returns the path it wrote."""

import itertools
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from brownout import Trace, read_records
from brownout.energy.records import write_records
from brownout.graph import save_onnx
from brownout.strategies import RELU, Builder, random_inputs
from brownout.trace import Block
from brownout.trace.jls import write_jls
from fixtures import RECORDS

_WINDOW, _AXES = 44, 3
_RATE_HZ, _PERIOD = 1e6, 5_000


def _autoencoder(layers: int, seed: int):
    """Convolutions in int8 with odd numbers of channels, which no kernel was tuned to."""
    net = Builder((1, _WINDOW, _AXES), "float32", seed)
    x = net.quantize(net.input, "int8")
    for channels in itertools.islice(itertools.cycle((11, 7, 13)), layers - 1):
        x = net.conv(x, channels, (1, 3), pads="same", clamp=RELU)
    net.quantize(net.conv(x, _AXES, (1, 3), pads="same"), "float32")
    return net.graph()


def network(stem: Path, layers: int, seed: int) -> Path:
    save_onnx(_autoencoder(layers, seed), file := stem.with_suffix(".onnx"))
    return file


def samples(stem: Path, count: int, seed: int) -> Path:
    """An NPY file, and beside it its network, under the same name with `.onnx` added."""
    graph, file = _autoencoder(4, seed), stem.with_suffix(".npy")
    np.save(file, random_inputs(graph, count, seed))
    save_onnx(graph, f"{file}.onnx")
    return file


def recording(stem: Path, length: int, seed: int, channels: int = 2) -> Path:
    """A folder with one recording of noisy tones."""
    noise = np.random.default_rng(seed).normal(0, 0.2, (length, channels))
    stem.mkdir()
    np.save(
        stem / "normal.npy", np.sin(np.outer(range(length), range(1, channels + 1)) / 7) + noise
    )
    return stem


def stream(stem: Path, windows: int, seed: int) -> Path:
    save_onnx(_autoencoder(4, seed), f"{stem}.onnx")
    return recording(stem, windows * _WINDOW, seed, _AXES)


def records(stem: Path, count: int, seed: int) -> Path:
    """The recorded fixtures, measured over and over with noise."""
    chance, file = random.Random(seed), stem.with_suffix(".jsonl")
    known = read_records(RECORDS)
    drawn = itertools.islice(itertools.cycle(chance.sample(known, len(known))), count)
    write_records(file, [replace(r, energy_j=r.energy_j * chance.gauss(1, 0.002)) for r in drawn])
    return file


def _pulses(first: int, count: int, seed: int):
    high = (np.arange(first, first + count) % _PERIOD) * 2 // _PERIOD
    return np.random.default_rng([seed, first]).normal(1e-5 + 3e-3 * high, 1e-6), high


def jls_capture(stem: Path, count: int, seed: int) -> Path:
    def blocks():
        for first in range(0, count, size := count // 100):
            yield Block(first, _RATE_HZ, _pulses(first, size, seed)[0], np.full(size, 3.0))

    edges_s = np.arange(_PERIOD // 2, count, _PERIOD // 2) / _RATE_HZ
    write_jls(Trace(blocks, edges_s, False), file := stem.with_suffix(".jls"))
    return file


def csv_capture(stem: Path, count: int, seed: int) -> Path:
    current_a, marker = _pulses(0, count, seed)
    columns = {"time_s": np.arange(count) / _RATE_HZ, "current_a": current_a.round(9)}
    table = pd.DataFrame({**columns, "voltage_v": 3.0, "marker": marker})
    table.to_csv(file := stem.with_suffix(".csv"), index=False)
    return file
