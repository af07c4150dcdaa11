"""Weighted ridge classification in closed form, with each speaker left out in turn."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

SHARD_ROWS = 6000  # solved at once; more are solved in shards and averaged, in the same memory
SPEAKER_GROUPS = 24  # left out in turn; further speakers share the groups


class Rows(NamedTuple):
    statistics: Tensor
    emotions: Tensor
    speakers: Tensor
    weights: Tensor


class Ridge:
    """One shard's problem. The statistics, a run's largest tensor, are standardised in place."""

    def __init__(self, rows: Rows, classes: int, penalty: float) -> None:
        self.rows = rows
        self.groups = rows.speakers % SPEAKER_GROUPS
        shares = rows.weights / rows.weights.sum()
        self.centre = shares @ rows.statistics
        self.spread = rows.statistics.std(0, correction=0) + 1e-4
        self.features = rows.statistics.sub_(self.centre).div_(self.spread)
        self.targets = one_hot(rows.emotions, classes).float()
        self.prior = shares @ self.targets
        self.penalty = penalty * self.features.shape[1]

    def solve(self) -> Tensor:
        """[1 + groups, features, classes]: the fit to all rows, then without each group."""
        gram = self.features @ self.features.T
        gram.diagonal().add_(self.penalty / self.rows.weights)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram), out=gram)
        duals = [dual := inverse @ (self.targets - self.prior)]
        # Leaving rows out changes the solution by a block of the inverse: nothing is solved again.
        for group in range(SPEAKER_GROUPS):
            out = self.groups == group
            residuals = torch.linalg.solve(inverse[out][:, out], dual[out])
            duals.append(dual - inverse[:, out] @ residuals)
        return torch.einsum("nd,gnc->gdc", self.features, torch.stack(duals))

    def held_out_scores(self, fits: Tensor) -> Tensor:
        """Each row's scores from the fit that left its speaker out."""
        scores = torch.einsum("nd,gdc->ngc", self.features, fits[1:])
        return scores[torch.arange(len(scores)), self.groups] + self.prior

    def for_raw_statistics(self, fits: Tensor) -> Tensor:
        """The same fits with the standardisation folded in, and the bias as a last row."""
        weights = fits / self.spread[:, None]
        return torch.cat([weights, (self.prior - self.centre @ weights)[:, None]], dim=1)


def apply_fit(fit: Tensor, statistics: Tensor) -> Tensor:
    """Score [batch, features] with one fit, or with one for each row. Always in full precision."""
    with torch.autocast(statistics.device.type, enabled=False):
        return (statistics.float()[:, None] @ fit[..., :-1, :])[:, 0] + fit[..., -1, :]


def shards(batches: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Join batches of `size` rows in all into the fewest shards of about one size."""
    shard_size = size / math.ceil(size / SHARD_ROWS)
    pending, seen, done = [], 0, 0
    for batch in batches:
        pending.append(batch)
        seen += len(batch.emotions)
        if seen == size or seen >= (done + 1) * shard_size:
            shard = Rows(*map(torch.cat, zip(*pending, strict=True)))
            pending, done = [], done + 1
            yield shard
            del shard
