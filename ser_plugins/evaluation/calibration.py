"""Temperature scaling, and the expected calibration error."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

CONFIDENCE_BINS = 10


def fit_scale(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    """The inverse temperature that minimises the weighted log loss of held-out `scores`.

    `targets` has each row's class, or its share of each class.
    """
    shares = targets if targets.ndim > 1 else np.eye(scores.shape[1])[targets]
    smoothing = 1 / (len(targets) + 2)  # Platt's: perfect scores still get a finite scale

    def cross_entropy(log_scale: float) -> float:
        log_probabilities = log_softmax(np.exp(log_scale) * scores.astype(float), axis=1)
        chosen = (shares * log_probabilities).sum(1)
        smoothed = (1 - smoothing) * chosen + smoothing * log_probabilities.mean(1)
        return -float(np.average(smoothed, weights=weights))

    return float(np.exp(minimize_scalar(cross_entropy, bounds=(-3, 6), method="bounded").x))


def confidence_bins(confidences: np.ndarray) -> np.ndarray:
    return np.minimum((confidences * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)


def expected_calibration_error(confidences: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins of confidence."""
    bins = confidence_bins(confidences)
    return float(np.abs(np.bincount(bins, weights=confidences - correct)).sum() / len(correct))
