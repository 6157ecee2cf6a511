"""Run a sequential 1-D network with its channels innermost, which trains twice as fast on a CPU.

PyTorch's 1-D operators copy into and out of the layout that its CPU kernels want, and its 2-D ones
do not. The results are those of `network(x)`; any other module is simply called.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from brownout.search.pruning import Prune

_LAYOUT_FREE = (nn.Flatten, nn.Unflatten, nn.Linear, nn.ReLU, Prune)

# How the three taps of a convolution reach the samples before a doubling, for an even output
# (first matrix) and an odd one.
_PHASES = torch.tensor([[[1.0, 0, 0], [0, 1, 0], [0, 1, 0]], [[0, 1, 0], [0, 1, 0], [0, 0, 1]]])


def forward(network: nn.Module, x: Tensor) -> Tensor:
    """Return `network(x)`."""
    layers = list(network) if isinstance(network, nn.Sequential) else []
    if type(network) is not nn.Sequential:
        layers = [network]
    while layers:
        layer = layers.pop(0)
        if _doubles(layer) and layers and _has_three_taps(following := layers[0]):
            assert isinstance(following, nn.Conv1d)
            x = _double_and_convolve(following, x)
            layers.pop(0)
        elif type(layer) is nn.Conv1d and _pads_with_zeros(layer):
            x = functional.conv2d(
                _as_image(x),
                layer.weight.unsqueeze(2),
                layer.bias,
                (1, *layer.stride),
                (0, int(layer.padding[0])),
                (1, *layer.dilation),
                layer.groups,
            ).squeeze(2)
        elif type(layer) is nn.MaxPool1d and _halves(layer):
            x = functional.max_pool2d(_as_image(x), (1, 2)).squeeze(2)
        else:
            x = layer(x if type(layer) in _LAYOUT_FREE else x.contiguous())
    return x


def _as_image(x: Tensor) -> Tensor:
    return x.transpose(1, 2).contiguous().unsqueeze(1).permute(0, 3, 1, 2)


def _pads_with_zeros(layer: nn.Conv1d) -> bool:
    return layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def _halves(pool: nn.MaxPool1d) -> bool:
    form = (pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode)
    return form == (2, 2, 0, 1, False)


def _doubles(layer: nn.Module) -> bool:
    return type(layer) is nn.Upsample and layer.mode == "nearest" and layer.scale_factor == 2


def _has_three_taps(layer: nn.Module) -> bool:
    if type(layer) is not nn.Conv1d or not _pads_with_zeros(layer):
        return False
    form = (*layer.kernel_size, *layer.stride, *layer.padding, *layer.dilation, layer.groups)
    return form == (3, 1, 1, 1, 1)


def _double_and_convolve(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """Compute the even and the odd outputs side by side, without the doubled tensor."""
    weight = (conv.weight @ _PHASES.unsqueeze(1)).flatten(0, 1).unsqueeze(2)
    bias = None if conv.bias is None else conv.bias.repeat(2)
    both = functional.conv2d(_as_image(x), weight, bias, padding=(0, 1))
    return both.permute(0, 2, 3, 1).reshape(len(x), -1, conv.out_channels).transpose(1, 2)
