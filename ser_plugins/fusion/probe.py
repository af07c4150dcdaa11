"""The direct path from the levels' statistics to the emotions, solved in closed form."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from ser_plugins.evaluation.calibration import fit_scale
from ser_plugins.plugins import Plugin

SHARD_ROWS = 6000  # solved at once; more are solved in shards and averaged, in the same memory
SPEAKER_GROUPS = 24  # left out in turn; further speakers share the groups


class ProbeRows(NamedTuple):
    statistics: Tensor
    emotions: Tensor
    speakers: Tensor
    weights: Tensor


class RidgeProbe(Plugin, nn.Module):
    """Ridge regression on standardised statistics, scaled into logits.

    Ridge fits its own training clips almost perfectly, which would leave the fusion no errors to
    learn from. So a training clip is scored by a fit that left its speaker out.

    Args:
        penalty: The ridge penalty, per feature.
    """

    weight: Tensor  # [features + 1, classes]; the last row is the bias
    held_out: Tensor  # the same, once for each speaker group that is left out

    def __init__(self, penalty: float = 0.3) -> None:
        super().__init__()
        self.penalty = penalty

    def connect(self, features: int, classes: int) -> None:
        self.register_buffer("weight", torch.zeros(features + 1, classes))
        self.register_buffer("held_out", torch.empty(0), persistent=False)

    def forward(self, statistics: Tensor, speakers: Tensor | None = None) -> Tensor:
        weight = self.weight if speakers is None else self.held_out[speakers % SPEAKER_GROUPS]
        with torch.autocast(statistics.device.type, enabled=False):
            return _apply(weight, statistics.float())

    def fit(self, batches: Iterable[ProbeRows], size: int) -> None:
        """Solve on `size` shuffled rows, and scale the result by its held-out scores."""
        fits = self.weight.new_zeros(1 + SPEAKER_GROUPS, *self.weight.shape)
        tested = []
        for rows in _shards(batches, size):
            share = len(rows.emotions) / size
            # A shard takes its share of the penalty, so that the mean is close to one big fit.
            solved, scores = _solve(rows, self.weight.shape[1], self.penalty * share)
            fits += solved * share
            tested.append((scores, rows.emotions, rows.weights))
        fits *= fit_scale(*(torch.cat(part).cpu().numpy() for part in zip(*tested, strict=True)))
        self.weight, self.held_out = fits[0].clone(), fits[1:]


def _apply(weight: Tensor, statistics: Tensor) -> Tensor:
    return (statistics[:, None] @ weight[..., :-1, :])[:, 0] + weight[..., -1, :]


def _shards(batches: Iterable[ProbeRows], size: int) -> Iterator[ProbeRows]:
    shard_size = size / math.ceil(size / SHARD_ROWS)
    pending, seen, shards = [], 0, 0
    for batch in batches:
        pending.append(batch)
        seen += len(batch.emotions)
        if seen == size or seen >= (shards + 1) * shard_size:
            shard = ProbeRows(*map(torch.cat, zip(*pending, strict=True)))
            pending, shards = [], shards + 1
            yield shard


def _solve(rows: ProbeRows, classes: int, penalty: float) -> tuple[Tensor, Tensor]:
    """The full fit followed by each group's held-out fit, and every row's held-out scores."""
    shares = rows.weights / rows.weights.sum()
    centre, spread = shares @ rows.statistics, rows.statistics.std(0, correction=0) + 1e-4
    features = rows.statistics.sub_(centre).div_(spread)  # in place: the largest tensor in a run
    targets = one_hot(rows.emotions, classes).float()
    prior = shares @ targets

    gram = features @ features.T
    gram.diagonal().add_(penalty * features.shape[1] / rows.weights)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram), out=gram)
    dual = inverse @ (targets - prior)

    # Leaving rows out changes the solution by a block of the inverse: nothing is solved again.
    duals, scores = [dual], targets.clone()
    for group in range(SPEAKER_GROUPS):
        out = rows.speakers % SPEAKER_GROUPS == group
        residuals = torch.linalg.solve(inverse[out][:, out], dual[out])
        duals.append(dual - inverse[:, out] @ residuals)
        scores[out] -= residuals

    weights = (features.T @ torch.cat(duals, dim=1)) / spread[:, None]
    weights = weights.unflatten(1, (-1, classes)).transpose(0, 1)
    return torch.cat([weights, (prior - centre @ weights)[:, None]], dim=1), scores
