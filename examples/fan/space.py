"""A search space of one's own: classifiers of a fan's three conditions from 3x64 windows.

brownout search --data FAN --manifest examples/fan/manifest.toml --space examples/fan/space.py \
    --task classify --objective macro_f1 --objective inference_energy --trials 40 --out fan
"""

from torch import nn

from brownout import Prune


def space(trial):
    layers, channels = [], 3
    for stage in range(trial.suggest_int("stages", 1, 3)):
        width = trial.suggest_int(f"width{stage}", 4, 32, log=True)
        kernel = trial.suggest_categorical(f"kernel{stage}", [3, 5, 7])
        layers += [
            nn.Conv1d(channels, width, kernel, stride=2, padding=kernel // 2),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            Prune(trial.suggest_float(f"pruning{stage}", 0, 0.6, step=0.1)),
        ]
        channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(channels, 3))
