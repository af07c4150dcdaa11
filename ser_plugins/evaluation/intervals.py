"""Confidence intervals, from a bootstrap over speakers."""

from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from ser_plugins.evaluation.predictions import Predictions

LEVEL = 0.95
ROUNDS, DRAWS = 20, 100  # in rounds, so that memory stays small with many speakers


def intervals(predictions: Predictions) -> dict[str, Any]:
    """Bounds on UA, WA, macro F1 and each class's recall, from resampling whole speakers.

    A few speakers can agree by luck, and so can all the clips. So each interval also spans that
    from resampling clips, and the exact binomial one.
    """
    speakers = predictions.numbered("speaker")
    named = int(speakers.max()) + 1
    spans = [_binomial(predictions), _bootstrap(predictions, np.full_like(speakers, -1))]
    by_speaker = named > 0 and named + (speakers < 0).sum() > 1
    if by_speaker:
        spans.append(_bootstrap(predictions, speakers))
    bounds = np.stack([np.min(spans, axis=(0, 1)), np.max(spans, axis=(0, 1))])
    ua, wa, macro_f1, *recalls = bounds.T.tolist()
    tested = [predictions.labels[index] for index in np.unique(predictions.targets)]
    return {
        "level": LEVEL,
        "resampled": "speakers" if by_speaker else "clips",
        "speakers": named,
        "clips": len(speakers),
        "ua": ua,
        "wa": wa,
        "macro_f1": macro_f1,
        "recall": dict(zip(tested, recalls, strict=True)),
    }


def _binomial(predictions: Predictions) -> np.ndarray:
    """[low and high, figures], by Clopper and Pearson's method."""
    targets, predicted = predictions.targets, predictions.predicted
    clips, answers, hits = (
        np.bincount(labels, minlength=len(predictions.labels))[np.unique(targets)]
        for labels in (targets, predicted, targets[predictions.correct])
    )
    (scores,) = _figures(clips[None], answers[None], hits[None])
    # The effective sample size of a mean of per-class rates.
    effective = len(clips) ** 2 / (1 / clips).sum()
    trials = np.array([effective, clips.sum(), effective, *clips])
    right, wrong, tail = scores * trials, (1 - scores) * trials, (1 - LEVEL) / 2
    low = np.where(right > 0, betaincinv(right, wrong + 1, tail), 0)
    high = np.where(wrong > 0, betaincinv(right + 1, wrong, 1 - tail), 1)
    return np.stack([low, high])


def _bootstrap(predictions: Predictions, speakers: np.ndarray) -> np.ndarray:
    """[low and high, figures]. A clip whose speaker is -1 is drawn on its own."""
    targets, predicted = predictions.targets, predictions.predicted
    classes = len(predictions.labels)
    # Clips with no speaker are interchangeable within a confusion cell, so a cell is drawn as one.
    keys = np.where(speakers < 0, -1 - (targets * classes + predicted), speakers)
    kinds, kind_of, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    copies = np.where(kinds < 0, sizes, 1)
    counts = np.zeros((3, len(kinds), classes))
    np.add.at(counts[0], (kind_of, targets), 1)
    np.add.at(counts[1], (kind_of, predicted), 1)
    np.add.at(counts[2], (kind_of, targets), predictions.correct)
    counts = counts[..., np.unique(targets)] / copies[:, None]

    random, units = np.random.default_rng(0), int(copies.sum())
    rounds = (random.multinomial(units, copies / units, DRAWS) for _ in range(ROUNDS))
    figures = _figures(*np.concatenate([draws @ counts for draws in rounds], axis=1))
    tail, freedom = (1 - LEVEL) / 2, max(units - 1, 1)
    bounds = np.nanquantile(figures, [tail, 1 - tail], axis=0)
    # Plain percentiles are too narrow for few units: stretch them as Student's t would.
    stretch = np.sqrt(units / freedom) * stdtrit(freedom, tail) / ndtri(tail)
    scores = _figures(*(copies[None] @ counts))
    return (scores + stretch * (bounds - scores)).clip(0, 1)


def _figures(clips: np.ndarray, answers: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Counts, [draws, classes], to UA, WA, macro F1 and the recalls. An absent class is NaN."""
    present = np.where(clips > 0, clips, np.nan)
    recall, f1 = hits / present, 2 * hits / (present + answers)
    wa = hits.sum(1) / clips.sum(1)
    return np.column_stack([np.nanmean(recall, axis=1), wa, np.nanmean(f1, axis=1), recall])
