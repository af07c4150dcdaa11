"""The embedding of a model that is its probe alone."""

import math
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ser_plugins.levels.familiarity import CLIPS_PER_COMPONENT
from ser_plugins.levels.precision import full_precision

BLOCK = 512  # neighbouring statistics, which come from one layer or a few
WIDTH = 512  # of the embedding, roughly


class Projection(nn.Module):
    """The first principal components of each block of standardised statistics, at unit variance.

    As many components of all the statistics at once would take tens of megabytes.
    """

    mean: Tensor  # [statistics]
    components: Tensor  # [blocks, BLOCK, components]

    def __init__(self, mean: Tensor, components: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("components", components)
        self.width = components.shape[0] * components.shape[2]

    def forward(self, statistics: Tensor) -> Tensor:
        with full_precision(statistics):
            projected = _blocks(statistics.float() - self.mean) @ self.components
        return projected.transpose(0, 1).flatten(1)

    @classmethod
    def fit(cls, statistics: Tensor, clips: int) -> Self:
        """`statistics` has rows of so many clips, which limit the number of components."""
        mean, scale = statistics.mean(0), statistics.std(0, correction=0) + 1e-4
        blocks = _blocks((statistics - mean) / scale)
        count = min(math.ceil(WIDTH / len(blocks)), clips // CLIPS_PER_COMPONENT, len(mean)) or 1
        variances, axes = torch.linalg.eigh(blocks.mT @ blocks / len(statistics))
        components = (axes / variances.clamp(min=0.01).sqrt()[:, None]).flip(-1)[..., :count]
        return cls(mean, (components * _blocks(1 / scale[None]).mT).contiguous())


def _blocks(rows: Tensor) -> Tensor:
    """[rows, statistics] to [blocks, rows, BLOCK]. Zeros fill the last block."""
    blocks = math.ceil(int(rows.shape[1]) / BLOCK)
    padded = pad(rows, (0, blocks * BLOCK - int(rows.shape[1])))
    return padded.reshape(-1, blocks, BLOCK).transpose(0, 1)
