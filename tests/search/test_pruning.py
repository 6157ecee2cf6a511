import pytest
import torch
from torch import nn

from brownout.errors import InputError
from brownout.search.pruning import Prune, prune


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(64, 2, 16)


def test_channels_leave_every_layer_that_holds_them(x):
    network = nn.Sequential(
        *(nn.Conv1d(2, 10, 3, padding=1), nn.BatchNorm1d(10), nn.ReLU(), Prune(0.3)),
        *(nn.Conv1d(10, 4, 3, padding=1), Prune(0.95), nn.MaxPool1d(2), nn.Flatten()),
        *(nn.Linear(32, 8), Prune(0.5), nn.Linear(8, 48), nn.Unflatten(1, (6, 8)), Prune(0.5)),
        nn.Conv1d(6, 2, 1),
    )
    prune(network, x)
    shapes = [tuple(layer.weight.shape) for layer in network if hasattr(layer, "weight")]
    assert shapes == [(7, 2, 3), (7,), (1, 7, 3), (4, 8), (24, 4), (2, 3, 1)]
    assert network(x).shape == (64, 2, 8)


def test_redundant_channels_go_and_the_output_stays(x):
    first = nn.Conv1d(2, 8, 3)
    with torch.no_grad():
        for values in (first.weight, first.bias):
            values[1::2] = 3 * values[::2]
    network = nn.Sequential(first, nn.ReLU(), Prune(0.5), nn.Conv1d(8, 3, 3))
    before = network(x)
    prune(network, x)
    assert first.out_channels == 4
    torch.testing.assert_close(network(x), before, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ([Prune(0.5)], "on each side"),
        ([Prune(0.5), nn.Conv1d(4, 4, 1, groups=4)], "cannot be pruned through"),
        ([nn.Sequential(Prune(0.5), nn.Conv1d(4, 4, 1))], "directly inside"),
    ],
)
def test_refusals(x, after, message):
    with pytest.raises(InputError, match=message):
        prune(nn.Sequential(nn.Conv1d(2, 4, 1), *after), x)
