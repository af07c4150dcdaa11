"""A model's answers on labelled clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    clips: list[Clip]
    probabilities: np.ndarray  # [clips, labels]
    genders: list[str] | None = None  # as predicted, by a model with a gender head

    @property
    def targets(self) -> np.ndarray:
        return np.array([self.labels.index(clip.label) for clip in self.clips])

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].labels,
            [clip for part in parts for clip in part.clips],
            np.concatenate([part.probabilities for part in parts]),
            [gender for part in parts for gender in part.genders or []] or None,
        )

    def to_data(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "digests": [clip.digest for clip in self.clips],
            "probabilities": self.probabilities.tolist(),
            "genders": self.genders,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], clips: Sequence[Clip]) -> Self:
        if data["digests"] != [clip.digest for clip in clips]:
            raise DataError("the stored predictions were made on other clips")
        return cls(data["labels"], list(clips), np.array(data["probabilities"]), data["genders"])
