"""The two hparams files that follow a paper."""

import json
import math
from copy import deepcopy
from statistics import mean

import pytest
import torch
from torch.nn.functional import cross_entropy

from ser_plugins import EmotionClassifier
from ser_plugins.corpora import DataOptions, load_dataset
from ser_plugins.fusion import FusionNetwork
from ser_plugins.levels import stack_levels
from ser_plugins.levels.alexnet import as_image
from ser_plugins.model import Batch
from ser_plugins.tasks.base import Targets

LABELS = ["angry", "happy", "neutral", "sad"]


def test_table_1_shapes_with_the_real_encoder(hparams):
    paper = hparams(
        "cross_fusion_paper", encoder="facebook/wav2vec2-base-960h", alexnet_weights=None
    )
    network = paper.call("model", labels=LABELS).eval()
    (segment,) = network.conditioner(torch.randn(20_000))
    with torch.no_grad():
        features = stack_levels([network.extract(segment)])
        levels = {name: level(features[name]) for name, level in network.levels.items()}
        projected, output = network.fuser.projections(levels), network(features)

    def shapes(name):
        return [list(step[name].frames.shape[1:]) for step in (features, levels, projected)]

    assert shapes("mfcc") == [[300, 40], [300, 512], [300, 60]]
    assert shapes("spectrogram") == [[300, 200], [256, 36], [256, 60]]
    assert shapes("wav2vec2") == [[48_000], [149, 768], [149, 60]]
    assert as_image(features["spectrogram"].frames[0]).shape == (3, 256, 384)
    assert (output.embedding.shape, output.logits.shape) == ((1, 120), (1, 4))


@pytest.mark.parametrize("name", ["cross_fusion_paper", "co_attention"])
def test_every_weight_of_every_level_receives_gradient(hparams, name):
    torch.manual_seed(0)
    network = hparams(name, alexnet_weights=None).call("model", labels=LABELS)
    features = stack_levels([network.extract(segment) for segment in torch.randn(2, 48_000)])
    pair = torch.arange(2)
    targets = {task.name: Targets(pair, pair) for task in network.all_tasks()}
    batch = Batch(
        features, pair, targets, pair, torch.ones(2), pair, pair, torch.ones(2, len(LABELS)) > 0
    )
    network.loss(network(features), batch).backward()
    untouched = [
        name
        for name, weight in network.named_parameters()
        if weight.grad is None or not (weight.grad.any() or name.endswith("k_proj.bias"))
    ]
    assert untouched == []


@pytest.mark.parametrize("name", ["cross_fusion_paper", "co_attention"])
def test_one_epoch_lowers_the_saved_models_training_loss(train, few_clips, name, monkeypatch):
    untrained, prepare = [], FusionNetwork.prepare

    def prepare_and_score(network, batches, size):
        (batch,) = batches
        prepare(network, [batch], size)
        with torch.no_grad():
            logits = deepcopy(network).eval()(batch.features).logits
        untrained.append(cross_entropy(logits, batch.emotions).item())

    monkeypatch.setattr(FusionNetwork, "prepare", prepare_and_score)
    run = train(name, manifest=few_clips, alexnet_weights=None, calibrate=False)
    (fold,) = json.loads(run.metrics.read_text())["folds"]
    clips = load_dataset(DataOptions(manifest=few_clips)).clips
    model = EmotionClassifier.from_hparams(run.model)
    trained_on = [clip for clip in clips if clip.speaker in fold["train_speakers"]]
    losses = [-math.log(model.predict(clip.path).scores[clip.label]) for clip in trained_on]
    assert mean(losses) < untrained[0] - 0.002
