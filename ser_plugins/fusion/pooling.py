"""Ways to reduce a padded sequence to one vector, `width` wide."""

import torch
from torch import Tensor, nn

from ser_plugins.errors import SettingsError
from ser_plugins.levels import Sequences


class Pooling(nn.Module):
    width: int


class LastElement(Pooling):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, sequences: Sequences) -> Tensor:
        rows = torch.arange(len(sequences.lengths), device=sequences.lengths.device)
        return sequences.frames[rows, sequences.lengths - 1]


class StatisticsPooling(Pooling):
    """Mean and deviation over time. Unlike SpeechBrain's class of this name, it adds no noise."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = 2 * width

    def forward(self, sequences: Sequences) -> Tensor:
        weights = sequences.averaging().transpose(1, 2)
        mean = (weights * sequences.frames).sum(1)
        variance = (weights * (sequences.frames - mean[:, None]).square()).sum(1)
        return torch.cat([mean, (variance + 1e-5).sqrt()], dim=-1)


class AttentionPooling(Pooling):
    """The frames' mean, weighted by a softmax over a learned score for each."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, sequences: Sequences) -> Tensor:
        scores = self.score(sequences.frames).masked_fill(~sequences.mask[..., None], -torch.inf)
        return (scores.softmax(1) * sequences.frames).sum(1)


POOLINGS = {"last": LastElement, "statistics": StatisticsPooling, "attention": AttentionPooling}


def make_pooling(name: str, width: int) -> Pooling:
    if name not in POOLINGS:
        raise SettingsError(f"pooling is {name!r}: choose from {', '.join(POOLINGS)}")
    return POOLINGS[name](width)
