"""The arithmetic of ratings and votes. test_rated_runs.py has whole runs."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr
from sklearn.linear_model import Ridge

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.corpora import Clip, Dataset
from ser_plugins.errors import DataError
from ser_plugins.evaluation.comparison import compare
from ser_plugins.evaluation.matching import match_labels
from ser_plugins.evaluation.metrics import final_score
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.experts.base import Objective
from ser_plugins.fusion import Concatenation, FusionNetwork, RidgeProbe, ridge
from ser_plugins.levels import MfccLevel
from ser_plugins.model import Batch, Output
from ser_plugins.tasks import Ratings, Votes
from ser_plugins.tasks.base import Targets
from ser_plugins.tasks.ratings import rating_scales
from ser_plugins.training.progress import Progress
from ser_plugins.training.weighting import label_masks, segment_weights

LABELS = ["angry", "sad"]


def ccc(x, y):
    return 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


def clip(label="", number=0, **fields):
    return Clip(Path(f"{number}.wav"), label, digest=str(number), **fields)


def rated(predicted, ratings, speakers=10):
    clips = [
        clip("", n, speaker=str(n % speakers), ratings={} if np.isnan(r) else {"arousal": r})
        for n, r in enumerate(ratings)
    ]
    return Predictions([], clips, np.empty((len(clips), 0)), ratings={"arousal": predicted})


def test_the_scores_are_the_textbooks_over_the_rated_clips():
    random = np.random.default_rng(0)
    ratings = random.normal(1000, 1, 100)
    predicted = 400.5 + 0.6 * ratings + random.normal(0, 0.5, 100)
    scores = final_score(rated(predicted, np.r_[[np.nan] * 20, ratings[20:]]))
    x, y = predicted[20:], ratings[20:]
    expected = {"ccc": ccc(x, y), "pearson": pearsonr(x, y)[0], "mae": abs(x - y).mean()}
    for figure, value in expected.items():
        assert scores[figure]["arousal"] == pytest.approx(value)
        low, high = scores["intervals"][figure]["arousal"]
        assert value - 0.3 < low < value < high < value + 0.3
    assert "ua" not in scores and final_score(rated(0 * x + 3, y))["pearson"] == {"arousal": 0}


def test_speakers_who_differ_widen_the_interval():
    ratings = np.random.default_rng(0).normal(size=200)
    errors = np.arange(200) % 10 / 5
    by_speaker, mixed = (final_score(rated(ratings + errors, ratings, n)) for n in (10, 11))
    widths = [np.ptp(scores["intervals"]["mae"]["arousal"]) for scores in (by_speaker, mixed)]
    assert widths[0] > 3 * widths[1]


def test_a_comparison_finds_the_better_ratings_and_refuses_other_ones():
    ratings, noise = np.random.default_rng(0).normal(size=(2, 100))
    worse, better = rated(ratings + noise, ratings), rated(ratings + noise / 4, ratings)
    found = compare(worse, better).ratings["arousal"]["ccc"]
    assert found.a == pytest.approx(ccc(ratings + noise, ratings))
    assert found.significant and 0 < found.interval[0] < found.change < found.interval[1]
    assert not compare(worse, worse).ratings["arousal"]["ccc"].significant
    with pytest.raises(DataError, match="another arousal"):
        compare(worse, rated(ratings, ratings + 1))


def test_the_loss_is_one_less_the_mean_ccc_of_the_known_cells():
    task, (outputs, targets) = Ratings({"a": (1, 5), "b": (0, 9)}), torch.rand(2, 12, 2)
    targets[:5, 1] = math.nan
    pairs = (outputs[:, 0], targets[:, 0]), (outputs[5:, 1], targets[5:, 1])
    each = [ccc(x.numpy(), y.numpy()) for x, y in pairs]
    assert task.loss(outputs, targets).item() == pytest.approx(1 - np.mean(each), abs=1e-4)
    scores = task.score(task.predict(outputs).numpy(), targets.numpy())
    assert [*scores.values()] == pytest.approx(each, abs=1e-4)
    task.loss(outputs.requires_grad_()[:1], targets[:1]).backward()
    assert outputs.grad.isfinite().all()
    assert task.predict(torch.tensor([[0.0, 7]])).tolist() == [[3, 9]]


def test_a_rating_that_does_not_vary_in_training_is_refused():
    with pytest.raises(DataError, match="under two values of arousal"):
        rating_scales([clip(ratings={"arousal": 3}), clip("sad")], ["arousal"])


def fit_probe(statistics, targets, classes, emotions=None):
    count = len(statistics)
    probe, zeros = RidgeProbe(3.0), torch.zeros(count, dtype=torch.long)
    probe.connect(statistics.shape[1], classes, ratings=targets.shape[1] - classes)
    columns = torch.arange(count) % 6, torch.ones(count), zeros, torch.ones(count, classes) > 0
    rows = statistics, zeros - 1 if emotions is None else emotions, *columns, targets
    probe.fit((ridge.Rows(*b) for b in zip(*(c.split(10) for c in rows), strict=True)), count)
    return probe


@pytest.mark.parametrize("shard_rows", [6000, 60])
def test_the_probe_keeps_the_spread_of_ratings_with_missing_cells(shard_rows, monkeypatch):
    monkeypatch.setattr(ridge, "SHARD_ROWS", shard_rows)
    torch.manual_seed(0)
    truth = torch.randn(600, 2)
    statistics = 5 + truth @ torch.randn(2, 200) + 8 * torch.randn(600, 200)
    targets = 3 + truth[:180]
    targets[::5, 1] = math.nan
    predicted = fit_probe(statistics[:180], targets, classes=0)(statistics[180:])
    torch.testing.assert_close(predicted.std(0), torch.ones(2), atol=0.25, rtol=0)
    assert min(map(ccc, predicted.T.numpy(), 3 + truth[180:].T.numpy())) > 0.6


def test_the_probe_solves_for_shares_of_votes_and_skips_rows_without_any():
    torch.manual_seed(0)
    statistics = torch.randn(60, 20)
    shares = statistics[:, :3].softmax(1)
    emotions, targets = shares.argmax(1), torch.cat([shares, statistics[:, 3:4]], dim=1)
    emotions[:20], targets[:10, :3] = -1, math.nan  # only ratings, and then ties
    logits = fit_probe(statistics, targets, 3, emotions)(statistics)[:, :3].numpy()
    features = (statistics - statistics.mean(0)) / statistics.std(0, correction=0)
    features, prior = np.c_[features / 20**0.5, np.ones(60)], shares[10:].mean(0).numpy()
    model = Ridge(3.0, fit_intercept=False).fit(features[10:], shares[10:].numpy() - prior)
    scale = logits.sum(1).mean()
    np.testing.assert_allclose(logits / scale, model.predict(features) + prior, atol=1e-3)


def test_networks_and_experts_train_on_the_shares_of_tied_votes_too():
    parts = Conditioner(), {"mfcc": MfccLevel(hidden=2)}, Concatenation()
    model = FusionNetwork(LABELS, *parts, alpha=None, tasks=[task := Votes()])
    clips = [clip(votes={"angry": 2, "sad": 2, "bored": 1}), clip("sad")]
    targets, zeros = {task.name: Targets.of([*map(task.target, clips)])}, torch.zeros(2)
    columns = zeros, zeros + 1, zeros, zeros, torch.ones(2, 2) > 0
    batch = Batch({}, torch.tensor([-1, 1]), targets, *columns)
    logits = torch.tensor([[0.1, 0.9]] * 2).log()
    expected = pytest.approx(-(0.5 * math.log(0.1) + 1.5 * math.log(0.9)) / 2)
    assert model.loss(Output(logits, None), batch).item() == expected
    assert Objective()(logits, batch).item() == expected


def test_a_clip_with_no_label_has_an_average_weight_and_its_corpus_labels():
    clips = [*(clip("sad", n) for n in range(3)), clip("angry", 3), clip(number=4)]
    assert segment_weights(clips) == pytest.approx([2 / 3] * 3 + [2, 1])
    assert label_masks(clips, ["angry", "bored", "sad"])[-1] == [True, False, True]


def test_ties_are_counted_and_left_out_of_ua_but_not_of_the_agreement():
    clips = [
        clip("angry", 0, votes={"angry": 2, "sad": 1}),
        clip("", 1, votes={"angry": 1, "sad": 1}),
        clip("sad", 2, votes={"sad": 1.0}),
    ]
    scores = final_score(Predictions(LABELS, clips, np.array([[4, 2], [3, 3], [1, 5]]) / 6))
    assert (scores["ua"], scores["tied"], scores["intervals"]["clips"]) == (1, 1, 2)
    assert scores["divergence"] == pytest.approx(-math.log(5 / 6) / 3)
    assert scores["model_agreement"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert scores["rater_agreement"] == pytest.approx((1 / 3 + 0) / 2)


def test_votes_take_the_models_spelling():
    tested = [clip("Anger", votes={"Anger": 2, "sad": 1}), clip(votes={"Anger": 1, "sad": 1})]
    matched = match_labels(Dataset("votes", tested), LABELS).clips
    assert [(c.label, c.votes["angry"]) for c in matched] == [("angry", 2), ("", 1)]


@pytest.mark.parametrize("select_by", ["ua", "log_loss"])
def test_concordance_picks_the_epoch(select_by):
    progress = Progress(select_by, 0)
    progress.history = [{"epoch": n, "valid": {"mean_ccc": c}} for n, c in enumerate([0, 0.6, 0.5])]
    assert progress.best_epoch == 1
