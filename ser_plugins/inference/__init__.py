"""Using a saved model. Start at `loading.open_model`, and then read `predictor.Predictor`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any

import numpy as np

from ser_plugins.corpora.vocabulary import UNSURE
from ser_plugins.errors import AudioError


@dataclass(frozen=True)
class Prediction:
    """The likeliest emotion and each one's probability. Without speech: None, and no scores.

    `ratings` are on the scale of the training data. A model of ratings alone has no label and no
    scores either, so ask `has_speech`.

    An ensemble also gives the prediction of each of its `members`. Where the audio is damaged,
    `warning` says what is missing. `unfamiliar` speech is unlike the model's training data, and
    its probabilities are flatter. Its `distance` from that data is above 1; a model that cannot
    measure one gives None. `path` is the file's, as it was given. The `embedding` is there only
    when it is asked for.
    """

    label: str | None
    scores: dict[str, float]
    members: dict[str, "Prediction"] = field(default_factory=dict)
    warning: str | None = None
    unfamiliar: bool = False
    distance: float | None = None
    path: str | None = field(default=None, compare=False)
    embedding: np.ndarray | None = field(default=None, compare=False, repr=False)
    ratings: dict[str, float] = field(default_factory=dict, kw_only=True)

    @property
    def has_speech(self) -> bool:
        return bool(self.scores or self.ratings)

    @classmethod
    def of(cls, scores: dict[str, float], threshold: float = 0.0) -> "Prediction":
        """The likeliest label, or "unsure" if its probability is below `threshold`."""
        if not scores:
            return cls(None, {})
        label = max(scores, key=scores.__getitem__)
        return cls(label if scores[label] >= threshold else UNSURE, scores)


class BadRecording(AudioError):
    """What stands in the place of a result, when one of many recordings cannot be labelled."""

    def __init__(self, message: str, path: str | None = None) -> None:
        super().__init__(message)
        self.path = path


@dataclass(frozen=True)
class Excerpt:
    """A file from `start` to `end` seconds, or one `channel` of it, for `predict_many`."""

    path: str | PathLike[str]
    start: float | None = None
    end: float | None = None
    channel: int | None = None


def describe_ratings(ratings: Mapping[str, float]) -> str:
    """
    >>> describe_ratings({"arousal": 3.456, "valence": 2})
    'arousal 3.46, valence 2.00'
    """
    return ", ".join(f"{name} {value:.2f}" for name, value in ratings.items())


def path_of(audio: Any) -> str | None:
    """None for an array, bytes or an open file."""
    if isinstance(audio, Mapping):
        audio = audio.get("path")
    source = audio.path if isinstance(audio, Excerpt) else audio
    return fspath(source) if isinstance(source, str | PathLike) else None
