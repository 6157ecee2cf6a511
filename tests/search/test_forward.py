import pytest
import torch
from torch import nn

from brownout.search.forward import forward


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [nn.Conv1d(4, 6, 5, 2, 3, 2, groups=2), nn.ReLU(True), nn.MaxPool1d(2)],
        lambda: [nn.Upsample(scale_factor=2), nn.Conv1d(4, 3, 3, padding=1), nn.Flatten()],
        lambda: [nn.Upsample(scale_factor=2), nn.Conv1d(4, 1, 3, padding=1, bias=False)],
        lambda: [nn.Upsample(scale_factor=2, mode="linear"), nn.Conv1d(4, 3, 3, padding=1)],
        lambda: [nn.Upsample(scale_factor=2), nn.Conv1d(4, 3, 3), nn.MaxPool1d(3)],
        lambda: [nn.Conv1d(4, 3, 3, padding=1, padding_mode="reflect"), nn.BatchNorm1d(3)],
        lambda: [nn.Conv1d(4, 3, 3, padding="same"), nn.Upsample(scale_factor=2)],
    ],
)
def test_values_and_gradients_are_the_networks_own(layers):
    torch.manual_seed(0)
    network, x = nn.Sequential(*layers()), torch.randn(5, 4, 21)
    results = [
        (y, *torch.autograd.grad(y.sin().sum(), list(network.parameters())))
        for y in (network(x), forward(network, x))
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
