from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from ser_plugins.corpora import Clip
from ser_plugins.evaluation.calibration import fit_scale
from ser_plugins.evaluation.metrics import score
from ser_plugins.evaluation.predictions import Predictions, TaskPredictions
from ser_plugins.tasks import Gender


def test_scores_of_a_case_worked_out_on_paper():
    clips = [Clip(Path(), label, gender="male") for label in "aaa"] + [Clip(Path(), "b")]
    probabilities = np.array([[0.95, 0.05, 0], [0.95, 0.05, 0], [0.25, 0.75, 0], [0.25, 0.75, 0]])
    genders = {"gender": TaskPredictions.of(Gender(), clips, [[0, 1], [0, 1], [1, 0], [1, 0]])}
    assert score(Predictions(["a", "b", "unseen"], clips, probabilities, genders)) == pytest.approx(
        {
            "ua": (2 / 3 + 1) / 2,
            "wa": 3 / 4,
            "macro_f1": (4 / 5 + 2 / 3) / 2,
            "ece": (0.05 + 0.25) / 2,
            "log_loss": -(np.log([0.95, 0.95, 0.25]).mean() + np.log(0.75)) / 2,
            "gender_ua": 2 / 3,
        }
    )


def test_the_fitted_scale_recovers_the_true_one():
    random = np.random.default_rng(0)
    scores = random.normal(size=(5000, 4))
    targets = random.multinomial(1, softmax(3 * scores, axis=1)).argmax(1)
    assert fit_scale(scores, targets, np.ones(5000)) == pytest.approx(3, rel=0.05)


def test_the_scale_follows_the_weights_and_stays_finite_for_perfect_scores():
    scores, targets = np.tile([1.0, 0], (8, 1)), np.array([0] * 7 + [1])
    # Platt's smoothing gives a tenth of the target to the uniform distribution.
    for weights, share in [(np.ones(8), 7 / 8), (1 - targets, 1)]:
        scale = fit_scale(scores, targets, weights)
        assert softmax([scale, 0])[0] == pytest.approx(0.9 * share + 0.05, abs=1e-4)
