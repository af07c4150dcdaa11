"""Weighted ridge regression in closed form, with leave-one-speaker-out scores.

scikit-learn's ridge has that shortcut only for single rows.
"""

import copy
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ser_plugins.levels.precision import full_precision

SHARD_ROWS = 6000  # solved at once; more are solved in shards and averaged, in the same memory
GROUPS = 24  # of speakers or corpora, left out in turn; further ones share the groups
GRAM_BLOCK = 384
DEVIATION_FLOOR = 4  # with several corpora; see `RidgeProbe`


class Rows(NamedTuple):
    statistics: Tensor
    emotions: Tensor  # -1 for a row with no label
    speakers: Tensor
    weights: Tensor
    corpora: Tensor
    label_mask: Tensor  # [rows, classes]: false for classes that a row's corpus lacks
    # [rows, classes and then ratings]: shares of votes, and NaN if missing. By default, `emotions`.
    targets: Tensor | None = None


class Ridge:
    """One shard's problem, in its dual form: a solution has a weight for each row.

    The statistics, a run's largest tensor, are standardised in place.
    """

    def __init__(self, rows: Rows, classes: int, deviation_floor: float | None = None) -> None:
        self.rows = rows
        shares = rows.weights / rows.weights.sum()
        self.mean = shares @ rows.statistics
        deviation = rows.statistics.std(0, correction=0) + 1e-4
        if deviation_floor is None:
            deviation_floor = DEVIATION_FLOOR if len(rows.corpora.unique()) > 1 else 0
        floor = deviation_floor * deviation.median()
        self.scale = (deviation + floor) * (deviation / (deviation + floor)).norm()
        self.features = rows.statistics.sub_(self.mean).div_(self.scale)
        # The 1 is an intercept. Without it, centring would leak held-out rows into each fit.
        self.gram = _gram(self.features).add_(1)
        given = one_hot(rows.emotions, classes).float() if rows.targets is None else rows.targets
        self._set_targets(given[:, :classes], rows.label_mask, rows.weights)

    def for_ratings(self) -> "Ridge":
        """The problem of the rows' ratings, with the same features and Gram matrix."""
        assert self.rows.targets is not None
        ratings, other = self.rows.targets[:, self.targets.shape[1] :], copy.copy(self)
        other._set_targets(ratings, ~ratings.isnan(), torch.ones_like(self.weights))
        return other

    def _set_targets(self, targets: Tensor, mask: Tensor, weights: Tensor) -> None:
        known, shares = ~targets.isnan(), weights / weights.sum()
        self.mask, self.weights = mask & known, weights
        self.prior = shares @ targets.nan_to_num()
        self.prior /= (1 - shares @ (~known).float()).clamp(min=1e-6)
        self.targets = (targets - self.prior).nan_to_num()

    def solve(self, penalty: float, groups: Tensor, gram: Tensor | None = None) -> Tensor:
        """[1 + GROUPS, rows, classes]: the solution for all rows, then without each group.

        Args:
            groups: Each row's speaker or corpus.
        """
        duals = self.targets.new_empty(1 + GROUPS, *self.targets.shape)
        # Classes that the same rows count against share a system. Other rows get next to no weight.
        for counted in self.mask.unique(dim=1).T:
            classes = (counted == self.mask.T).all(1)
            system = (self.gram if gram is None else gram).clone()
            system.diagonal().add_(penalty / self.weights.where(counted, 1e-6))
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(system), out=system)
            duals[0, :, classes] = dual = inverse @ self.targets[:, classes]
            # Leaving rows out changes it by a block of the inverse: nothing is solved again.
            for group in range(GROUPS):
                out = groups % GROUPS == group
                residuals = torch.linalg.solve(inverse[out][:, out], dual[out])
                duals[1 + group, :, classes] = dual - inverse[out].T @ residuals
        return duals

    def held_out_scores(self, duals: Tensor, groups: Tensor) -> Tensor:
        """Each row's scores from the solution that left its group out."""
        scores = torch.einsum("nm,gmc->ngc", self.gram, duals[1:])
        return scores[torch.arange(len(scores)), groups % GROUPS] + self.prior

    def coefficients(self, duals: Tensor) -> Tensor:
        """[solutions, features + 1, classes]: weights for raw statistics, and the bias last."""
        weights = torch.einsum("nd,gnc->gdc", self.features, duals) / self.scale[:, None]
        bias = self.prior + duals.sum(1) - self.mean @ weights
        return torch.cat([weights, bias[:, None]], dim=1)


def _gram(features: Tensor) -> Tensor:
    """`features @ features.T`, for about half the work, as it is symmetric."""
    gram = features.new_empty(len(features), len(features))
    for start in range(0, len(features), GRAM_BLOCK):
        end = start + GRAM_BLOCK
        block = features[start:end] @ features[:end].T
        gram[start:end, :end], gram[:end, start:end] = block, block.T
    return gram


def apply_coefficients(coefficients: Tensor, statistics: Tensor) -> Tensor:
    """Score [batch, features] with one set of coefficients, or one for each row, in fp32."""
    with full_precision(statistics):
        return (statistics.float()[:, None] @ coefficients[..., :-1, :])[:, 0] + coefficients[
            ..., -1, :
        ]


def shards(batches: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Join batches of `size` rows in all into the fewest shards of about one size.

    Each batch is copied into place: `torch.cat` would hold gigabytes of statistics twice.
    """
    shard_size = size / math.ceil(size / SHARD_ROWS)
    columns: list[Tensor] = []
    start = seen = done = 0
    for batch in batches:
        room = math.ceil(shard_size) + len(batch.emotions)
        parts = [part for part in batch if part is not None]
        columns = columns or [part.new_empty(room, *part.shape[1:]) for part in parts]
        seen += len(batch.emotions)
        for index, part in enumerate(parts):  # `resize_` moves nothing while there is room
            columns[index].resize_(seen - start, *part.shape[1:])[-len(part) :] = part
        if seen == size or seen >= (done + 1) * shard_size:
            yield Rows(*columns)
            columns, start, done = [], seen, done + 1
