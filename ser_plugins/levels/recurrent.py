"""Bidirectional recurrent layers that padding cannot reach."""

import torch
from torch import Tensor, nn

from ser_plugins.levels.sequences import Sequences


class Bidirectional(nn.Module):
    """A stack of bidirectional LSTM or GRU layers, with dropout after each.

    The backward cell reads each sequence reversed within its own length. That equals packing
    the batch, and keeps PyTorch's fused CPU kernels, which packed input does without.
    """

    def __init__(
        self,
        cell: type[nn.LSTM] | type[nn.GRU],
        input_width: int,
        hidden: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.width = 2 * hidden
        widths = [input_width, *[self.width] * (layers - 1)]
        self.forwards = nn.ModuleList(cell(width, hidden, batch_first=True) for width in widths)
        self.backwards = nn.ModuleList(cell(width, hidden, batch_first=True) for width in widths)
        self.dropout = nn.Dropout(dropout)

    def forward(self, sequences: Sequences) -> Sequences:
        frames, lengths = sequences.frames, sequences.lengths
        for forward_cell, backward_cell in zip(self.forwards, self.backwards, strict=True):
            onward, _ = forward_cell(frames)
            backward, _ = backward_cell(_reverse(frames, lengths))
            frames = self.dropout(torch.cat([onward, _reverse(backward, lengths)], dim=-1))
        return sequences.with_frames(frames)


def _reverse(frames: Tensor, lengths: Tensor) -> Tensor:
    steps = torch.arange(frames.shape[1], device=frames.device)
    order = (lengths[:, None] - 1 - steps) % frames.shape[1]
    return frames.gather(1, order[..., None].expand_as(frames))
