"""A combination of the members' probabilities, with a fitted weight for each member."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import binom
from torch import Tensor

from ser_plugins.ensemble.rule import Rule
from ser_plugins.model import Recognizer


class SoftCombination(Rule):
    """The softmax of a weighted sum of the members' log probabilities.

    The weights are never negative, and minimise the class-balanced log loss. Their sum is free,
    so the fit also calibrates the result.

    Args:
        penalty: Pulls the weights towards equal shares of 1. It counts against the loss summed
            over the clips, so it matters less as they grow in number.
        significance: A member is left out if a sign test at this level finds it worse than the
            best one, since a few validation speakers are too few to fit it a safe weight.
    """

    weights: Tensor  # [members]

    def __init__(self, penalty: float = 2.0, significance: float = 0.001) -> None:
        super().__init__()
        self.penalty, self.significance = penalty, significance

    def connect(self, members: Sequence[Recognizer]) -> None:
        self.register_buffer("weights", torch.full([len(members)], 1 / len(members)))

    def fit(self, posteriors: Tensor, targets: Tensor) -> None:
        from ser_plugins.evaluation.metrics import balanced_weights  # labelling needs no sklearn

        kept = ~_significantly_worse(posteriors.argmax(-1) == targets[:, None], self.significance)
        log_posteriors, truth = (
            _log_posteriors(posteriors[:, kept]).double().numpy(),
            targets.numpy(),
        )
        sample_weight = balanced_weights(truth)
        equal = np.full(log_posteriors.shape[1], 1 / log_posteriors.shape[1])

        def cost(weights: np.ndarray) -> float:
            likelihoods = log_softmax(weights @ log_posteriors, axis=1)[
                np.arange(len(truth)), truth
            ]
            return self.penalty * np.square(weights - equal).sum() - sample_weight @ likelihoods

        self.weights = torch.zeros(len(kept))
        self.weights[kept] = torch.tensor(minimize(cost, equal, bounds=[(0, None)]).x).float()

    def forward(self, posteriors: Tensor) -> Tensor:
        return (self.weights[:, None] * _log_posteriors(posteriors)).sum(-2).softmax(-1)


def _significantly_worse(correct: Tensor, significance: float) -> Tensor:
    """Which members a sign test finds worse than the best, given [clips, members]."""
    best = correct[:, correct.sum(0).argmax(), None]
    wins, disagreements = (correct & ~best).sum(0), (correct != best).sum(0)
    return torch.tensor(binom.cdf(wins.numpy(), disagreements.numpy(), 0.5) < significance)


def _log_posteriors(posteriors: Tensor) -> Tensor:
    """The floor keeps one overconfident member from vetoing an emotion."""
    return posteriors.clamp(min=1e-4).log()
