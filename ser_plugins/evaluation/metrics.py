"""The figures that a run reports, all as fractions."""

from collections.abc import Mapping, Sequence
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
    """`score`, with the intervals that a reported result needs."""
    return {**score(predictions), "intervals": intervals(predictions)}


def unweighted_accuracy(targets: Sequence | np.ndarray, predicted: Sequence | np.ndarray) -> float:
    """UA: the mean of the per-class recalls."""
    return recall_score(targets, predicted, labels=np.unique(targets), average="macro")


def balanced_weights(targets: np.ndarray) -> np.ndarray:
    """Weights that average 1 and give each class the same total."""
    return compute_sample_weight("balanced", targets)


def summary(scores: Mapping[str, Any]) -> str:
    return f"UA {scores['ua']:.1%}, WA {scores['wa']:.1%}, macro F1 {scores['macro_f1']:.1%}"
