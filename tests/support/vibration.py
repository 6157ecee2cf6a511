"""Short recordings of a made-up machine with three axes."""

import numpy as np


def vibration(length=400, *, period=8, offset=0.0, gain=1.0, seed=0):
    """One tone along one direction, with noise, as rows of x, y and z."""
    tone = gain * np.sin(2 * np.pi * np.arange(length) / period)
    noise = np.random.default_rng(seed).normal(0, 0.1, (length, 3))
    return (np.outer(tone + offset, [0.8, 0.5, 0.2]) + noise + [0, 0, 9.8]).astype(np.float32)


def write_vibration(path, length=400, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, vibration(length, **options), "%.5f", ",", header="x,y,z", comments="")
    return path
