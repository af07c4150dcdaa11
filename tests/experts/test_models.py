import csv
import re
import sys

import pytest
import torch

from ser_plugins import EmotionClassifier
from ser_plugins.audio import read_audio
from ser_plugins.errors import SettingsError
from ser_plugins.levels import stack_levels
from ser_plugins.model import Batch
from ser_plugins.storage import read_json
from tests.experts.small import EXPERTS, LABELS

VARIANTS = [
    *((name, {}) for name in EXPERTS),
    ("expert1_cnn", {"loss": "squared_error", "image_size": [20, 30]}),
    ("expert1_cnn", {"channels": "[!new:ser_plugins.experts.Augmentation {}]", "filters": [4, 6]}),
    ("expert2_gru", {"bidirectional": False, "layers": 1, "pooling": "last"}),
    ("expert3_crnn", {"functionals": None}),
    ("expert3_crnn", {"crnn": None}),
]


@pytest.fixture
def build(hparams):
    return lambda name, **options: hparams(name, **options).call("model", labels=LABELS)


def noise_batch(network, *seconds):
    segments = [network.extract(0.05 * torch.randn(int(16000 * length))) for length in seconds]
    rows = torch.arange(len(seconds))
    columns = rows, torch.ones(len(rows)), rows, rows, torch.ones(len(rows), len(LABELS)) > 0
    return segments, Batch(stack_levels(segments), rows, {}, *columns)


def backward(network, batch):
    network.train().zero_grad()
    network.loss(network(batch.features, batch.speakers), batch).backward()
    return {
        name: parameter.grad is not None and bool(parameter.grad.any())
        for name, parameter in network.named_parameters()
        if parameter.requires_grad
    }


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_every_layer_learns_and_padding_changes_no_score(build, name, options):
    network = build(name, **options).eval()
    segments, batch = noise_batch(network, 0.1, 1.2, 2.1)
    network.prepare([batch], 3)
    alone = torch.cat([network(stack_levels([segment])).logits for segment in segments])
    assert all(backward(network.clone(), batch).values())
    for level in batch.features.values():
        level.frames[~level.mask] = 1000
    torch.testing.assert_close(network(batch.features).logits, alone)


def test_a_warm_start_trains_the_crnn_alone_for_its_epochs(build):
    network = build("expert3_crnn", functionals=None, warm_start_epochs=2).eval()
    _, batch = noise_batch(network, 1.5, 1.5)
    network.prepare([batch], 2)
    for epoch in (1, 2):
        network.begin_epoch(epoch)
        assert all(moved == (".crnn." in name) for name, moved in backward(network, batch).items())
    network.begin_epoch(3)
    assert all(backward(network, batch).values())


def test_a_saved_expert_repeats_its_test_predictions(expert_run):
    model = EmotionClassifier.from_hparams(expert_run.model)
    with expert_run.predictions.open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) >= 4
    for row in rows[:4]:
        tested = {label: float(row[f"p_{label}"]) for label in LABELS}
        assert model.predict(row["path"]).scores == pytest.approx(tested, abs=2e-3)


def test_gain_and_added_silence_change_nothing(expert_run, demo):
    model = EmotionClassifier.from_hparams(expert_run.model)
    samples = torch.tensor(read_audio(demo.clips[0].path))
    altered = torch.nn.functional.pad(samples / 4, (20000, 9000))
    expected = model.predict(samples, 16000).scores
    assert model.predict(altered, 16000).scores == pytest.approx(expected, abs=1e-4)


def test_only_a_model_that_uses_opensmile_carries_its_licence(expert_run):
    about = read_json(expert_run.model / "model.json")["about"]
    warned = any("openSMILE" in note and "research only" in note for note in about["notes"])
    assert warned == (about["hparams"] == "expert3_crnn")


def test_without_opensmile_the_error_names_the_extra(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "opensmile", None)
    with pytest.raises(SettingsError, match=re.escape(".[experts]")):
        build("expert3_crnn")
    assert build("expert3_crnn", functionals=None).extractors().keys() == {"spectrogram"}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("expert1_cnn", {"high_arousal": ["angry"]}, "arousal of 'happy'"),
        ("expert1_cnn", {"image_size": [310]}, "two numbers"),
        ("expert1_cnn", {"filters": [8, 0]}, "a count above 0"),
        ("expert1_cnn", {"loss": "hinge"}, "choose cross_entropy or squared_error"),
        ("expert2_gru", {"components": 65}, "has 1 to 64"),
        ("expert2_gru", {"summaries": ["median"]}, "mean, deviation, change"),
        ("expert2_gru", {"piece_seconds": 0.01}, "at least 0.1"),
        ("expert2_gru", {"piece_hop_seconds": 2}, "at most --piece_seconds"),
        ("expert3_crnn", {"crnn": None, "functionals": None}, "needs its crnn"),
        ("expert3_crnn", {"functionals": "{my.conf: null}"}, "no feature set 'my.conf'"),
        ("expert3_crnn", {"functionals": "{IS10: [pitch]}"}, "IS10 has no feature 'pitch'"),
    ],
)
def test_impossible_settings_are_explained(build, name, options, message):
    with pytest.raises(SettingsError, match=message):
        build(name, **options)
