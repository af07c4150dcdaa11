"""Flatter probabilities for speech that is shorter than what a model was calibrated on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_KEY = "enough_seconds"  # In a model's `about`.
_ENOUGH = 1.0  # Seconds of speech, unless the model was trained on less.
_POWER = 2  # Of the share of that. It fits the temperature that pieces of RAVDESS clips need.


def describe_lengths(training_seconds: ArrayLike) -> dict[str, float]:
    """The entry of `about` for clips with these seconds of speech. Single words lower it."""
    seconds = np.asarray(training_seconds)
    shortest_tenth = np.quantile(seconds[seconds > 0], 0.1) if seconds.any() else _ENOUGH
    return {_KEY: round(min(float(shortest_tenth), _ENOUGH), 3)}


def flatten(probabilities: np.ndarray, seconds: ArrayLike, about: Mapping[str, Any]) -> np.ndarray:
    """Raise the temperature of [..., labels] as `seconds` of speech fall short of enough."""
    share = np.asarray(seconds)[..., None] / about.get(_KEY, _ENOUGH)
    is_short = (share > 0) & (share < 1)
    flatter = probabilities ** np.where(is_short, share**_POWER, 1)
    return np.where(is_short, flatter / flatter.sum(-1, keepdims=True), probabilities)
