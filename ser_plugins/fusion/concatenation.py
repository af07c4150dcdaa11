"""Fusion without attention, as a point of comparison."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ser_plugins.fusion.base import Fuser, Projections
from ser_plugins.fusion.pooling import make_pooling
from ser_plugins.levels import Sequences


class Concatenation(Fuser):
    """Projects and pools each level on its own, and joins the vectors."""

    def __init__(self, width: int = 60, kernel: int = 3, pooling: str = "statistics") -> None:
        super().__init__()
        self.width, self.kernel, self.pooling = width, kernel, pooling

    def connect(self, level_widths: Mapping[str, int]) -> int:
        self.projections = Projections(level_widths, self.width, self.kernel)
        pools = {name: make_pooling(self.pooling, self.width) for name in level_widths}
        self.pools = nn.ModuleDict(pools)
        return sum(pool.width for pool in pools.values())

    def forward(self, levels: Mapping[str, Sequences]) -> Tensor:
        levels = self.projections(levels)
        return torch.cat([pool(levels[name]) for name, pool in self.pools.items()], dim=-1)
