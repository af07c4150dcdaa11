"""The plugin interface for combining the members' posteriors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from ser_plugins.model import Recognizer
from ser_plugins.plugins import Plugin


class Rule(Plugin, nn.Module, ABC):
    """Combines the members' posteriors, [..., members, labels], into one for each label."""

    def objection(self, members: Sequence[Recognizer]) -> str | None:
        """Why this rule cannot combine these members, if it cannot."""
        return None

    @abstractmethod
    def connect(self, members: Sequence[Recognizer]) -> None:
        """Register a buffer for everything that `fit` finds, so that it is saved."""

    @abstractmethod
    def fit(self, posteriors: Tensor, targets: Tensor) -> None:
        """Learn from [clips, members, labels] of speakers that no member was trained on."""

    @abstractmethod
    def forward(self, posteriors: Tensor) -> Tensor:
        """[..., members, labels] to probabilities, [..., labels]."""
