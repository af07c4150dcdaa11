"""Expert 1: two convolutional channels over spectrogram images."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import SettingsError
from ser_plugins.experts.arousal import ArousalHead, arousal_groups
from ser_plugins.experts.augmentation import Augmentation
from ser_plugins.experts.base import Expert, Objective
from ser_plugins.experts.layers import Convolutions
from ser_plugins.experts.pieces import ExpertSpectrogram, Pieces, mean_by_clip
from ser_plugins.levels import Sequences
from ser_plugins.levels.standardizer import Standardizer
from ser_plugins.model import Batch, Output


class DoubleChannelCnn(Expert):
    """Each channel is a CNN that trains on its own variants of the same pieces.

    Args:
        channels: The augmentation of each channel.
        high_arousal, low_arousal: Which emotions the first stage groups together.
        image_size: Pieces are resized to this many [time, frequency] pixels.
        pooled_size: The last feature maps are averaged down to this [time, frequency] size.
        draws: Random pieces of each clip in a training batch. Testing takes every piece.
        averaging: The decay of the moving average of the weights.
        slopes: Two of an image's planes are the spectrogram's slopes. Otherwise it is grey.
        group_norm: Normalise after each pooling.
    """

    def __init__(
        self,
        labels: Sequence[str],
        conditioner: Conditioner,
        spectrogram: ExpertSpectrogram,
        pieces: Pieces,
        objective: Objective,
        channels: Sequence[Augmentation],
        high_arousal: Sequence[str],
        low_arousal: Sequence[str],
        image_size: Sequence[int],
        filters: Sequence[int],
        pooled_size: Sequence[int],
        dense: int,
        dropout: float,
        draws: int,
        averaging: float,
        slopes: bool = True,
        group_norm: bool = True,
    ) -> None:
        if len(image_size) != 2 or min(image_size) < 2:
            raise SettingsError("--image_size takes two numbers from 2 up: time, then frequency")
        width = dense * len(channels)
        super().__init__(labels, conditioner, spectrogram, pieces, objective, width, averaging)
        self.groups = arousal_groups(labels, high_arousal, low_arousal)  # the ensemble reads it
        self.channels = nn.ModuleList(channels)
        self.standardizer = Standardizer(spectrogram.width)
        self.image_size, self.draws = list(image_size), draws
        cnns = nn.ModuleList(
            _channel(
                Convolutions(filters, slopes, group_norm), filters[-1], pooled_size, dense, dropout
            )
            for _ in channels
        )
        self.layers = nn.ModuleDict({"channels": cnns, "head": ArousalHead(width, self.groups)})

    def prepare(self, batches: Iterable[Batch], size: int) -> None:
        for batch in batches:
            self.standardizer.observe(batch.features["spectrogram"])

    def forward(self, features: Mapping[str, Sequences], speakers: Tensor | None = None) -> Output:
        if self.training:
            pieces, counts = self.pieces.draw(features["spectrogram"], self.draws)
        else:
            pieces, counts = self.pieces.cut(features["spectrogram"])
        images = [self._images(augment(pieces, counts)) for augment in self.channels]
        cnns = self.layers["channels"].children()
        outputs = [cnn(image) for cnn, image in zip(cnns, images, strict=True)]
        embedding = mean_by_clip(torch.cat(outputs, dim=-1), counts)
        return Output(self.layers["head"](embedding), embedding)

    def _images(self, pieces: Tensor) -> Tensor:
        planes = self.standardizer(pieces)[:, None]
        return interpolate(planes, self.image_size, mode="bilinear", antialias=True)[:, 0]


def _channel(
    convolutions: Convolutions, maps: int, pooled_size: Sequence[int], dense: int, dropout: float
) -> nn.Module:
    return nn.Sequential(
        convolutions,
        nn.AdaptiveAvgPool2d((pooled_size[0], pooled_size[1])),
        nn.Flatten(),
        nn.Linear(maps * math.prod(pooled_size), dense),
        nn.ReLU(),
        nn.Dropout(dropout),
    )
