"""The paper's confidences (eq. 4–6) and its weighted vote (eq. 1)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ser_plugins.ensemble.rule import Rule
from ser_plugins.model import Recognizer

TIE_BREAK = 1e-4  # the weight of the members' mean probabilities, beside their votes


def class_confidences(votes: Tensor, targets: Tensor, classes: int) -> Tensor:
    """Each member's recall of each class, [members, classes], from its votes, [clips, members].

    They are scaled so that the members' means add up to 1. A class without clips gets the mean.
    """
    truth = one_hot(targets, classes).float()
    recalls = (votes == targets[:, None]).float().T @ truth / truth.sum(0)
    means = recalls.nanmean(1, keepdim=True)
    return recalls.where(truth.any(0), means) / means.sum().clamp(min=1e-8)


class WeightedVote(Rule):
    """Each member votes for one emotion, with its confidence in that emotion.

    The scores are shares of the vote, not calibrated probabilities.
    """

    confidences: Tensor  # [members, labels]

    def connect(self, members: Sequence[Recognizer]) -> None:
        self.register_buffer("confidences", torch.ones(len(members), len(members[0].labels)))

    def fit(self, posteriors: Tensor, targets: Tensor) -> None:
        self.confidences = class_confidences(posteriors.argmax(-1), targets, posteriors.shape[-1])

    def forward(self, posteriors: Tensor) -> Tensor:
        votes = one_hot(posteriors.argmax(-1), posteriors.shape[-1]) * self.confidences
        tally = votes.sum(-2) + TIE_BREAK * posteriors.mean(-2)
        return tally / tally.sum(-1, keepdim=True)
