"""A model's answers on labelled or rated clips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError
from ser_plugins.evaluation.flattening import UNFAMILIAR
from ser_plugins.plugins import build, describe

Grouping = Literal["speaker", "gender", "corpus"]


class ScoredTask(Protocol):
    """What scoring needs of a `tasks.Task`, which imports torch."""

    def target(self, clip: Clip) -> Any: ...

    def score(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]: ...


class TaskPredictions(NamedTuple):
    """An auxiliary task's predictions and targets, for the clips that have a target."""

    task: ScoredTask
    predictions: list[list[float]]
    targets: list[Any]

    @classmethod
    def of(cls, task: ScoredTask, clips: Sequence[Clip], predictions: list[list[float]]) -> Self:
        pairs = zip(predictions, map(task.target, clips), strict=True)
        known = [(row, np.array(target).tolist()) for row, target in pairs if target is not None]
        return cls(task, [row for row, _ in known], [target for _, target in known])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        predictions = [row for part in parts for row in part.predictions]
        return cls(parts[0].task, predictions, [each for part in parts for each in part.targets])

    def score(self) -> dict[str, float]:
        if not self.targets:
            return {}
        return self.task.score(np.array(self.predictions), np.array(self.targets))


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    clips: list[Clip]
    probabilities: np.ndarray  # [clips, labels]
    auxiliary: dict[str, TaskPredictions] = field(default_factory=dict)  # by task
    distances: np.ndarray | None = None  # [clips, 1], from the training data, if the model tells
    # Each part's answers alone, [clips, labels and then ratings].
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    ratings: dict[str, np.ndarray] = field(default_factory=dict)  # by name, each [clips]

    @property
    def likelihoods(self) -> np.ndarray:
        """The probability of each clip's own label, kept above 0 for the log loss."""
        return self.probabilities[np.arange(len(self.clips)), self.targets].clip(min=1e-7)

    @cached_property
    def labelled(self) -> Self:
        """The clips that classes are scored on: not those with tied votes, or only ratings."""
        return self.select(np.array([clip.label in self.labels for clip in self.clips]))

    @cached_property
    def rated_names(self) -> list[str]:
        """The predicted ratings that some clip has."""
        return [name for name in self.ratings if any(name in c.ratings for c in self.clips)]

    def rated(self, name: str) -> np.ndarray:
        """Each clip's own rating, or NaN."""
        return np.array([clip.ratings.get(name, np.nan) for clip in self.clips], float)

    def select(self, rows: np.ndarray) -> Self:
        """These clips' probabilities and ratings, by a mask or by their numbers."""
        clips = [self.clips[row] for row in np.arange(len(self.clips))[rows]]
        ratings = {name: values[rows] for name, values in self.ratings.items()}
        return type(self)(self.labels, clips, self.probabilities[rows], ratings=ratings)

    def part(self, name: str) -> Self:
        probabilities, rest = np.split(self.parts[name], [len(self.labels)], axis=1)
        ratings = dict(zip(self.ratings, rest.T, strict=True))
        return type(self)(self.labels, self.clips, probabilities, ratings=ratings)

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

    @cached_property
    def unfamiliar(self) -> np.ndarray | None:
        return None if self.distances is None else self.distances[:, 0] > UNFAMILIAR

    def names(self, field: Grouping) -> list[str]:
        """The speakers, genders or corpora that the clips have."""
        return sorted({getattr(clip, field) for clip in self.clips} - {None, ""})

    def numbered(self, field: Grouping) -> np.ndarray:
        """Each clip's place among those `names`, or -1."""
        numbers = {name: number for number, name in enumerate(self.names(field))}
        return np.array([numbers.get(getattr(clip, field), -1) for clip in self.clips])

    @classmethod
    def join(cls, folds: Sequence[Self]) -> Self:
        """A task, a part or the distances are kept only if every fold has them."""
        distances = [fold.distances for fold in folds if fold.distances is not None]
        return cls(
            folds[0].labels,
            [clip for fold in folds for clip in fold.clips],
            np.concatenate([fold.probabilities for fold in folds]),
            _join_shared([fold.auxiliary for fold in folds], TaskPredictions.join),
            np.concatenate(distances) if len(distances) == len(folds) else None,
            _join_shared([fold.parts for fold in folds], np.concatenate),
            _join_shared([fold.ratings for fold in folds], np.concatenate),
        )

    def to_data(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "digests": [clip.digest for clip in self.clips],
            "probabilities": self.probabilities.tolist(),
            "auxiliary": {name: describe(task._asdict()) for name, task in self.auxiliary.items()},
            "distances": None if self.distances is None else self.distances.tolist(),
            "parts": {name: part.tolist() for name, part in self.parts.items()},
            "ratings": {name: values.tolist() for name, values in self.ratings.items()},
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], clips: Sequence[Clip]) -> Self:
        if data["digests"] != [clip.digest for clip in clips]:
            raise DataError("the stored predictions were made on other clips")
        auxiliary = {name: TaskPredictions(**build(t)) for name, t in data["auxiliary"].items()}
        probabilities = np.array(data["probabilities"])
        distances = np.array(data["distances"]) if data["distances"] else None
        ratings = {name: np.reshape(r, len(clips)) for name, r in data["ratings"].items()}
        shape = len(clips), len(data["labels"]) + len(ratings)
        parts = {name: np.reshape(part, shape) for name, part in data["parts"].items()}
        return cls(data["labels"], list(clips), probabilities, auxiliary, distances, parts, ratings)


def _join_shared[T](folds: Sequence[dict[str, T]], join: Callable[[list[T]], T]) -> dict[str, T]:
    shared = (name for name in folds[0] if all(name in fold for fold in folds))
    return {name: join([fold[name] for fold in folds]) for name in shared}
