"""Scores of predicted ratings: Lin's concordance (CCC), Pearson's r and the mean absolute error.

All three follow from sums over clips, so that speakers can be resampled or swapped cheaply.
"""

from typing import Any

import numpy as np

from ser_plugins.evaluation.intervals import DRAWS, ROUNDS, percentile_bounds
from ser_plugins.evaluation.pairing import find_units
from ser_plugins.evaluation.predictions import Predictions

FIGURES = ("ccc", "pearson", "mae")


def score_ratings(predictions: Predictions) -> dict[str, dict[str, float]]:
    """Each figure of each rating that some clip has."""
    scores: dict[str, dict[str, float]] = {}
    for name in predictions.rated_names:
        sums = moments(predictions.ratings[name], predictions.rated(name)).sum(0)
        for figure, value in zip(FIGURES, figures_of(sums).tolist(), strict=True):
            scores.setdefault(figure, {})[name] = value
    return scores


def rating_intervals(predictions: Predictions) -> dict[str, Any]:
    """Bounds on `score_ratings`, which span those from resampling speakers and recordings."""
    bounds: dict[str, Any] = {}
    for name in predictions.rated_names:
        own = predictions.select(~np.isnan(predictions.rated(name)))
        spans = [
            _bootstrap(block_moments(own, name, find_units(own.clips, by_speaker).blocks()))
            for by_speaker in (True, False)
        ]
        low = np.min(spans, axis=(0, 1)).clip(min=[-1, -1, 0])
        high = np.max(spans, axis=(0, 1)).clip(max=[1, 1, np.inf])
        for figure, pair in zip(FIGURES, np.column_stack([low, high]).tolist(), strict=True):
            bounds.setdefault(figure, {})[name] = pair
    return bounds


def moments(predicted: np.ndarray, rated: np.ndarray) -> np.ndarray:
    """[clips, terms of the sums], which are 0 where `rated` is NaN."""
    x, y = predicted - np.nanmean(rated), rated - np.nanmean(rated)  # centred, for precision
    terms = np.column_stack([np.ones_like(x), x, y, x * x, y * y, x * y, abs(x - y)])
    return np.where(np.isnan(rated)[:, None], 0, terms)


def block_moments(predictions: Predictions, name: str, blocks: np.ndarray) -> np.ndarray:
    """[blocks, sums] of one rating, given each clip's block."""
    terms = moments(predictions.ratings[name], predictions.rated(name))
    return np.column_stack([np.bincount(blocks, term) for term in terms.T])


def figures_of(sums: np.ndarray) -> np.ndarray:
    """[..., sums] to [..., FIGURES]. A correlation with a constant is 0.

    >>> figures_of(moments(np.array([2.0, 3, 4]), np.array([1.0, 2, 3])).sum(0)).round(3)
    array([0.571, 1.   , 1.   ])
    """
    _, x, y, xx, yy, xy, error = np.moveaxis(sums / sums[..., :1], -1, 0)
    covariance = xy - x * y
    spreads = np.stack([(xx + yy) / 2 - x * y, np.sqrt(abs((xx - x * x) * (yy - y * y)))])
    varies = spreads > 1e-7 * (xx + yy)
    correlations = np.divide(covariance, spreads, out=np.zeros_like(spreads), where=varies)
    return np.stack([*correlations.clip(-1, 1), error], axis=-1)


def _bootstrap(sums: np.ndarray) -> np.ndarray:
    """[low and high, FIGURES]."""
    units = len(sums)
    draws = np.random.default_rng(0).multinomial(units, [1 / units] * units, ROUNDS * DRAWS)
    return percentile_bounds(figures_of(draws @ sums), figures_of(sums.sum(0)), units)
