"""Scores by class, speaker, gender, corpus and confidence."""

from typing import NamedTuple

import numpy as np

from ser_plugins.corpora import Clip
from ser_plugins.evaluation.calibration import confidence_bins
from ser_plugins.evaluation.predictions import Grouping, Predictions


class ClassScore(NamedTuple):
    label: str
    clips: int
    recall: float
    precision: float | None  # None if the class was never the answer
    f1: float


class GroupScore(NamedTuple):
    name: str
    clips: int
    ua: float
    wa: float


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    clips: int


class CoveragePoint(NamedTuple):
    """The clips whose confidence reaches `threshold`."""

    coverage: float
    accuracy: float
    threshold: float


class Mistake(NamedTuple):
    clip: Clip
    answer: str
    confidence: float


def confusion(predictions: Predictions) -> np.ndarray:
    """Counts of clips, [label, answer]."""
    counts = np.zeros((len(predictions.labels),) * 2, int)
    np.add.at(counts, (predictions.targets, predictions.predicted), 1)
    return counts


def by_class(predictions: Predictions) -> list[ClassScore]:
    """The classes that the clips really have."""
    counts = confusion(predictions)
    totals = np.stack([counts.sum(1), counts.sum(0), counts.diagonal()], axis=1).tolist()
    return [
        ClassScore(
            label, n, hits / n, hits / answers if answers else None, 2 * hits / (n + answers)
        )
        for label, (n, answers, hits) in zip(predictions.labels, totals, strict=True)
        if n
    ]


def by_group(predictions: Predictions, field: Grouping) -> list[GroupScore]:
    """Each speaker, gender or corpus, the lowest UA first. Clips without one count for none."""
    names, groups = predictions.names(field), predictions.numbered(field)
    clips, hits = np.zeros((2, len(names) + 1, len(predictions.labels)))  # the last row is -1's
    np.add.at(clips, (groups, predictions.targets), 1)
    np.add.at(hits, (groups, predictions.targets), predictions.correct)
    clips, hits = clips[:-1], hits[:-1]
    ua = (hits / clips.clip(min=1)).sum(1) / (clips > 0).sum(1)
    sizes, wa = clips.sum(1).astype(int), hits.sum(1) / clips.sum(1)
    scores = map(GroupScore, names, sizes.tolist(), ua.tolist(), wa.tolist())
    return sorted(scores, key=lambda score: (score.ua, -score.clips))


def reliability(predictions: Predictions) -> list[Bin]:
    """The bins of confidence that the calibration error averages, less the empty ones."""
    confidences = predictions.confidences
    bins = confidence_bins(confidences)
    members = (bins == number for number in np.unique(bins))
    return [Bin(confidences[m].mean(), predictions.correct[m].mean(), m.sum()) for m in members]


def coverage(predictions: Predictions, thresholds: np.ndarray) -> list[CoveragePoint]:
    """What `--threshold` would give. A threshold that no clip reaches is left out."""
    reached = ((least, predictions.confidences >= least) for least in thresholds)
    return [
        CoveragePoint(m.mean(), predictions.correct[m].mean(), t) for t, m in reached if m.any()
    ]


def mistakes(predictions: Predictions, most: int) -> list[Mistake]:
    """The wrong answers that were given with the most confidence."""
    wrong, confidences = np.flatnonzero(~predictions.correct), predictions.confidences
    worst = wrong[np.argsort(-confidences[wrong], kind="stable")[:most]]
    answers = [predictions.labels[index] for index in predictions.predicted[worst]]
    return list(map(Mistake, [predictions.clips[i] for i in worst], answers, confidences[worst]))
