from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from ser_plugins.corpora import Clip
from ser_plugins.evaluation.intervals import intervals
from ser_plugins.evaluation.metrics import score
from ser_plugins.evaluation.predictions import Predictions


def answers(right, speakers):
    """Clips of a and b in turn, each answered rightly or not."""
    clips = [Clip(Path(), "ab"[i % 2], speaker) for i, speaker in enumerate(speakers)]
    chosen = (np.arange(len(clips)) + ~np.asarray(right)) % 2
    return Predictions(["a", "b", "unseen"], clips, np.eye(3)[chosen])


def test_without_speakers_the_interval_is_the_binomial_one():
    right = np.arange(1000) < 800
    for speakers in ([None] * 1000, ["only"] * 1000):
        bounds = intervals(answers(right, speakers))
        assert bounds["resampled"] == "clips"
        assert bounds["wa"] == pytest.approx(0.8 + np.array([-1.96, 1.96]) * 0.01265, abs=0.003)


@pytest.mark.parametrize(("right", "clips"), [(1, 1), (0, 1), (40, 40), (0, 40), (38, 40)])
def test_no_interval_is_narrower_than_the_exact_binomial_one(right, clips):
    tested = answers(np.arange(clips) < right, [f"s{i % 3}" for i in range(clips)])
    bounds, of_a = intervals(tested), tested.correct[::2]
    spans = [(bounds[name], right, clips) for name in ("ua", "wa", "macro_f1")]
    for (low, high), hits, trials in [*spans, (bounds["recall"]["a"], of_a.sum(), len(of_a))]:
        exact = binomtest(hits, trials).proportion_ci()
        assert 0 <= low <= exact.low + 1e-9 and exact.high - 1e-9 <= high <= 1


def test_a_rare_class_that_is_all_right_leaves_ua_less_sure_than_wa():
    clips = [Clip(Path(), label) for label in "a" * 98 + "bb"]
    bounds = intervals(Predictions(["a", "b"], clips, np.eye(2)[[0] * 98 + [1, 1]]))
    assert bounds["ua"][0] < 0.65 and bounds["wa"][0] > 0.95


@pytest.mark.parametrize("truth", [0.95, 0.98])
def test_the_interval_holds_a_true_score_near_the_top(truth):
    random, speakers = np.random.default_rng(0), [f"s{i // 10}" for i in range(40)]
    trials = [intervals(answers(random.random(40) < truth, speakers))["ua"] for _ in range(40)]
    assert sum(low <= truth <= high for low, high in trials) >= 38


def test_whole_speakers_are_resampled():
    speakers = [f"s{i // 10}" for i in range(1000)]  # each is always right or always wrong
    bounds = intervals(answers(np.arange(1000) < 800, speakers))
    assert (bounds["resampled"], bounds["speakers"], bounds["clips"]) == ("speakers", 100, 1000)
    for name in ("ua", "wa", "macro_f1"):
        assert bounds[name] == pytest.approx(0.8 + np.array([-1.96, 1.96]) * 0.04, abs=0.015)
    assert list(bounds["recall"]) == ["a", "b"]


def test_two_speakers_who_happen_to_agree_do_not_give_certainty():
    low, high = intervals(answers(np.arange(40) % 20 < 16, ["x"] * 20 + ["y"] * 20))["ua"]
    assert low < 0.7 < 0.9 < high


@pytest.mark.parametrize("count", [2, 5])
def test_the_interval_of_few_speakers_usually_holds_the_true_score(count):
    random = np.random.default_rng(0)
    speakers, held = [f"s{i // 40}" for i in range(40 * count)], 0
    for _ in range(100):
        right = random.random(40 * count) < random.beta(7, 3, size=count).repeat(40)
        low, high = intervals(answers(right, speakers))["wa"]
        held += low <= 0.7 <= high
    assert held >= 88


@pytest.mark.parametrize("seed", range(10))
def test_each_interval_holds_its_score_whatever_is_missing(seed):
    random = np.random.default_rng(seed)
    size = 1 + seed * seed
    speakers = random.choice([None, "x", "y", "z"], size)
    clips = [Clip(Path(), random.choice(["a", "b", "c"]), speaker) for speaker in speakers]
    predictions = Predictions(["a", "b", "c", "d"], clips, random.dirichlet([1] * 4, size))
    bounds, scores = intervals(predictions), score(predictions)
    for name in ("ua", "wa", "macro_f1"):
        assert 0 <= bounds[name][0] <= scores[name] + 1e-9 <= bounds[name][1] + 2e-9
