"""The base class of tasks, and a task's targets in a batch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ser_plugins.corpora import Clip
from ser_plugins.errors import SettingsError
from ser_plugins.plugins import Plugin

ALPHA_MODES = ("fixed", "uncertainty")


class Task(Plugin, ABC):
    """Something to predict. `loss` and `score` are given only the rows that have a target.

    A task holds no weights: those are in its head, which belongs to the network.

    Args:
        name: That of its head in the network, and the prefix of its figures in metrics.json.
        width: How many values its head gives.
        alpha: The weight of its loss, beside the emotion's, or the starting value of that.
        alpha_mode: `fixed`, or `uncertainty` to learn α.
    """

    def __init__(
        self, name: str, width: int, alpha: float = 1.0, alpha_mode: str = "fixed"
    ) -> None:
        if alpha_mode not in ALPHA_MODES:
            raise SettingsError(f"alpha_mode is {alpha_mode!r}, not {' or '.join(ALPHA_MODES)}")
        if alpha < 0 or (alpha == 0 and alpha_mode == "uncertainty"):
            raise SettingsError(f"alpha cannot be {alpha} with alpha_mode {alpha_mode}")
        self.name, self.width, self.alpha, self.alpha_mode = name, width, alpha, alpha_mode

    @abstractmethod
    def target(self, clip: Clip) -> Any:
        """A number, a list of numbers, or None if the clip has no target."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean loss of the head's outputs, [segments, width]."""

    @abstractmethod
    def score(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """Named figures for the predictions, [clips, width]."""

    def head(self, embedding_width: int) -> nn.Module:
        return nn.Linear(embedding_width, self.width)

    def predict(self, outputs: Tensor) -> Tensor:
        """Each segment's prediction, [segments, width]. A clip's is the mean over its segments."""
        return outputs


class Targets(NamedTuple):
    """The rows of a batch that have a task's target, and those targets.

    Row numbers are used because a mask would make every step wait for the GPU.
    """

    rows: Tensor
    values: Tensor

    @classmethod
    def of(cls, targets: Sequence[Any]) -> "Targets":
        known = {row: target for row, target in enumerate(targets) if target is not None}
        values = torch.tensor(np.array([*known.values()]))
        values = values.float() if values.is_floating_point() else values
        return cls(torch.tensor([*known], dtype=torch.long), values)

    def to(self, device: torch.device | str) -> "Targets":
        return Targets(self.rows.to(device), self.values.to(device))
