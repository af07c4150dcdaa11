"""Removing a new recording set's offset must not invent emotions."""

import numpy as np
import pytest

from ser_plugins.evaluation.offset import estimate_offset

NEUTRAL = 2


def scores_of(neutral_share, offset):
    random = np.random.default_rng(0)
    shares = np.where(np.arange(4) == NEUTRAL, neutral_share, (1 - neutral_share) / 3)
    labels = random.choice(4, 400, p=shares)
    return labels, 3 * np.eye(4)[labels] + random.normal(size=(400, 4)) + offset


def accuracy(labels, scores):
    return (scores.argmax(1) == labels).mean()


@pytest.mark.parametrize("offset", [[0, 0, 0, 3], [2, 0, -2, 0], [0, -2, 1, 0]])
def test_an_even_mix_gets_back_what_the_offset_cost(offset):
    labels, scores = scores_of(0.25, offset)
    after = accuracy(labels, scores - estimate_offset(scores, NEUTRAL))
    assert after > max(accuracy(labels, scores) + 0.03, accuracy(*scores_of(0.25, 0)) - 0.02)


@pytest.mark.parametrize("share", [0.8, 1.0])
@pytest.mark.parametrize("offset", [0, [0, 0, 0, 3]])
def test_mostly_neutral_clips_stay_neutral(share, offset):
    labels, scores = scores_of(share, offset)
    after = accuracy(labels, scores - estimate_offset(scores, NEUTRAL))
    assert after > accuracy(labels, scores) - 0.02
    assert after > accuracy(labels, scores - scores.mean(0)) + 0.1  # plain centring
