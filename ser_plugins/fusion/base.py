"""The fuser interface, and the projection that brings levels to one width."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from ser_plugins.levels import Sequences
from ser_plugins.plugins import Plugin


class Fuser(Plugin, nn.Module, ABC):
    """Joins the levels' sequences into one vector per segment."""

    @abstractmethod
    def connect(self, level_widths: Mapping[str, int]) -> int:
        """Build the layers for levels of these widths, and return the output's width."""

    @abstractmethod
    def forward(self, levels: Mapping[str, Sequences]) -> Tensor:
        """[batch, time, level width] for each level to [batch, output width]."""


class Projections(nn.ModuleDict):
    """One temporal convolution per level (eq. 4)."""

    def __init__(self, level_widths: Mapping[str, int], width: int, kernel: int) -> None:
        super().__init__(
            {name: TemporalConvolution(size, width, kernel) for name, size in level_widths.items()}
        )

    def forward(self, levels: Mapping[str, Sequences]) -> dict[str, Sequences]:
        return {name: self[name](level) for name, level in levels.items()}


class TemporalConvolution(nn.Module):
    """A Conv1d that keeps the length, as one matrix product whose taps are shifted and added.

    That way the wide input is neither transposed nor masked, which took longer than the product.
    """

    def __init__(self, input_width: int, width: int, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.convolution = nn.Conv1d(input_width, width, kernel)

    def forward(self, level: Sequences) -> Sequences:
        weight, bias = self.convolution.parameters()
        taps = level.with_frames(linear(level.frames, weight.permute(2, 0, 1).flatten(end_dim=1)))
        padded = pad(taps.zero_padded(), (0, 0, (self.kernel - 1) // 2, self.kernel // 2))
        steps = level.frames.shape[1]
        shifted = (tap[:, k : k + steps] for k, tap in enumerate(padded.chunk(self.kernel, -1)))
        return level.with_frames(torch.stack(list(shifted)).sum(0) + bias)
