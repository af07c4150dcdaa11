import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.metrics import balanced_weights
from ser_plugins.fusion import RidgeProbe, ridge

FEATURES = 40


def make_rows(count, signal):
    torch.manual_seed(0)
    emotions = torch.multinomial(torch.tensor([3.0, 1, 1]), count, replacement=True)
    statistics = 5 + 2 * (torch.randn(count, FEATURES) + signal * torch.eye(3, FEATURES)[emotions])
    weights = torch.tensor(balanced_weights(emotions.numpy())).float()
    one_corpus = torch.zeros(count, dtype=torch.long), torch.ones(count, 3, dtype=torch.bool)
    return ridge.Rows(statistics, emotions, torch.arange(count) % 4, weights, *one_corpus)


def fit(rows, penalty=0.3):
    probe = RidgeProbe(penalty)
    probe.connect(FEATURES, 3)
    batches = zip(*(column.split(7) for column in rows), strict=True)
    probe.fit((ridge.Rows(*batch) for batch in batches), len(rows.emotions))
    return probe


def test_it_is_scaled_ridge_and_held_out_scores_are_real_refits():
    rows = make_rows(60, signal=3)
    statistics, weights = rows.statistics.numpy(), rows.weights.numpy()
    features = (statistics - np.average(statistics, 0, weights)) / statistics.std(0)
    features = np.c_[features / FEATURES**0.5, np.ones(60)]
    targets = np.eye(3)[rows.emotions] - 1 / 3

    def reference(keep):
        model = Ridge(0.3, fit_intercept=False)
        return model.fit(features[keep], targets[keep], weights[keep]).predict(features) + 1 / 3

    probe = fit(rows)
    logits = probe(rows.statistics).numpy()
    scale = logits.sum(1).mean()
    np.testing.assert_allclose(logits / scale, reference(slice(None)), atol=1e-3)
    own = (rows.speakers == 2).numpy()
    held_out = probe(rows.statistics, rows.speakers).numpy()
    np.testing.assert_allclose(held_out[own] / scale, reference(~own)[own], atol=1e-3)


def test_a_row_is_left_out_of_the_class_that_it_says_nothing_against():
    rows = make_rows(60, signal=3)
    rows.label_mask[:20, 2] = rows.emotions[:20] == 2
    problem = ridge.Ridge(rows, classes=3)
    duals = problem.solve(0.3, rows.speakers)[0]
    features = np.c_[problem.features, np.ones(60)]
    for label, keep in enumerate(rows.label_mask.T.numpy()):
        model = Ridge(0.3, fit_intercept=False)
        model.fit(features[keep], problem.targets[keep, label], rows.weights[keep])
        found = problem.gram @ duals[:, label]
        np.testing.assert_allclose(found, model.predict(features), atol=1e-3)


def test_several_corpora_calibrate_it_for_a_new_one():
    rows = make_rows(900, signal=0.5)
    corpora = torch.arange(900) // 30
    # Each corpus shows its emotions mostly in a way of its own.
    rows.statistics.add_(4 * torch.randn(30, 3, FEATURES)[corpora, rows.emotions])
    seen = ridge.Rows(*(column[:150] for column in rows))

    def log_loss(probe):
        return torch.nn.functional.cross_entropy(probe(rows.statistics[150:]), rows.emotions[150:])

    assert log_loss(fit(seen._replace(corpora=corpora[:150]))) < 0.7 * log_loss(fit(seen))


def test_with_several_corpora_a_statistic_that_hardly_varies_cannot_sway_it():
    rows = make_rows(90, signal=3)
    rows.statistics[:, -1] *= 0.001
    alone, several = (fit(rows._replace(corpora=torch.arange(90) % n)).weight for n in (1, 3))
    assert alone[-2].abs().max() > 10 * alone[:-2].abs().max()
    assert several[-2].abs().max() < 0.1 * several[:-2].abs().max()


def test_a_bias_raises_its_label_by_its_share_of_the_scale():
    rows, probe = make_rows(60, signal=3), RidgeProbe(bias={"b": 0.5})
    probe.connect(FEATURES, 3, "abc")
    probe.fit([rows._replace(statistics=rows.statistics.clone())], 60)
    plain, raised = fit(rows)(rows.statistics), probe(rows.statistics)
    scores = 1.5 * raised / raised.sum(1, keepdim=True) - plain / plain.sum(1, keepdim=True)
    torch.testing.assert_close(scores, torch.tensor([0, 0.5, 0]).expand(60, -1), atol=1e-3, rtol=0)
    with pytest.raises(SettingsError, match="'b', which is not a label"):
        probe.connect(FEATURES, 2, "ac")


def test_the_symmetric_product_in_blocks(monkeypatch):
    monkeypatch.setattr(ridge, "GRAM_BLOCK", 7)
    problem = ridge.Ridge(make_rows(30, signal=1), classes=3)
    torch.testing.assert_close(problem.gram, problem.features @ problem.features.T + 1)


def test_the_penalty_that_suits_left_out_speakers_is_chosen():
    rows = make_rows(FEATURES * 4 // 3, signal=3)  # each left-out fit can just memorise its rows
    assert torch.equal(fit(rows, [1e-4, 1]).weight, fit(rows, 1).weight)
    rows = make_rows(400, signal=3)
    rows.statistics.add_(40 * torch.randn(400, 1))  # only a close fit cancels this shared noise
    assert torch.equal(fit(rows, [1e-2, 1000]).weight, fit(rows, 1e-2).weight)


def test_memorised_noise_earns_no_confidence():
    rows = make_rows(36, signal=0)
    logits = fit(rows, penalty=0.001)(rows.statistics)
    assert torch.equal(logits.argmax(1), rows.emotions)
    assert logits.softmax(1).max() < 0.5


def test_enrolment_removes_a_new_voice():
    rows = make_rows(600, signal=3)._replace(speakers=torch.arange(600) % 12)
    rows.statistics.add_(8 * torch.randn(12, FEATURES)[rows.speakers])
    new = rows.speakers >= 9
    probe = fit(ridge.Rows(*(column[~new] for column in rows)))
    plain, enrolled = [], []
    for speaker in (9, 10, 11):
        statistics, emotions = (column[rows.speakers == speaker] for column in rows[:2])
        logits = probe.enrolment_logits(statistics)
        plain += probe(statistics[20:]).argmax(1) == emotions[20:]
        enrolled += (logits[20:] - logits[:20].mean(0)).argmax(1) == emotions[20:]
    assert np.mean(enrolled) > np.mean(plain) + 0.15


def test_enrolment_is_trusted_as_far_as_its_clips_are_many_and_varied():
    probe = RidgeProbe()
    probe.connect(FEATURES, 3)
    probe.half_trust.fill_(3)
    varied = (3 * torch.eye(3)).softmax(1)
    assert probe.enrolment_weight(varied) == 0.5
    assert probe.enrolment_weight(varied.repeat(9, 1)) == pytest.approx(0.9)
    for count in (1, 2, 100):
        assert probe.enrolment_weight(varied[:1].repeat(count, 1)) == 0


def test_speakers_heard_in_one_emotion_each_give_no_enrolment():
    rows = make_rows(60, signal=3)
    assert fit(rows._replace(speakers=torch.arange(60))).half_trust == torch.inf


def test_shards_come_close_to_one_fit(monkeypatch):
    rows = make_rows(1000, signal=2)
    whole = fit(rows).weight[:-1].flatten()
    monkeypatch.setattr(ridge, "SHARD_ROWS", 300)
    sharded = fit(rows).weight[:-1].flatten()
    assert 0.97 < torch.cosine_similarity(whole, sharded, dim=0) < 0.9999


@pytest.mark.parametrize("sizes", [[7] * 7 + [1], [1, 9, 14, 2, 15, 9], [50]])
def test_shards_hold_every_row_once_and_in_order(monkeypatch, sizes):
    monkeypatch.setattr(ridge, "SHARD_ROWS", 20)
    rows = make_rows(50, signal=1)
    batches = map(ridge.Rows, *(column.split(sizes) for column in rows))
    shards = list(ridge.shards(batches, 50))
    assert max(len(shard.emotions) for shard in shards) < 20 + max(sizes)
    for column, parts in zip(rows, zip(*shards, strict=True), strict=True):
        assert torch.equal(torch.cat(parts), column)
