"""The auxiliary gender task (eq. 8 and 9)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ser_plugins.errors import SettingsError
from ser_plugins.model import GENDERS, UNKNOWN

ALPHA_MODES = ("fixed", "uncertainty")


class GenderHead(nn.Module):
    """A linear gender classifier, and α, the weight of its loss.

    In `uncertainty` mode α is learned as a task precision (Kendall et al., 2018): the loss
    gains -½ log α, without which α would only run to zero.
    """

    def __init__(self, width: int, alpha: float, alpha_mode: str) -> None:
        super().__init__()
        if alpha_mode not in ALPHA_MODES:
            raise SettingsError(f"alpha_mode is {alpha_mode!r}, not {' or '.join(ALPHA_MODES)}")
        if alpha < 0 or (alpha == 0 and alpha_mode == "uncertainty"):
            raise SettingsError(f"alpha cannot be {alpha} with alpha_mode {alpha_mode}")
        self.linear = nn.Linear(width, len(GENDERS))
        self.alpha = alpha
        learned = alpha_mode == "uncertainty"
        self.log_alpha = nn.Parameter(torch.tensor(math.log(alpha))) if learned else None

    def forward(self, embedding: Tensor) -> Tensor:
        return self.linear(embedding)

    def loss(self, logits: Tensor, genders: Tensor) -> Tensor:
        """α times the cross-entropy of the segments whose gender is known."""
        known = (genders != UNKNOWN).sum()
        total = cross_entropy(logits, genders, ignore_index=UNKNOWN, reduction="sum")
        loss = total / known.clamp(min=1)
        if self.log_alpha is None:
            return self.alpha * loss
        return self.log_alpha.exp() * loss - (known > 0) * self.log_alpha / 2
