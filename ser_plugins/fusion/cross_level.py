"""Multi-head cross-level attention. Equation numbers are the cross-fusion paper's."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from ser_plugins.errors import SettingsError
from ser_plugins.fusion.base import Fuser, Projections
from ser_plugins.fusion.pooling import make_pooling
from ser_plugins.levels import Sequences


class CrossLevelAttention(Fuser):
    """Fuses every other level into a target level, then applies self-attention and pools.

    Args:
        target: The level that gives the queries. Several are fused in turn, and concatenated.
        blocks: Cross-level blocks from each source to each target, the paper's N.
        pooling: `last`, `statistics` or `attention`.
        shortcut: Also pool each target as it was projected, so that the heads need not wait for
            the attention layers to learn to pass it on.
    """

    def __init__(
        self,
        target: str | Sequence[str] = "spectrogram",
        width: int = 60,
        kernel: int = 3,
        heads: int = 5,
        blocks: int = 5,
        dropout: float = 0.1,
        pooling: str = "last",
        shortcut: bool = False,
    ) -> None:
        super().__init__()
        if width % heads:
            raise SettingsError(f"a fusion width of {width} does not divide among {heads} heads")
        self.targets = [target] if isinstance(target, str) else list(target)
        self.width, self.kernel, self.heads, self.blocks = width, kernel, heads, blocks
        self.dropout, self.pooling, self.shortcut = dropout, pooling, shortcut

    def connect(self, level_widths: Mapping[str, int]) -> int:
        self.projections = Projections(level_widths, self.width, self.kernel)
        self.fusions, self.shortcuts = nn.ModuleDict(), nn.ModuleDict()
        width = 0
        for target in self.targets:
            if target not in level_widths:
                raise SettingsError(
                    f"the fusion target {target!r} is not a level: {', '.join(level_widths)}"
                )
            sources = [name for name in level_widths if name != target]
            self.fusions[target] = fusion = TargetFusion(
                sources, self.width, self.heads, self.blocks, self.dropout, self.pooling
            )
            width += fusion.pool.width
            if self.shortcut:
                self.shortcuts[target] = pool = make_pooling(self.pooling, self.width)
                width += pool.width
        return width

    def forward(self, levels: Mapping[str, Sequences]) -> Tensor:
        levels = self.projections(levels)
        fused = [fuse(levels[name], levels) for name, fuse in self.fusions.items()]
        return torch.cat(fused + [pool(levels[name]) for name, pool in self.shortcuts.items()], -1)


class TargetFusion(nn.Module):
    """Each source into the target, side by side, then self-attention (eq. 7)."""

    def __init__(
        self, sources: list[str], width: int, heads: int, blocks: int, dropout: float, pooling: str
    ) -> None:
        super().__init__()
        self.stacks = nn.ModuleDict(
            {source: CrossFusion(width, heads, blocks, dropout) for source in sources}
        )
        joined = width * max(len(sources), 1)  # a lone level goes straight to self-attention
        self.self_attention = Attention(joined, heads)
        self.norm = nn.LayerNorm(joined)
        self.pool = make_pooling(pooling, joined)

    def forward(self, target: Sequences, levels: Mapping[str, Sequences]) -> Tensor:
        fused = [stack(target.frames, levels[source]) for source, stack in self.stacks.items()]
        joined = torch.cat(fused or [target.frames], dim=-1)
        attended = self.norm(joined + self.self_attention(joined, joined, target.mask))
        return self.pool(target.with_frames(attended))


class CrossFusion(nn.ModuleList):
    """N blocks from one source to one target. The target itself is x⁰."""

    def __init__(self, width: int, heads: int, blocks: int, dropout: float) -> None:
        super().__init__(CrossLevelBlock(width, heads, dropout) for _ in range(blocks))

    def forward(self, target: Tensor, source: Sequences) -> Tensor:
        fused = target
        for block in self:
            fused = block(fused, target, source)
        return fused


class CrossLevelBlock(nn.Module):
    """Eq. 6. The residual is the target's projection at every block, not the previous output."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.target_norm = nn.LayerNorm(width)
        self.source_norm = nn.LayerNorm(width)
        self.output_norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, previous: Tensor, target: Tensor, source: Sequences) -> Tensor:
        queries, keys = self.target_norm(previous), self.source_norm(source.frames)
        attended = self.dropout(self.attention(queries, keys, source.mask))
        fused = self.output_norm(attended + self.target_norm(target))
        return self.dropout(self.feed_forward(fused)) + fused


class Attention(nn.Module):
    """Eq. 5, with several heads, over the source frames that `mask` marks as real."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = nn.MultiheadAttention(width, heads, batch_first=True)

    def forward(self, queries: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        # The module's own `forward` is slower, and an export of it keeps to one length.
        weights, biases = self.heads.in_proj_weight.chunk(3), self.heads.in_proj_bias.chunk(3)
        projected = map(linear, (queries, source, source), weights, biases)
        q, k, v = (x.unflatten(2, (self.heads.num_heads, -1)).transpose(1, 2) for x in projected)
        attended = scaled_dot_product_attention(q, k, v, attn_mask=mask[:, None, None])
        return self.heads.out_proj(attended.transpose(1, 2).flatten(2))
