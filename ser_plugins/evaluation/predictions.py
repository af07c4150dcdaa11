"""A model's answers on labelled clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError

Grouping = Literal["speaker", "gender", "corpus"]


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    clips: list[Clip]
    probabilities: np.ndarray  # [clips, labels]
    genders: list[str] | None = None  # as predicted, by a model with a gender head

    @cached_property
    def targets(self) -> np.ndarray:
        return np.array([self.labels.index(clip.label) for clip in self.clips])

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    @cached_property
    def confidences(self) -> np.ndarray:
        return self.probabilities.max(1)

    @cached_property
    def correct(self) -> np.ndarray:
        return self.targets == self.predicted

    def names(self, field: Grouping) -> list[str]:
        """The speakers, genders or corpora that the clips have."""
        return sorted({getattr(clip, field) for clip in self.clips} - {None, ""})

    def numbered(self, field: Grouping) -> np.ndarray:
        """Each clip's place among those `names`, or -1."""
        numbers = {name: number for number, name in enumerate(self.names(field))}
        return np.array([numbers.get(getattr(clip, field), -1) for clip in self.clips])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].labels,
            [clip for part in parts for clip in part.clips],
            np.concatenate([part.probabilities for part in parts]),
            [gender for part in parts for gender in part.genders or []]
            if all(part.genders for part in parts)
            else None,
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
