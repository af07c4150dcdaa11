"""The paper's hparams files hold its sizes, and none of the tuned experts' additions."""

import numpy as np
import pytest
import torch
from torch import nn

from ser_plugins.audio import read_audio
from ser_plugins.experts import Pieces
from ser_plugins.experts.layers import Convolutions, Scaler
from ser_plugins.inference.model_folder import load_model
from ser_plugins.levels import Sequences, stack_levels
from ser_plugins.storage import read_json
from tests.experts.small import LABELS
from tests.exporting.test_export import assert_same, exported_and_saved

SHAPES = {
    "expert1_cnn": {(64, 3, 3, 3), (96, 64, 5, 5), (96, 96, 5, 5), (1024, 768), (2, 2048)},
    "expert2_gru": {(513, 513), (3 * 128, 513)},
    "expert3_crnn": {(64, 3, 3, 3), (96, 96, 5, 5), (1024, 128), (4 * 128, 1044)},
}


@pytest.mark.parametrize(
    ("name", "batch_size", "dropouts", "recurrent_layers"),
    [
        ("expert1_cnn", 100, {0.7}, 0),
        ("expert2_gru", 300, {0.5}, 3),
        ("expert3_crnn", 100, {0.7, 0.5}, 6),
    ],
)
def test_the_published_sizes_and_training(hparams, name, batch_size, dropouts, recurrent_layers):
    paper = hparams(f"{name}_paper")
    network, settings = paper.call("model", labels=LABELS).eval(), paper.settings
    parts = list(network.modules())
    assert SHAPES[name] <= {tensor.shape for tensor in network.state_dict().values()}
    assert {part.p for part in parts if isinstance(part, nn.Dropout)} == dropouts
    assert sum(isinstance(part, nn.RNNBase) for part in parts) == 2 * recurrent_layers
    assert not any(isinstance(part, nn.GroupNorm) for part in parts)
    assert not any(
        getattr(part, "slopes", 0) or getattr(part, "clip_outliers", 0) for part in parts
    )
    assert network.averaging == settings.weight_averaging == network.objective.label_smoothing == 0
    assert not (settings.calibrate or settings.balance_classes or settings.refit)
    optimizer = paper.call("opt_class", params=network.parameters()).defaults
    assert (settings.batch_size, optimizer["lr"], optimizer["weight_decay"]) == (
        batch_size,
        1e-3,
        0,
    )
    waveform = torch.cat([torch.zeros(4000), torch.randn(4000) / 10])
    assert torch.equal(*network.conditioner(waveform), waveform)
    with torch.no_grad():
        assert network.decide(network.run(waveform)).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("expert2_gru_paper", {"components": 4}),
        ("expert3_crnn_paper", {"crnn_dropout": 0, "filters": [2]}),
    ],
)
def test_only_dropout_is_random_in_experts_2_and_3(hparams, name, options):
    network = hparams(name, mel_bands=16, dropout=0, **options).call("model", labels=LABELS)
    if "gru" in name:
        network.pca.axes.normal_(std=0.1)
    features = stack_levels([network.extract(torch.randn(40_000) / 10)])
    torch.testing.assert_close(network.train()(features).logits, network.eval()(features).logits)


def test_expert_3_has_the_same_functionals_as_the_tuned_one(hparams):
    paper, tuned = (hparams(name).values for name in ("expert3_crnn_paper", "expert3_crnn"))
    assert paper["functionals"] == tuned["functionals"]


@pytest.mark.parametrize(("frames", "starts"), [(10, [0]), (63, [0]), (100, [0, 32, 64])])
def test_pieces_on_a_fixed_grid_lie_end_to_end(frames, starts):
    pieces = Pieces(fixed_grid=True)
    clip = Sequences.unpadded(torch.arange(frames)[None, :, None])
    assert pieces.cut(clip, jitter=True)[0][:, 0, 0].tolist() == starts
    assert pieces.draw(clip, 200)[0][:, 0, 0].unique().tolist() == starts
    assert (pieces.cut_waveform(torch.arange(frames * 512))[:, 0] // 512).tolist() == starts


def test_a_fixed_grid_exports_for_any_length(hparams, demo, tmp_path):
    network = hparams("expert1_cnn_paper", image_size=[8, 8], filters=[2]).call(
        "model", labels=LABELS
    )
    models, voice = exported_and_saved(network, tmp_path), read_audio(demo.clips[0].path)
    for samples in (12_000, 80_000):
        assert_same(*(model.predict(np.resize(voice, samples), 16_000) for model in models), 1e-5)


def test_without_slopes_an_image_is_grey():
    convolutions, pieces, seen = Convolutions([2], slopes=False), torch.randn(2, 4, 6), []
    convolutions[0].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    convolutions(pieces)
    assert torch.equal(seen[0], pieces[:, None].expand(-1, 3, -1, -1))


def test_outliers_are_clipped_unless_that_is_off():
    scaled = [Scaler(1, 0, clip)(torch.tensor([9.0])).item() for clip in (True, False)]
    assert scaled == pytest.approx([5, 9])


def test_the_papers_ensemble_trains_saves_and_scores_only_its_rules(hparams, train, few_clips):
    small = {
        "expert1_cnn_paper": {"image_size": [8, 8], "filters": [2]},
        "expert2_gru_paper": {"components": 4, "hidden": 4},
        "expert3_crnn_paper": {"filters": [2], "hidden": 4},
    }
    assert hparams("ensemble_paper").values["members"] == list(small)
    runs = [train(name, manifest=few_clips, mel_bands=8, **own).path for name, own in small.items()]
    run = train("ensemble_paper", members=runs)
    rules = read_json(run.metrics)["ensemble"]["rules"]
    assert list(rules) == ["weighted_vote", "first_scheme", "second_scheme"]
    model = load_model(run.model)
    assert type(model.recognizer.rule).__name__ == "SecondScheme"
