"""The fuser interface, and the projection that brings levels to one width."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from torch import Tensor, nn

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
            {
                name: nn.Conv1d(level_width, width, kernel, padding="same")
                for name, level_width in level_widths.items()
            }
        )

    def forward(self, levels: Mapping[str, Sequences]) -> dict[str, Sequences]:
        return {
            name: level.with_frames(self[name](level.zero_padded().mT).mT)
            for name, level in levels.items()
        }
