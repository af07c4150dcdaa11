"""Tasks whose target is one of several classes: the emotion and the gender."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError
from ser_plugins.evaluation.calibration import fit_scale
from ser_plugins.evaluation.metrics import balanced_weights, unweighted_accuracy
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.tasks.base import Task


class Classification(Task):
    """Trained on cross-entropy, and scored by UA. A subclass supplies `class_of`."""

    def __init__(
        self, name: str, classes: Sequence[str], alpha: float = 1.0, alpha_mode: str = "fixed"
    ) -> None:
        super().__init__(name, len(classes), alpha, alpha_mode)
        self.classes = list(classes)

    @abstractmethod
    def class_of(self, clip: Clip) -> str | None:
        """One of `classes`, or None if the clip's is unknown."""

    def target(self, clip: Clip) -> Any:
        if (name := self.class_of(clip)) is None:
            return None
        if name not in self.classes:
            raise DataError(f"{clip.path}: the task {self.name} has no class {name!r}")
        return self.classes.index(name)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(outputs, targets)

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def score(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        return {"ua": unweighted_accuracy(targets, predictions.argmax(1))}


class Emotion(Classification):
    """Every network's main task, whose classes are the data's labels.

    Its figures are those of `evaluation.metrics.score`, which ensembles and exports share.
    """

    def __init__(self) -> None:
        super().__init__("emotion", classes=())

    def connect(self, labels: Sequence[str]) -> None:
        self.classes, self.width = list(labels), len(labels)

    def class_of(self, clip: Clip) -> str | None:
        return clip.label or None

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | float = 1.0) -> Tensor:
        """`weights` has each segment's class weight."""
        return (cross_entropy(outputs, targets, reduction="none") * weights).mean()

    def fit_temperature(self, valid: Predictions, balance_classes: bool) -> float:
        """The temperature that gives the validation clips their lowest log loss."""
        if not (valid := valid.labelled).clips:
            return 1.0
        weights = balanced_weights(valid.targets) if balance_classes else np.ones(len(valid.clips))
        log_probabilities = np.log(valid.probabilities.clip(min=np.finfo(np.float32).tiny))
        return 1 / fit_scale(log_probabilities, valid.targets, weights)

    def apply_temperature(self, probabilities: Tensor, temperature: Tensor) -> Tensor:
        return (probabilities.log() / temperature).softmax(-1)


class Votes(Emotion):
    """The emotion as each label's share of the raters' votes, or a clip's label if it has none."""

    NAME = "emotion votes"

    def __init__(self) -> None:
        super().__init__()
        self.name = self.NAME

    def target(self, clip: Clip) -> list[float] | None:
        votes = clip.votes or {clip.label: 1}
        counts = [votes.get(label, 0) for label in self.classes]
        return [count / sum(counts) for count in counts] if any(counts) else None


class Gender(Classification):
    """The cross-fusion paper's auxiliary task (eq. 8 and 9)."""

    def __init__(self, alpha: float = 0.1, alpha_mode: str = "fixed") -> None:
        super().__init__("gender", ("female", "male"), alpha, alpha_mode)

    def class_of(self, clip: Clip) -> str | None:
        return clip.gender
