"""Expert 1's two stages: a clip's arousal, then its emotion among those of that arousal."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ser_plugins.corpora.vocabulary import standard_label
from ser_plugins.errors import SettingsError


def arousal_groups(labels: Sequence[str], high: Sequence[str], low: Sequence[str]) -> list[int]:
    """1 for each label that is listed in `high`, and 0 for each in `low`."""
    high_words, low_words = _words(high), _words(low)
    for label in labels:
        if (standard_label(label) in high_words) == (standard_label(label) in low_words):
            raise SettingsError(
                f"expert 1 needs the arousal of {label!r}: "
                "list it in exactly one of --high_arousal and --low_arousal"
            )
    return [int(standard_label(label) in high_words) for label in labels]


def _words(listed: Sequence[str]) -> set[str]:
    return {standard_label(word.strip()) for entry in listed for word in str(entry).split(",")}


class ArousalHead(nn.Module):
    """Gives log P(arousal) + log P(emotion | arousal).

    The probabilities of a group's emotions add up to that group's P(arousal).
    """

    groups: Tensor  # [labels]
    same_group: Tensor  # [labels, labels]

    def __init__(self, width: int, groups: Sequence[int]) -> None:
        super().__init__()
        present, numbers = torch.tensor(groups).unique(return_inverse=True)
        self.register_buffer("groups", numbers, persistent=False)
        self.register_buffer("same_group", numbers[:, None] == numbers, persistent=False)
        self.arousal = nn.Linear(width, len(present))
        self.emotion = nn.Linear(width, len(groups))

    def forward(self, embedding: Tensor) -> Tensor:
        first = self.arousal(embedding).log_softmax(-1)[:, self.groups]
        scores = self.emotion(embedding)
        totals = scores[:, None].where(self.same_group, -torch.inf).logsumexp(-1)
        return first + scores - totals
