"""The direct path from the levels' statistics to the emotions, solved in closed form."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ser_plugins.evaluation.calibration import fit_scale
from ser_plugins.fusion.ridge import SPEAKER_GROUPS, Ridge, Rows, apply_fit, shards
from ser_plugins.fusion.voices import centred_fits, clips_for_half_trust
from ser_plugins.plugins import Plugin


class RidgeProbe(Plugin, nn.Module):
    """Ridge regression on standardised statistics, scaled into logits.

    Ridge fits its own training clips almost perfectly, which would leave the fusion no errors to
    learn from. So a training clip is scored by a fit that left its speaker out.

    Args:
        penalty: The ridge penalty, per feature.
    """

    weight: Tensor  # [features + 1, classes]; the last row is the bias
    held_out: Tensor  # the same, once for each speaker group that is left out
    centred: Tensor  # the same, for statistics centred on their speaker's voice
    half_trust: Tensor  # the enrolment clips whose mean is trusted by half; infinite if unknown

    def __init__(self, penalty: float = 0.3) -> None:
        super().__init__()
        self.penalty = penalty

    def connect(self, features: int, classes: int) -> None:
        self.register_buffer("weight", torch.zeros(features + 1, classes))
        self.register_buffer("held_out", torch.empty(0), persistent=False)
        self.register_buffer("centred", torch.zeros(features + 1, classes))
        self.register_buffer("half_trust", torch.tensor(torch.inf))

    def forward(self, statistics: Tensor, speakers: Tensor | None = None) -> Tensor:
        fit = self.weight if speakers is None else self.held_out[speakers % SPEAKER_GROUPS]
        return apply_fit(fit, statistics)

    def voice_logits(self, statistics: Tensor) -> Tensor:
        """Logits that still hold the speaker's offset, for `remove_voice`."""
        return apply_fit(self.centred, statistics)

    def remove_voice(self, logits: Tensor, enrolment: Tensor) -> Tensor:
        """Centre on the enrolment clips' mean, as far as so few clips can be trusted.

        The probe is linear, so centring its logits is centring its features.
        """
        trust = len(enrolment) / (len(enrolment) + self.half_trust)
        return logits - trust * enrolment.mean(0)

    def fit(self, batches: Iterable[Rows], size: int) -> None:
        """Solve on `size` shuffled rows, and scale the results by their held-out scores."""
        plain = self.weight.new_zeros(1 + SPEAKER_GROUPS, *self.weight.shape)
        centred = torch.zeros_like(self.centred)
        tested = []
        for rows in shards(batches, size):
            # A shard takes its share of the penalty, so that the mean is close to one big fit.
            share = len(rows.emotions) / size
            ridge = Ridge(rows, self.weight.shape[1], self.penalty * share)
            solved = ridge.solve(), centred_fits(ridge)
            plain += share * ridge.for_raw_statistics(solved[0])
            centred += share * ridge.for_raw_statistics(solved[1])[0]
            tested.append((*map(ridge.held_out_scores, solved), *rows[1:]))
            del rows, ridge  # before the next shard is read

        columns = map(torch.cat, zip(*tested, strict=True))
        scores, voice_scores, emotions, speakers, weights = columns
        plain *= _scale(scores, emotions, weights)
        self.weight, self.held_out = plain[0].clone(), plain[1:]
        self.centred = centred * _scale(voice_scores, emotions, weights)
        self.half_trust.fill_(clips_for_half_trust(voice_scores, emotions, speakers))


def _scale(scores: Tensor, emotions: Tensor, weights: Tensor) -> float:
    return fit_scale(scores.cpu().numpy(), emotions.cpu().numpy(), weights.cpu().numpy())
