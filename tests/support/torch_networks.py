"""PyTorch networks as people write them, each with the shape of its input."""

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.body = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU6(),
            nn.Conv2d(8, 8, 1),
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))

    def forward(self, x):
        x = self.stem(x)
        return self.head(torch.relu(x + self.body(x))).softmax(-1)


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv1d(2, 6, 5, padding="same"), nn.ReLU(), nn.MaxPool1d(4))
        self.middle = nn.Sequential(nn.Linear(48, 4), nn.Dropout(), nn.Linear(4, 48), nn.ReLU())
        self.decoder = nn.Sequential(
            nn.Upsample(scale_factor=2),
            nn.ConvTranspose1d(6, 4, 3, stride=2, padding=1, output_padding=1),
            nn.BatchNorm1d(4),
            nn.ReLU(),
            nn.Conv1d(4, 2, 4, padding="same"),
        )

    def forward(self, x):
        x = self.encoder(x)
        return self.decoder(self.middle(x.view(x.size(0), -1)).view(x.shape[0], 6, -1))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.low = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 6, 3, 1, 2, dilation=2)
        self.up = nn.Conv2d(10, 2, 3, padding=1, padding_mode="reflect")

    def forward(self, x):
        skip = torch.tanh(self.down(x))
        low = self.low(functional.max_pool2d(skip, 2, ceil_mode=True))
        low = functional.interpolate(low, size=skip.shape[2:], mode="bilinear")
        return torch.sigmoid(self.up(torch.cat([skip, low], 1)))


class Causal(nn.Module):
    """A temporal convolution on (batch, time, features), which answers for the last moment."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv1d(3, 6, 3, dilation=2), nn.Conv1d(6, 6, 3, padding=2)
        self.mix, self.head = nn.Linear(6, 7), nn.Linear(7, 3)

    def forward(self, x):
        x = ((x - 0.2) / 1.5).transpose(1, 2)
        x = self.first(functional.pad(x, (4, 0))).clamp(min=0)
        x = self.mix((x + self.second(x)[:, :, :-2]).permute(0, 2, 1)).relu()
        return self.head(x[:, -1] + x.mean(1))


class Shuffled(nn.Module):
    def __init__(self):
        super().__init__()
        self.grouped, self.half_ = nn.Conv2d(4, 8, 3, 2, 1, groups=2), nn.Conv2d(4, 4, 1)
        self.last = nn.Conv2d(2, 3, 1)

    def forward(self, x):
        kept, changed = self.grouped(x).chunk(2, 1)
        x = torch.cat([kept, functional.hardtanh(self.half_(changed))], 1)
        batch, channels, height, width = x.shape
        x = x.view(batch, 2, channels // 2, height, width).transpose(1, 2)
        x = functional.pixel_shuffle(x.reshape(batch, -1, height, width), 2)
        return functional.adaptive_max_pool2d(self.last(x), 1).squeeze(-1).squeeze(-1)


def _perceptron():
    return nn.Sequential(
        nn.BatchNorm1d(12), nn.Linear(12, 9), nn.BatchNorm1d(9), nn.ReLU(), nn.Linear(9, 4, False)
    )


def _pools():
    return nn.Sequential(
        nn.Conv2d(2, 4, (3, 2), padding=(1, 0), padding_mode="replicate"),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.ConvTranspose2d(4, 4, 2, 2, groups=2),
        nn.AvgPool2d(3, 1, 1),
        nn.ZeroPad2d((0, 1, 0, 1)),
        nn.MaxPool2d(2, 1, dilation=2),
        nn.UpsamplingBilinear2d(scale_factor=1.5),
        nn.Softmax(1),
    )


NETWORKS = {
    "residual": (Residual, (3, 8, 8)),
    "autoencoder": (Autoencoder, (2, 32)),
    "unet": (UNet, (1, 9, 7)),
    "causal": (Causal, (16, 3)),
    "shuffled": (Shuffled, (4, 8, 6)),
    "perceptron": (_perceptron, (12,)),
    "pools": (_pools, (2, 8, 9)),
}


def network(name):
    """Return a network whose normalisations have seen data, and one sample."""
    torch.manual_seed(0)
    make, shape = NETWORKS[name]
    module = make()
    module(2 * torch.randn(8, *shape) + 1)
    return module.eval(), torch.randn(1, *shape)
