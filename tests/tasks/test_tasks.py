import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.evaluation.metrics import score
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.fusion import Concatenation, FusionNetwork
from ser_plugins.levels import MfccLevel
from ser_plugins.model import Batch, Output
from ser_plugins.storage import read_json
from ser_plugins.tasks import Classification, Emotion, Gender, Task
from ser_plugins.tasks.base import Targets
from ser_plugins.tasks.heads import AuxiliaryHead
from ser_plugins.training.migration import upgrade_predictions

CLIP = Clip(Path("a.wav"), "sad", speaker="ana", gender="male")


class Speaker(Classification):
    def class_of(self, clip):
        return clip.speaker


class Valence(Task):
    def target(self, clip):
        return {"happy": 1.0, "sad": -1.0}.get(clip.label)

    def loss(self, outputs, targets):
        return (outputs[:, 0] - targets).square().mean()

    def score(self, predictions, targets):
        return {"r": np.corrcoef(predictions[:, 0], targets)[0, 1], "clips": len(targets)}


class Votes(Emotion):
    def target(self, clip):
        return [0.75 if label == clip.label else 0.25 for label in self.classes]


def network(*tasks):
    parts = Conditioner(), {"mfcc": MfccLevel(hidden=2)}, Concatenation()
    return FusionNetwork(["angry", "sad"], *parts, tasks=tasks)


def loss(model, output, label_mask=((True, True),)):
    targets = {task.name: Targets.of([task.target(CLIP)]) for task in model.all_tasks()}
    one = torch.tensor([1])
    batch = Batch({}, one, targets, one, torch.tensor([2.0]), one, one, torch.tensor(label_mask))
    return model.loss(output, batch).item()


def test_a_rating_that_half_of_the_clips_lack_is_learned(train, demo, tmp_path):
    (hparams := tmp_path / "rated.yaml").write_text(
        "model: !name:ser_plugins.fusion.FusionNetwork\n"
        "  conditioner: !new:ser_plugins.audio.conditioning.Conditioner\n"
        "  levels: {mfcc: !new:ser_plugins.levels.MfccLevel "
        "{hidden: 8, layers: 1, dropout: 0.0, stack: 8, standardize: true}}\n"
        "  fuser: !new:ser_plugins.fusion.Concatenation {width: 16}\n"
        f"  tasks: [!new:{__name__}.Valence [valence, 1]]\n"
        "opt_class: !name:torch.optim.Adam {lr: 0.03}\n"
    )
    options = {"epochs": 4, "batch_size": 8, "refit": False, "output_folder": tmp_path / "run"}
    metrics = read_json(train(hparams, **options).metrics)
    tested = [clip for clip in demo.clips if clip.speaker in metrics["folds"][0]["test_speakers"]]
    assert metrics["valence_clips"] == len(tested) / 2
    assert metrics["valence_r"] > 0.8, metrics["valence_r"]
    assert read_json(train(hparams, **options).metrics) == metrics  # from the fold's file


def test_each_tasks_loss_is_added_with_its_weight():
    model = network(Speaker("speaker", ["ana", "bo", "cy"], alpha=0.5))
    auxiliary = {"gender": torch.zeros(1, 2), "speaker": torch.zeros(1, 3)}
    expected = 2 * math.log(2) + 0.1 * math.log(2) + 0.5 * math.log(3)
    assert loss(model, Output(torch.zeros(1, 2), None, auxiliary)) == pytest.approx(expected)


def test_label_smoothing_pulls_towards_the_labels_that_the_corpus_has():
    parts = ["angry", "sad", "bored"], Conditioner(), {"mfcc": MfccLevel(hidden=2)}, Concatenation()
    output = Output(torch.tensor([[0.1, 0.9, 5]]).log(), None)
    expected = -2 * (math.log(0.9) + 0.2 * (math.log(0.1) + math.log(0.9)) / 2)
    model = FusionNetwork(*parts, label_smoothing=0.2)
    assert loss(model, output, [[True, True, False]]) == pytest.approx(expected)
    with pytest.raises(SettingsError, match="label_smoothing"):
        FusionNetwork(*parts, label_smoothing=1)


def test_a_subclass_of_emotion_replaces_the_main_task():
    output = Output(torch.tensor([[0.1, 0.9]]).log(), None, {"gender": torch.zeros(1, 2)})
    expected = -2 * (0.25 * math.log(0.1) + 0.75 * math.log(0.9)) + 0.1 * math.log(2)
    assert loss(network(Votes()), output) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["gender", "emotion", "probe", "share", "training", "a.b"])
def test_a_name_that_the_network_cannot_give_is_refused(name):
    with pytest.raises(SettingsError, match="cannot be named"):
        network(Speaker(name, ["ana", "bo"]))


def test_a_class_that_the_task_lacks_is_refused():
    with pytest.raises(DataError, match=r"a\.wav: the task speaker has no class 'ana'"):
        Speaker("speaker", ["bo", "cy"]).target(CLIP)


def test_fixed_alpha_weights_the_known_genders_only():
    logits = torch.randn(3, 2)
    loss = AuxiliaryHead(Gender(0.1), 4).loss(logits, Targets.of([0, None, 1]))
    torch.testing.assert_close(loss, 0.1 * cross_entropy(logits[::2], torch.tensor([0, 1])))


@pytest.mark.parametrize("mode", ["fixed", "uncertainty"])
def test_no_known_gender_gives_no_loss_and_gradients_of_zero(mode):
    head = AuxiliaryHead(Gender(0.1, mode), 4)
    loss = head.loss(head(torch.randn(2, 4)), Targets.of([None, None]))
    loss.backward()
    assert loss == 0
    assert not any(weight.grad.any() for weight in head.parameters())


def test_learned_alpha_settles_at_the_tasks_precision_rather_than_zero():
    head = AuxiliaryHead(Gender(0.1, "uncertainty"), 4)
    assert head.log_alpha.exp().item() == pytest.approx(0.1)
    optimizer = torch.optim.SGD([head.log_alpha], lr=1.0)
    for _ in range(50):
        optimizer.zero_grad()
        head.loss(torch.zeros(1, 2), Targets.of([0])).backward()
        optimizer.step()
    assert head.log_alpha.exp().item() == pytest.approx(1 / (2 * math.log(2)), rel=1e-3)


def test_the_genders_of_an_earlier_run_are_scored_stored_and_joined():
    clips = [CLIP, replace(CLIP, label="angry"), replace(CLIP, gender=None)]
    stored = {"labels": ["angry", "sad"], "digests": [""] * 3, "probabilities": [[0.5, 0.5]] * 3}

    def fold(genders):
        old = Predictions.from_data(
            upgrade_predictions(stored | {"genders": genders}, clips), clips
        )
        return Predictions.from_data(json.loads(json.dumps(old.to_data())), clips)

    half_right, right = fold(["male", "female", "female"]), fold(["male"] * 3)
    assert score(half_right)["gender_ua"] == 0.5
    assert score(Predictions.join([half_right, right]))["gender_ua"] == 0.75
    assert "gender_ua" not in score(Predictions.join([right, fold(None)]))


@pytest.mark.parametrize("task", [Emotion(), Votes()])
def test_a_label_that_the_corpus_lacks_costs_nothing(task):
    parts = Conditioner(), {"mfcc": MfccLevel(hidden=2)}, Concatenation()
    model = FusionNetwork(["angry", "sad", "bored"], *parts, tasks=[task])
    low, high = (Output(torch.tensor([[0.0, 1, bored]]), None) for bored in (-5, 5))
    assert loss(model, low, [[True, True, False]]) == loss(model, high, [[True, True, False]]) < 2
    assert loss(model, high, [[True] * 3]) > 4
