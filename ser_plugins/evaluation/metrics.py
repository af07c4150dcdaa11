"""The figures that a run reports, all as fractions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, recall_score
from sklearn.utils.class_weight import compute_sample_weight

from ser_plugins.evaluation.calibration import expected_calibration_error
from ser_plugins.evaluation.intervals import describe_sample, intervals
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.evaluation.ratings import rating_intervals, score_ratings
from ser_plugins.evaluation.votes import score_votes


def score(predictions: Predictions) -> dict[str, float]:
    """The figures of the classes, the votes and the other tasks, and the ratings' mean CCC."""
    scores = _class_scores(predictions.labelled) if predictions.labelled.clips else {}
    if ccc := score_ratings(predictions).get("ccc"):
        scores["mean_ccc"] = np.mean([*ccc.values()])
    for name, task in predictions.auxiliary.items():
        scores |= {f"{name}_{figure}": value for figure, value in task.score().items()}
    return {name: float(value) for name, value in scores.items()} | score_votes(predictions)


def validation_loss(scores: Mapping[str, float]) -> float:
    """The log loss plus the concordance loss, of those that `score` gave."""
    return scores.get("log_loss", 0.0) + (1 - scores.get("mean_ccc", 1.0))


def _class_scores(predictions: Predictions) -> dict[str, Any]:
    """UA, WA, macro F1, calibration error and class-balanced log loss.

    Means over classes leave out the classes that no clip has.
    """
    targets, predicted = predictions.targets, predictions.predicted
    return {
        "ua": unweighted_accuracy(targets, predicted),
        "wa": predictions.correct.mean(),
        "macro_f1": f1_score(targets, predicted, labels=np.unique(targets), average="macro"),
        "ece": expected_calibration_error(predictions.confidences, predictions.correct),
        "log_loss": np.average(-np.log(predictions.likelihoods), weights=balanced_weights(targets)),
    }


def final_score(predictions: Predictions) -> dict[str, Any]:
    """`score`, with the intervals that a reported result needs, and each of several corpora's."""
    labelled = predictions.labelled
    bounds = intervals(labelled) if labelled.clips else describe_sample(predictions)
    scores: dict[str, Any] = {**score(predictions), **score_ratings(predictions)}
    scores["intervals"] = bounds | rating_intervals(predictions)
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
    return {name: final_score(predictions.part(name)) for name in predictions.parts}


def _corpus_scores(predictions: Predictions) -> Iterator[tuple[str, dict[str, Any]]]:
    corpora = predictions.numbered("corpus")
    for number, name in enumerate(predictions.names("corpus")):
        own = predictions.select(corpora == number)
        labels = sorted({clip.label for clip in own.labelled.clips})
        yield name, final_score(own) | {"clips": len(own.clips), "labels": labels}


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
    lines = {
        "ua": "UA {ua:.1%}, WA {wa:.1%}, macro F1 {macro_f1:.1%}",
        "mean_corpus_ua": "mean UA over corpora {mean_corpus_ua:.1%}",
        "divergence": "divergence from the votes {divergence:.3f}, tied clips {tied}",
        "mean_ccc": "mean CCC {mean_ccc:.3f}",
    }
    parts = [line.format_map(scores) for figure, line in lines.items() if figure in scores]
    parts += [f"{name} {value:.3f}" for name, value in scores.get("ccc", {}).items()]
    return "; ".join(parts) or "no clip to score"
