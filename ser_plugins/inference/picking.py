"""Choosing the stretches that are most worth labelling: uncertain, and unlike each other."""

import heapq
from collections.abc import Iterable

import numpy as np

from ser_plugins.errors import SettingsError
from ser_plugins.inference.timeline import Stretch

_CANDIDATES = 10  # That are held for each stretch to pick.
_ENOUGH_SECONDS = 2.0  # A shorter stretch is uncertain for lack of speech, and hard to label.


def pick(stretches: Iterable[Stretch], count: int) -> list[Stretch]:
    """`count` of the stretches, in their order. They need their embeddings.

    Of the most uncertain, each next pick has the largest product of its uncertainty and its
    cosine distance from the nearest pick so far.
    """
    pool = heapq.nlargest(_CANDIDATES * count, enumerate(stretches), lambda s: _uncertainty(s[1]))
    if any(stretch.embedding is None for _, stretch in pool):
        raise SettingsError("picking needs embeddings: timelines(..., embeddings=True)")
    if not all(stretch.scores for _, stretch in pool):
        raise SettingsError("picking needs classes, and this model predicts only ratings")
    if len(pool) > count:
        points = np.array([stretch.embedding for _, stretch in pool], np.float32)
        points = (points - points.mean(0)) / points.std(0).clip(min=1e-6)
        points /= np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-6)
        uncertainty = np.array([_uncertainty(stretch) for _, stretch in pool])
        distance = np.full(len(pool), 2.0)
        chosen: list[int] = []
        for _ in range(count):
            worth = uncertainty * distance
            worth[chosen] = -np.inf
            chosen.append(int(worth.argmax()))
            distance = np.minimum(distance, 1 - points @ points[chosen[-1]])
        pool = [pool[index] for index in chosen]
    return [stretch for _, stretch in sorted(pool)]


def _uncertainty(stretch: Stretch) -> float:
    """One less the margin between its two likeliest labels, discounted if it is short."""
    first, second, *_ = sorted([*stretch.scores.values(), 0], reverse=True)
    return (1 - first + second) * min((stretch.end - stretch.start) / _ENOUGH_SECONDS, 1) ** 2
