"""Inference, training and both online heads give the same bits whenever the power is cut.

On hardware the cuts come by time. The virtual bench also cuts at cycles and at FRAM bytes.
"""

from dataclasses import replace

import numpy as np
import pytest

from brownout import Checkpoints, Classifier, Detector
from brownout.strategies import RELU, Builder, random_inputs

WORK = {
    "inference": {},
    "training": {"train": True},
    "detector": {"head": Detector(baseline=4)},
    "classifier": {"head": Classifier(classes=3)},
}


def autoencoder():
    net = Builder((1, 32, 2), "float32")
    x = net.conv(
        net.quantize(net.input, "int8"), 4, (1, 3), strides=(1, 2), pads="same", clamp=RELU
    )
    net.quantize(net.reshape(net.dense(net.dense(net.reshape(x), 4), 64), (1, 32, 2)), "float32")
    return net.graph(name="autoencoder")


@pytest.mark.hil
@pytest.mark.parametrize("policy", ["adaptive", "every_step"])
@pytest.mark.parametrize("work", WORK)
def test_results_survive_cuts(power_cuts, hil_size, hil_seed, work, policy):
    graph = autoencoder()
    device = replace(power_cuts.device, capacitor=None, checkpoints=Checkpoints(policy))
    # A real switch takes milliseconds, so it needs a long run to strike all parts of a sample.
    samples = 200 if hil_size == "full" and not power_cuts.virtual else 6
    inputs, labels = random_inputs(graph, samples), np.arange(samples) % 3
    targets = labels if work == "classifier" else None
    trial = power_cuts.trial(graph, inputs, targets=targets, device=device, **WORK[work])
    assert trial.assert_survives({"quick": 3, "full": 20}[hil_size], seed=hil_seed) > 0
