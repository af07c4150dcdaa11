"""Flatter probabilities for speech that a model was not calibrated on: short, or unfamiliar."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

UNFAMILIAR = 1.0  # A greater distance from the training data is unfamiliar.
UNFAMILIAR_NOTE = (
    "Unfamiliar speech is unlike the model's training data, so trust its label less. "
    "`ser adapt` fits the model to recordings like it."
)
_MIX_FROM, _MIX_TO = 0.9, 1.2  # Distances over which the uniform share grows to its most.
_MOST_UNIFORM = 0.4

_ENOUGH_KEY = "enough_seconds"  # In a model's `about`.
_ENOUGH = 1.0  # Seconds of speech, unless the model was trained on less.
_POWER = 2  # The temperature is (enough / seconds) ** _POWER, fitted on crops of RAVDESS clips.


def describe_lengths(training_seconds: ArrayLike) -> dict[str, float]:
    """The entry of `about` for clips with these seconds of speech. Single words lower it."""
    seconds = np.asarray(training_seconds)
    shortest_tenth = np.quantile(seconds[seconds > 0], 0.1) if seconds.any() else _ENOUGH
    return {_ENOUGH_KEY: round(min(float(shortest_tenth), _ENOUGH), 3)}


def flatten(
    probabilities: np.ndarray,
    seconds: ArrayLike,
    distance: np.ndarray | None,
    about: Mapping[str, Any],
) -> np.ndarray:
    """[..., labels], flattened as `seconds` of speech fall short and as `distance` grows."""
    share = np.asarray(seconds)[..., None] / about.get(_ENOUGH_KEY, _ENOUGH)
    is_short = (share > 0) & (share < 1)
    flatter = probabilities ** np.where(is_short, share**_POWER, 1)
    flatter = np.where(is_short, flatter / flatter.sum(-1, keepdims=True), probabilities)
    return flatter if distance is None else flatten_unfamiliar(flatter, distance)


def flatten_unfamiliar[Array: Any](probabilities: Array, distance: Array) -> Array:
    """Mix in uniform probabilities, by `distance`, [..., 1].

    A temperature would not do: far from the training data, the logits have no bound.
    The arrays are NumPy's, or PyTorch's while a model is exported.
    """
    uniform = _MOST_UNIFORM * ((distance - _MIX_FROM) / (_MIX_TO - _MIX_FROM)).clip(0, 1)
    return (1 - uniform) * probabilities + uniform / probabilities.shape[-1]
