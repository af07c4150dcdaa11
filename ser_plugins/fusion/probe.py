"""A linear probe from the levels' statistics to the emotions and ratings, in closed form."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.calibration import fit_scale
from ser_plugins.fusion.rating_fit import RatingFit
from ser_plugins.fusion.ridge import GROUPS, Ridge, Rows, apply_coefficients, shards
from ser_plugins.fusion.speaker_offsets import clips_for_half_trust, solve_centred
from ser_plugins.plugins import Plugin


class RidgeProbe(Plugin, nn.Module):
    """Ridge regression on standardised statistics, scaled into logits.

    Ridge fits its own training clips almost perfectly, which would leave the fusion no errors to
    learn from. So a training clip is scored by a fit that left its speaker out.

    Args:
        penalty: The ridge penalty, per feature. Of several, the one that gives left-out
            training speakers the lowest log loss is used. With several corpora, whole corpora
            are left out instead, for the penalty and for the logits' scale.
        deviation_floor: So many median deviations are added to each statistic's own, since one that
            hardly varies in training can swing widely in a new corpus. Within one corpus that
            costs a little, so by default it is 0 with one corpus, and 4 with several.
        bias: Added to these labels' ridge scores, of about 0 to 1, before they are calibrated.
    """

    weight: Tensor  # [features + 1, classes and then ratings]; the last row is the bias
    held_out: Tensor  # the same, once for each speaker group that is left out
    centred: Tensor  # the classes' alone, for statistics less their speaker's offset
    half_trust: Tensor  # k in the weight n / (n + k) of n enrolment clips; infinite if unknown

    def __init__(
        self,
        penalty: float | Sequence[float] = 0.3,
        deviation_floor: float | None = None,
        bias: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__()
        self.bias = dict(bias or {})
        if (deviation_floor or 0) < 0:
            raise SettingsError(f"the probe's deviation_floor cannot be {deviation_floor}")
        self.deviation_floor = deviation_floor
        self.penalties = list(penalty) if isinstance(penalty, Sequence) else [penalty]
        if not self.penalties or min(self.penalties) <= 0:
            raise SettingsError(f"the probe's penalty must be above zero, not {penalty}")

    def connect(
        self, features: int, classes: int, labels: Sequence[str] = (), ratings: int = 0
    ) -> None:
        if unknown := sorted(self.bias.keys() - {*labels}):
            raise SettingsError(f"the probe's bias names {unknown[0]!r}, which is not a label")
        self.label_bias = [float(self.bias.get(label, 0)) for label in labels] or [0.0]
        self.register_buffer("weight", torch.zeros(features + 1, classes + ratings))
        self.register_buffer("held_out", torch.empty(0), persistent=False)
        self.register_buffer("centred", torch.zeros(features + 1, classes))
        self.register_buffer("half_trust", torch.tensor(torch.inf))

    def forward(self, statistics: Tensor, speakers: Tensor | None = None) -> Tensor:
        fit = self.weight if speakers is None else self.held_out[speakers % GROUPS]
        return apply_coefficients(fit, statistics)

    def enrolment_logits(self, statistics: Tensor) -> Tensor:
        """The speaker-centred fit's logits, from which the enrolment clips' mean is subtracted."""
        return apply_coefficients(self.centred, statistics)

    def enrolment_weight(self, probabilities: Tensor) -> Tensor:
        """The weight, from 0 to 1, of the offset from enrolment clips with these probabilities.

        It grows with their number. The mean of clips that share an emotion is largely that
        emotion, so it falls as their predictions correlate, to 0 at a correlation of a half.
        """
        clips, classes = probabilities.shape
        deviations = probabilities - 1 / classes
        own = deviations.square().sum()
        correlation = (deviations.sum(0).square().sum() - own + 1e-9) / ((clips - 1) * own + 1e-9)
        return clips / (clips + self.half_trust) * (1 - 2 * correlation).clamp(0, 1)

    def fit(self, batches: Iterable[Rows], size: int) -> None:
        """Solve on `size` shuffled rows, and calibrate the logits on held-out ones."""
        classes, ratings = self.centred.shape[1], RatingFit()
        fits = self.weight.new_zeros(1 + GROUPS, *self.weight.shape)
        plain, centred = fits[..., :classes], torch.zeros_like(self.centred)
        by_speaker, by_corpus, enrolled, columns, penalty = [], [], [], [], None
        for rows in shards(batches, size):
            ridge = Ridge(rows, classes, self.deviation_floor)
            # A shard takes its share of the penalty, so that the mean is close to one big fit.
            share = len(rows.emotions) / size
            if classes < fits.shape[-1]:
                ratings.add(ridge.for_ratings(), [each * share for each in self.penalties])
                fits[..., classes:] = ratings.coefficients
            if ridge.mask.any():
                ridge.prior += ridge.prior.new_tensor(self.label_bias)
                penalty = penalty or _best_penalty(ridge, self.penalties)
                duals = ridge.solve(penalty * share, rows.speakers)
                plain += share * ridge.coefficients(duals)
                by_speaker.append(_held_out_speakers(ridge, duals))
                if held_out := _held_out_corpora(ridge, penalty * share):
                    by_corpus.append(held_out)
                duals = solve_centred(ridge, penalty * share)
                centred += share * ridge.coefficients(duals[:1])[0]
                enrolled.append(_held_out_speakers(ridge, duals))
                columns.append(torch.stack([rows.emotions, rows.speakers])[:, ridge.mask.any(1)])
            del rows, ridge  # before the next shard is read

        if enrolled:
            # Take the more cautious scale: corpora that share speakers give too confident a one.
            plain *= min(HeldOut.join(parts).scale() for parts in (by_speaker, by_corpus) if parts)
            tested = HeldOut.join(enrolled)
            self.centred = centred * tested.scale()
            self.half_trust.fill_(clips_for_half_trust(tested.scores, *torch.cat(columns, dim=1)))
        self.weight, self.held_out = fits[0].clone(), fits[1:]


class HeldOut(NamedTuple):
    """Rows' scores from fits that left them out."""

    scores: Tensor
    emotions: Tensor  # each row's class, or its share of each class
    weights: Tensor

    @classmethod
    def of(cls, ridge: Ridge, scores: Tensor, kept: Tensor) -> "HeldOut":
        rows = ridge.rows
        emotions = rows.emotions if rows.targets is None else rows.targets[:, : scores.shape[1]]
        return cls(scores[kept], emotions[kept], rows.weights[kept])

    @classmethod
    def join(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def scale(self) -> float:
        """The factor that turns the scores into calibrated logits."""
        return fit_scale(*(column.cpu().numpy() for column in self))

    def log_loss(self) -> float:
        losses = cross_entropy(self.scores * self.scale(), self.emotions, reduction="none")
        return float(self.weights @ losses)


def _held_out_speakers(ridge: Ridge, duals: Tensor) -> HeldOut:
    return HeldOut.of(ridge, ridge.held_out_scores(duals, ridge.rows.speakers), ridge.mask.any(1))


def _held_out_corpora(ridge: Ridge, penalty: float) -> HeldOut | None:
    """The rows whose label another corpus has too, or None if those have under two labels."""
    rows = ridge.rows
    labels = torch.stack([rows.emotions, rows.corpora]).unique(dim=1)[0]
    labels, corpora = labels[labels >= 0].unique(return_counts=True)
    if len(shared := labels[corpora > 1]) < 2:
        return None
    scores = ridge.held_out_scores(ridge.solve(penalty, rows.corpora), rows.corpora)
    return HeldOut.of(ridge, scores, torch.isin(rows.emotions, shared))


def _best_penalty(ridge: Ridge, penalties: list[float]) -> float:
    def log_loss(penalty: float) -> float:
        held_out = _held_out_corpora(ridge, penalty) or _held_out_speakers(
            ridge, ridge.solve(penalty, ridge.rows.speakers)
        )
        return held_out.log_loss()

    return min(penalties, key=log_loss) if len(penalties) > 1 else penalties[0]
