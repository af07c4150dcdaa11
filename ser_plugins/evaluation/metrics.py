"""The figures that a run reports, all as fractions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, recall_score
from sklearn.utils.class_weight import compute_sample_weight

from ser_plugins.evaluation.calibration import expected_calibration_error
from ser_plugins.evaluation.intervals import intervals
from ser_plugins.evaluation.predictions import Predictions


def score(predictions: Predictions) -> dict[str, float]:
    """UA, WA, macro F1, calibration error, class-balanced log loss, and the other tasks' figures.

    Means over classes leave out the classes that no clip has.
    """
    targets, predicted = predictions.targets, predictions.predicted
    likelihoods = predictions.probabilities[np.arange(len(targets)), targets].clip(min=1e-7)
    scores = {
        "ua": unweighted_accuracy(targets, predicted),
        "wa": predictions.correct.mean(),
        "macro_f1": f1_score(targets, predicted, labels=np.unique(targets), average="macro"),
        "ece": expected_calibration_error(predictions.confidences, predictions.correct),
        "log_loss": np.average(-np.log(likelihoods), weights=balanced_weights(targets)),
    }
    for name, task in predictions.auxiliary.items():
        scores |= {f"{name}_{figure}": value for figure, value in task.score().items()}
    return {name: float(value) for name, value in scores.items()}


def final_score(predictions: Predictions) -> dict[str, Any]:
    """`score`, with the intervals that a reported result needs, and each of several corpora's."""
    scores: dict[str, Any] = {**score(predictions), "intervals": intervals(predictions)}
    if predictions.unfamiliar is not None:
        scores["unfamiliar"] = float(predictions.unfamiliar.mean())
    if len(predictions.names("corpus")) < 2:
        return scores
    scores["by_corpus"] = dict(_corpus_scores(predictions))
    # With one label, UA is that label's recall, which a constant answer would make perfect.
    if varied := [own for own in scores["by_corpus"].values() if len(own["labels"]) > 1]:
        scores["mean_corpus_ua"], scores["intervals"]["mean_corpus_ua"] = _mean_ua(varied)
    return scores


def score_parts(predictions: Predictions) -> dict[str, dict[str, Any]]:
    """The figures of each part of the model alone, such as the probe and the fusion."""
    return {
        name: final_score(Predictions(predictions.labels, predictions.clips, probabilities))
        for name, probabilities in predictions.parts.items()
    }


def _corpus_scores(predictions: Predictions) -> Iterator[tuple[str, dict[str, Any]]]:
    corpora = predictions.numbered("corpus")
    for number, name in enumerate(predictions.names("corpus")):
        rows = np.flatnonzero(corpora == number)
        clips = [predictions.clips[row] for row in rows]
        own = Predictions(predictions.labels, clips, predictions.probabilities[rows])
        labels = sorted({clip.label for clip in clips})
        yield name, final_score(own) | {"clips": len(clips), "labels": labels}


def _mean_ua(scores: Sequence[Mapping[str, Any]]) -> tuple[float, list[float]]:
    """The mean and its interval. Independent margins add in quadrature, each side by itself."""
    uas = np.array([own["ua"] for own in scores])
    margins = np.array([own["intervals"]["ua"] for own in scores]) - uas[:, None]
    below, above = np.linalg.norm(margins, axis=0) / len(scores)
    return float(uas.mean()), [float(uas.mean() - below), float(uas.mean() + above)]


def unweighted_accuracy(targets: Sequence | np.ndarray, predicted: Sequence | np.ndarray) -> float:
    """UA: the mean of the per-class recalls."""
    return recall_score(targets, predicted, labels=np.unique(targets), average="macro")


def balanced_weights(targets: np.ndarray) -> np.ndarray:
    """Weights that average 1 and give each class the same total."""
    return compute_sample_weight("balanced", targets)


def summary(scores: Mapping[str, Any]) -> str:
    pooled = f"UA {scores['ua']:.1%}, WA {scores['wa']:.1%}, macro F1 {scores['macro_f1']:.1%}"
    mean = scores.get("mean_corpus_ua")
    return pooled if mean is None else f"{pooled}; mean UA over corpora {mean:.1%}"
