"""Weight averaging, calibration, and one view an epoch."""

import json
import statistics

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import softmax

from ser_plugins import EmotionClassifier
from ser_plugins.fusion import RidgeProbe
from ser_plugins.training.averaging import WeightAverage
from ser_plugins.training.brain import EmotionBrain


def folds(run):
    return json.loads(run.metrics.read_text())["folds"]


def stored(run, part, number=1):
    fold = json.loads((run.path / "folds" / f"{number}.json").read_text())
    return np.array(fold[part]["probabilities"])


def weights(run):
    return load_file(run.model / "model.safetensors")


@pytest.mark.parametrize("refit", [False, True])
def test_the_saved_weights_are_the_average_of_the_steps(train, few_clips, monkeypatch, refit):
    steps, step = {}, EmotionBrain.optimizers_step

    def watched(brain):
        step(brain)
        steps.setdefault(brain, []).append(brain.network.emotion.bias.detach().clone())

    monkeypatch.setattr(EmotionBrain, "optimizers_step", watched)
    options = {"manifest": few_clips, "probe": None, "batch_size": 2, "refit": refit}
    plain, averaged = train(**options), train(**options, weight_averaging=0.5)
    fits = [torch.stack(biases) for biases in steps.values()]
    assert torch.equal(fits[len(fits) // 2 - 1], fits[-1])  # averaging does not steer training
    shares = 0.5 ** torch.arange(len(fits[-1])).flip(0)
    torch.testing.assert_close(weights(averaged)["emotion.bias"], shares @ fits[-1] / shares.sum())
    assert not np.allclose(stored(averaged, "valid"), stored(plain, "valid"))


def test_an_experts_average_begins_at_its_starting_weights():
    weight = torch.nn.Parameter(torch.tensor(4.0))
    average = WeightAverage([weight], decay=0, model_decay=0.75)
    for stepped in (8.0, 100.0):
        average.before_batch()
        weight.data.fill_(stepped)
        average.after_step()
    with average.applied():
        assert weight == 0.75 * 4 + 0.25 * 8
    assert weight == 100


def test_a_temperature_from_validation_reaches_the_test_and_the_saved_model(train, run, demo):
    calibrated = train(epochs=2, calibrate=True)
    (fold,), (plain,) = folds(calibrated), folds(run)
    assert plain["temperature"] is None and "fitted_temperature" not in weights(run)
    assert abs(fold["temperature"] - 1) > 0.01
    for part in ("valid", "test"):
        expected = softmax(np.log(stored(run, part)) / fold["temperature"], axis=1)
        np.testing.assert_allclose(stored(calibrated, part), expected, atol=1e-5)
    model = EmotionClassifier.from_hparams(calibrated.model)
    clip = next(clip for clip in demo.clips if clip.speaker in fold["test_speakers"])
    model.recognizer.familiarity = None  # a fold's file holds probabilities before flattening
    scores = model.predict(clip.path).scores
    ratios = [np.log(scores[label]) for label in model.labels] - np.log(expected[0])
    assert np.abs(ratios).max() < 0.05 < np.abs(np.log(stored(run, "test")[0] / expected[0])).max()


def test_the_final_model_takes_the_median_temperature(train, few_clips):
    run = train(manifest=few_clips, protocol="kfold", folds=3, calibrate=True, epochs=0)
    temperatures = [fold["temperature"] for fold in folds(run)]
    assert weights(run)["fitted_temperature"] == pytest.approx(statistics.median(temperatures))


def test_the_probe_sees_every_view_while_an_epoch_takes_one(train, few_clips, monkeypatch):
    fitted, trained, fit, fit_batch = [], [], RidgeProbe.fit, EmotionBrain.fit_batch
    monkeypatch.setattr(
        RidgeProbe, "fit", lambda self, rows, size: fitted.append(size) or fit(self, rows, size)
    )
    monkeypatch.setattr(
        EmotionBrain,
        "fit_batch",
        lambda self, batch: trained.extend(batch.clips.tolist()) or fit_batch(self, batch),
    )
    train(manifest=few_clips, views=3, one_view_per_epoch=True, refit=False)
    assert (fitted, sorted(trained)) == ([12], [0, 1, 2, 3])
