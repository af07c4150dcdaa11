"""Training on a GPU. Every test here skips without one."""

import csv
import json

import pytest
import torch
from safetensors.torch import load_file
from speechbrain import Stage

from ser_plugins import EmotionClassifier
from ser_plugins.training.brain import EmotionBrain
from ser_plugins.training.hparams import built_in_hparams

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

NETWORKS = [name for name in built_in_hparams() if not name.startswith("ensemble")]
FINE_TUNED = ("cross_fusion_paper", "co_attention")


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def tiny_whisper(tmp_path_factory):
    from transformers import WhisperConfig, WhisperModel

    layers = {"encoder_layers": 8, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
    folder = tmp_path_factory.mktemp("whisper")
    WhisperModel(WhisperConfig(d_model=16, decoder_layers=0, **layers)).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def cold_cache(few_clips, tmp_path, monkeypatch):
    monkeypatch.setenv("SER_CACHE", str(tmp_path / "cache"))


def assert_the_cpu_gives_its_scores(run):
    model = EmotionClassifier.from_hparams(run.model, run_opts={"device": "cpu"})
    rows = list(csv.DictReader(run.predictions.read_text().splitlines()))
    scores = [model.predict(row["path"]).scores["sad"] for row in rows]
    assert scores == pytest.approx([float(row["p_sad"]) for row in rows], abs=0.01)


@pytest.mark.parametrize("name", NETWORKS)
def test_it_trains_resumes_and_agrees_with_the_cpu(
    train, hparams, few_clips, tiny_whisper, tmp_path, monkeypatch, name
):
    options = {"manifest": few_clips, "epochs": 2, "batch_size": 3, "refit": False}
    options |= {"weight_averaging": 0.5, "ckpt_interval_minutes": 0, "device": "cuda"}
    built_in = hparams(name).values
    options |= {"alexnet_weights": None} if "alexnet_weights" in built_in else {}
    if name in ("cross_fusion_fast", "cross_fusion_best"):
        options["second_encoder" if "second_encoder" in built_in else "encoder"] = tiny_whisper
    epochs, start = [], EmotionBrain.on_stage_start

    def killed_once(brain, stage, epoch):
        epochs.extend([epoch] * (stage == Stage.TRAIN))
        if epochs == [1, 2]:
            raise Killed
        start(brain, stage, epoch)

    monkeypatch.setattr(EmotionBrain, "on_stage_start", killed_once)
    with pytest.raises(Killed):
        train(name, output_folder=tmp_path / "run", **options)
    run = train(name, output_folder=tmp_path / "run", **options)
    assert epochs == [1, 2, 2]
    assert run.identity()["precision"] == ("bf16" if name in FINE_TUNED else "fp32")
    assert_the_cpu_gives_its_scores(run)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_fine_tuning_under_a_probe_in_mixed_precision(train, few_clips, precision):
    options = {"freeze": False, "calibrate": True, "device": "cuda"}
    assert_the_cpu_gives_its_scores(train(manifest=few_clips, precision=precision, **options))


def test_it_learns_what_the_cpu_learns(train, steady, few_clips):
    runs = [train(steady, manifest=few_clips, epochs=3, device=name) for name in ("cuda", "cpu")]
    weights = [load_file(run.model / "model.safetensors") for run in runs]
    torch.testing.assert_close(*weights, atol=5e-3, rtol=5e-3)
    on_cuda, on_cpu = (json.loads(run.metrics.read_text())["log_loss"] for run in runs)
    assert on_cuda == pytest.approx(on_cpu, abs=0.01)
