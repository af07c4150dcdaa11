"""The plugin interface for combining the members' opinions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from ser_plugins.model import Recognizer
from ser_plugins.plugins import Plugin


class Rule(Plugin, nn.Module, ABC):
    """Turns opinions, the members' probabilities as [..., members, labels], into a decision."""

    def objection(self, members: Sequence[Recognizer]) -> str | None:
        """Why this rule cannot combine these members, if it cannot."""
        return None

    @abstractmethod
    def connect(self, members: Sequence[Recognizer]) -> None:
        """Register a buffer for everything that `fit` finds, so that it is saved."""

    @abstractmethod
    def fit(self, opinions: Tensor, targets: Tensor) -> None:
        """Learn from [clips, members, labels], on speakers that the members had not heard."""

    @abstractmethod
    def forward(self, opinions: Tensor) -> Tensor:
        """[..., members, labels] to probabilities, [..., labels]."""
