"""The probe's ratings: ridge regression, stretched to the ratings' own spread."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ser_plugins.fusion.ridge import GROUPS, Ridge


class RatingFit:
    """The mean of the shards' solutions. Each rating has the penalty that suits it best.

    Ridge shrinks its predictions, which costs concordance. So `coefficients` are scaled until the
    predictions for left-out speakers vary as much as their ratings do.
    """

    coefficients: Tensor  # [1 + GROUPS, features + 1, ratings], as `Ridge.coefficients` gives them

    def __init__(self) -> None:
        self.total = self.count = torch.tensor(0.0)

    def add(self, ridge: Ridge, penalties: Sequence[float]) -> None:
        """Solve one more shard, and scale the mean so far on its rows."""
        speakers = ridge.rows.speakers
        duals = torch.stack([ridge.solve(penalty, speakers) for penalty in penalties])
        fits = torch.stack([_fit_of(ridge.held_out_scores(d, speakers), ridge)[0] for d in duals])
        best = duals.take_along_dim(fits.argmax(0).view(1, 1, 1, -1), dim=0)[0]
        self.total = self.total + ridge.mask.sum(0) * ridge.coefficients(best)
        self.count = self.count + ridge.mask.sum(0)
        mean = self.total / self.count.clamp(min=1)

        weights, bias = mean[1:, :-1], mean[1:, -1]
        scores = torch.einsum("nd,gdc->ngc", ridge.features, weights * ridge.scale[:, None])
        scores = (scores + ridge.mean @ weights + bias)[range(len(scores)), speakers % GROUPS]
        correlation, gain = _fit_of(scores, ridge)
        gain = gain.where(correlation > 0, 1)  # there is no use in stretching noise
        self.coefficients = gain * mean
        self.coefficients[:, -1] += (1 - gain) * ridge.prior


def _fit_of(scores: Tensor, ridge: Ridge) -> tuple[Tensor, Tensor]:
    """For each rating, Pearson's r of the scores, and its deviation over theirs."""
    shares = ridge.mask / ridge.mask.sum(0).clamp(min=1)
    scores = scores - (shares * scores).sum(0)
    own, rated = ((shares * x.square()).sum(0).sqrt() + 1e-6 for x in (scores, ridge.targets))
    return (shares * scores * ridge.targets).sum(0) / (own * rated), rated / own
