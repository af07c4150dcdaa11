"""Scores against raters' votes."""

import numpy as np
from scipy.special import rel_entr

from ser_plugins.evaluation.predictions import Predictions


def score_votes(predictions: Predictions) -> dict[str, float]:
    """Figures over the clips with votes, tied ones included. Nothing if there are none.

    `divergence` is the Kullback-Leibler divergence of the probabilities from the votes' shares.
    `model_agreement` is the chance that a rater gives the model's answer, and `rater_agreement`
    that two raters give one answer. These take the clips with two counted votes or more.
    """
    labels, clips = predictions.labels, predictions.clips
    votes = np.array([[clip.votes.get(label, 0) for label in labels] for clip in clips], float)
    if not (voted := votes.any(1)).any():
        return {}
    shares = votes[voted] / votes[voted].sum(1, keepdims=True)
    divergences = rel_entr(shares, predictions.probabilities[voted].clip(min=1e-7)).sum(1)
    scores = {
        "divergence": float(divergences.mean()),
        "tied": sum(bool(clip.votes) and not clip.label for clip in clips),
    }
    pairs = []
    for clip, answer in zip(clips, predictions.predicted, strict=True):
        counts = np.array([*clip.votes.values()])
        if (raters := counts.sum()) > 1 and not (counts % 1).any():
            with_model = clip.votes.get(labels[answer], 0) / raters
            pairs.append((with_model, counts @ (counts - 1) / (raters * (raters - 1))))
    if pairs:
        scores["model_agreement"], scores["rater_agreement"] = np.mean(pairs, axis=0).tolist()
    return scores
