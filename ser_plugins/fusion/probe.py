"""A linear probe from the levels' statistics to the emotions, solved in closed form."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.calibration import fit_scale
from ser_plugins.fusion.ridge import SPEAKER_GROUPS, Ridge, Rows, apply_coefficients, shards
from ser_plugins.fusion.speaker_offsets import clips_for_half_trust, solve_centred
from ser_plugins.plugins import Plugin


class RidgeProbe(Plugin, nn.Module):
    """Ridge regression on standardised statistics, scaled into logits.

    Ridge fits its own training clips almost perfectly, which would leave the fusion no errors to
    learn from. So a training clip is scored by a fit that left its speaker out.

    Args:
        penalty: The ridge penalty, per feature. Of several, the one that gives left-out
            training speakers the lowest log loss is used.
    """

    weight: Tensor  # [features + 1, classes]; the last row is the bias
    held_out: Tensor  # the same, once for each speaker group that is left out
    centred: Tensor  # the same, for statistics less their speaker's offset
    half_trust: Tensor  # the number of enrolment clips that gets a weight of ½; infinite if unknown

    def __init__(self, penalty: float | Sequence[float] = 0.3) -> None:
        super().__init__()
        self.penalties = list(penalty) if isinstance(penalty, Sequence) else [penalty]
        if not self.penalties or min(self.penalties) <= 0:
            raise SettingsError(f"the probe's penalty must be above zero, not {penalty}")

    def connect(self, features: int, classes: int) -> None:
        self.register_buffer("weight", torch.zeros(features + 1, classes))
        self.register_buffer("held_out", torch.empty(0), persistent=False)
        self.register_buffer("centred", torch.zeros(features + 1, classes))
        self.register_buffer("half_trust", torch.tensor(torch.inf))

    def forward(self, statistics: Tensor, speakers: Tensor | None = None) -> Tensor:
        fit = self.weight if speakers is None else self.held_out[speakers % SPEAKER_GROUPS]
        return apply_coefficients(fit, statistics)

    def enrolment_logits(self, statistics: Tensor) -> Tensor:
        """The speaker-centred fit's logits, from which the enrolment clips' mean is subtracted."""
        return apply_coefficients(self.centred, statistics)

    def trust(self, probabilities: Tensor) -> Tensor:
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
        """Solve on `size` shuffled rows, and calibrate the logits on held-out speakers."""
        plain = self.weight.new_zeros(1 + SPEAKER_GROUPS, *self.weight.shape)
        centred = torch.zeros_like(self.centred)
        tested, penalty = [], None
        for rows in shards(batches, size):
            ridge = Ridge(rows, self.weight.shape[1])
            penalty = penalty or _best_penalty(ridge, self.penalties)
            # A shard takes its share of the penalty, so that the mean is close to one big fit.
            share = len(rows.emotions) / size
            solved = ridge.solve(penalty * share), solve_centred(ridge, penalty * share)
            plain += share * ridge.coefficients(solved[0])
            centred += share * ridge.coefficients(solved[1][:1])[0]
            tested.append((*map(ridge.held_out_scores, solved), *rows[1:]))
            del rows, ridge  # before the next shard is read

        columns = map(torch.cat, zip(*tested, strict=True))
        scores, centred_scores, emotions, speakers, weights = columns
        plain *= _logit_scale(scores, emotions, weights)
        self.weight, self.held_out = plain[0].clone(), plain[1:]
        self.centred = centred * _logit_scale(centred_scores, emotions, weights)
        self.half_trust.fill_(clips_for_half_trust(centred_scores, emotions, speakers))


def _best_penalty(ridge: Ridge, penalties: list[float]) -> float:
    _, emotions, _, weights = ridge.rows

    def log_loss(penalty: float) -> float:
        scores = ridge.held_out_scores(ridge.solve(penalty))
        logits = scores * _logit_scale(scores, emotions, weights)
        return float(weights @ cross_entropy(logits, emotions, reduction="none"))

    return min(penalties, key=log_loss) if len(penalties) > 1 else penalties[0]


def _logit_scale(scores: Tensor, emotions: Tensor, weights: Tensor) -> float:
    return fit_scale(scores.cpu().numpy(), emotions.cpu().numpy(), weights.cpu().numpy())
