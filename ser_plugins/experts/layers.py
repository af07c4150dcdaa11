"""Layers that the experts share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ser_plugins.errors import SettingsError
from ser_plugins.fusion.pooling import make_pooling
from ser_plugins.levels import Sequences
from ser_plugins.levels.recurrent import Bidirectional
from ser_plugins.levels.standardizer import Standardizer

PLANES = 3
MAX_Z_SCORE = 5.0
SLOPE_GAIN = 3.5  # brings a standardised spectrogram's slopes to about unit variance


class Convolutions(nn.Sequential):
    """[pieces, time, bins] through convolution, 2 × 2 max-pooling and ReLU for each of `filters`.

    As published, the first kernel is 3 × 3, the others are 5 × 5, and an image has three planes.
    They are the spectrogram and its `slopes` along both axes, or else a grey image's three colours.
    """

    def __init__(
        self, filters: Sequence[int], slopes: bool = True, group_norm: bool = True
    ) -> None:
        super().__init__()
        self.slopes = slopes
        if not filters or min(filters) < 1:
            raise SettingsError("--filters takes a count above 0 for each convolution")
        for stage, (inputs, outputs) in enumerate(pairwise([PLANES, *filters])):
            self.append(nn.Conv2d(inputs, outputs, 5 if stage else 3, padding="same"))
            self.append(nn.MaxPool2d(2, ceil_mode=True))
            self.append(nn.GroupNorm(1, outputs) if group_norm else nn.Identity())
            self.append(nn.ReLU())

    def forward(self, pieces: Tensor) -> Tensor:
        planes = [pieces] * PLANES
        if self.slopes:
            planes[1:] = (SLOPE_GAIN * slope for slope in torch.gradient(pieces, dim=(1, 2)))
        # Channels last is the fastest layout on a CPU.
        return super().forward(torch.stack(planes, dim=-1).permute(0, 3, 1, 2))


class Scaler(Standardizer):
    """Standardises, may clip outliers, and in training adds noise whose deviation is `noise`."""

    def __init__(self, width: int, noise: float, clip_outliers: bool = True) -> None:
        super().__init__(width)
        self.noise, self.clip_outliers = noise, clip_outliers

    def forward(self, values: Tensor) -> Tensor:
        scaled = super().forward(values)
        if self.clip_outliers:
            scaled = scaled.clamp(-MAX_Z_SCORE, MAX_Z_SCORE)
        return scaled + self.noise * torch.randn_like(scaled) if self.training else scaled


class RnnEncoder(nn.Module):
    """Recurrent layers and a pooling: a padded sequence to one vector, `width` wide."""

    def __init__(
        self,
        cell: type[nn.LSTM] | type[nn.GRU],
        input_width: int,
        hidden: int,
        layers: int,
        dropout: float,
        pooling: str = "attention",
        bidirectional: bool = True,
    ) -> None:
        super().__init__()
        stack = Bidirectional if bidirectional else _Unidirectional
        self.recurrent = stack(cell, input_width, hidden, layers, dropout)
        self.pooling = make_pooling(pooling, hidden * (1 + bidirectional))
        self.width = self.pooling.width

    def forward(self, sequences: Sequences) -> Tensor:
        return self.pooling(self.recurrent(sequences))


class _Unidirectional(nn.Module):
    def __init__(
        self, cell: type[nn.LSTM] | type[nn.GRU], width: int, hidden: int, layers: int, drop: float
    ) -> None:
        super().__init__()
        self.cells = cell(width, hidden, layers, batch_first=True, dropout=drop * (layers > 1))
        self.dropout = nn.Dropout(drop)

    def forward(self, sequences: Sequences) -> Sequences:
        return sequences.with_frames(self.dropout(self.cells(sequences.frames)[0]))
