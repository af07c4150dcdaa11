"""Adapting a probe with labels: ridge regression on what the model still gets wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ser_plugins.corpora import Clip, Fold
from ser_plugins.corpora.groups import group_clips
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.fusion import FusionNetwork
from ser_plugins.fusion.probe import HeldOut
from ser_plugins.fusion.ridge import DEVIATION_FLOOR, SHARD_ROWS, Ridge, Rows, apply_coefficients
from ser_plugins.tasks import Votes
from ser_plugins.training.adaptation.parent import Segments
from ser_plugins.training.run_folder import FoldResult
from ser_plugins.training.weighting import segment_weights


class Correction(NamedTuple):
    """The new logits are `gain` times the old ones, plus a linear map of the statistics."""

    gain: float
    coefficients: Tensor


def fit_correction(logits: Tensor, rows: Rows, penalty: float) -> Correction:
    """The old logits lose their offset and get the slope that fits best. Ridge takes the rest."""
    ridge = Ridge(rows, logits.shape[1], DEVIATION_FLOOR)
    weights = rows.weights / rows.weights.sum()
    centred = logits - logits.mean(1, keepdim=True)
    offset = weights @ centred
    centred = centred - offset
    slope = weights @ (centred * ridge.targets).sum(1) / (weights @ centred.square().sum(1) + 1e-9)
    slope = slope.clamp(min=0)
    ridge.targets = ridge.targets - slope * centred
    duals = ridge.solve(penalty, rows.speakers)
    scores = slope * centred + ridge.held_out_scores(duals, rows.speakers)
    scale = HeldOut.of(ridge, scores, ridge.mask.any(1)).scale()
    coefficients = ridge.coefficients(duals[:1])[0]
    coefficients[-1] -= slope * offset
    return Correction(float(scale * slope), scale * coefficients)


class ProbeCorrector:
    """Runs folds as `NetworkTrainer` does. The network has run once, and no fold runs it again."""

    def __init__(
        self, network: FusionNetwork, clips: Sequence[Clip], segments: Segments, penalty: float
    ) -> None:
        self.network, self.clips, self.segments, self.penalty = network, clips, segments, penalty
        self.places = {clip: place for place, clip in enumerate(clips)}
        self.groups = group_numbers(clips)

    @staticmethod
    def check(clips: Sequence[Clip], penalty: object) -> float:
        if len(clips) > SHARD_ROWS:
            raise DataError(
                f"{len(clips):,} clips are past the {SHARD_ROWS:,} that adapting takes, "
                "and enough for `ser train`"
            )
        if not isinstance(penalty, int | float) or penalty <= 0:
            raise SettingsError(f"--penalty must be above zero, not {penalty}")
        return penalty

    def run_fold(self, number: int, fold: Fold) -> FoldResult:
        valid = self._predict(fold.train, fold.valid)
        return FoldResult(0, [], valid, self._predict([*fold.train, *fold.valid], fold.test))

    def final_model(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> FusionNetwork:
        """The tested model after one split; after several, a fit to every clip."""
        train = self._of(self.clips if len(folds) > 1 else [*folds[0].train, *folds[0].valid])
        self.network.correct(*self._fit(train))
        self.network.familiarity = train.fit_familiarity(self.groups)
        return self.network

    def _of(self, clips: Sequence[Clip]) -> Segments:
        places = torch.tensor([self.places[clip] for clip in clips])
        return self.segments[torch.isin(self.segments.clips, places)]

    def _fit(self, train: Segments) -> Correction:
        task = Votes()  # a clip without raters' votes has one, for its label
        task.connect(self.network.labels)
        train = train[torch.tensor([bool(task.target(self.clips[n])) for n in train.clips])]
        clips = [self.clips[place] for place in train.clips]
        shares = torch.tensor([task.target(clip) for clip in clips])
        emotions = shares.argmax(1)
        weights = torch.tensor(segment_weights(clips))
        one_corpus = torch.zeros_like(emotions), torch.ones_like(train.logits, dtype=torch.bool)
        groups = train.groups_to_leave_out(self.groups)
        rows = Rows(train.statistics.clone(), emotions, groups, weights, *one_corpus, shares)
        return fit_correction(train.logits, rows, self.penalty)

    def _predict(self, training_clips: Sequence[Clip], clips: Sequence[Clip]) -> Predictions:
        train, test = self._of(training_clips), self._of(clips)
        gain, coefficients = self._fit(train)
        logits = gain * test.logits + apply_coefficients(coefficients, test.statistics)
        distances = test.distances(train.fit_familiarity(self.groups))
        order = np.argsort(np.argsort([self.places[clip] for clip in clips]))
        probabilities = test.mean_by_clip(logits.softmax(1)).double().numpy()[order]
        far = None if distances is None else distances.double().numpy()[order]
        return Predictions(self.network.labels, list(clips), probabilities, distances=far)


def group_numbers(clips: Sequence[Clip]) -> Tensor:
    """The number of each clip's speaker, or else of its recording."""
    numbers = {clip: group.rank for group in group_clips(list(clips)) for clip in group.clips}
    return torch.tensor([numbers[clip] for clip in clips])
