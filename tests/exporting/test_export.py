"""An exported file answers as its model does, alone, and a model that cannot be one says why."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from transformers import AutoModel

from ser_plugins import EmotionClassifier
from ser_plugins.audio import read_audio, streams
from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.ensemble import Ensemble, SoftCombination, WeightedVote
from ser_plugins.errors import AudioError, ModelError
from ser_plugins.exporting.writing import export_model
from ser_plugins.fusion import CoAttention, Concatenation, FusionNetwork, RidgeProbe
from ser_plugins.inference.loading import open_model
from ser_plugins.inference.model_folder import SavedModel, save_model
from ser_plugins.levels import (
    AlexNetLevel,
    EncoderLevel,
    Extractor,
    Features,
    Level,
    Wav2Vec2,
    Whisper,
)

ROOT = Path(__file__).parents[2]
RATE = 16_000
LABELS = ["angry", "happy", "neutral", "sad"]


@pytest.fixture(scope="module")
def model(run):
    """The trained model with short segments, and a fusion head so loud that every level counts."""
    model = EmotionClassifier.from_hparams(run.model, run_opts={"device": "cpu"})
    torch.manual_seed(0)
    model.recognizer.begin_epoch(1)
    model.recognizer.emotion.weight.normal_(std=0.05)
    model.recognizer.probe.weight *= 0.1
    model.recognizer.conditioner.segment_length = 3 * RATE
    model.recognizer.calibrate(1.7)
    return model


@pytest.fixture(scope="module")
def file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    export_model(SavedModel(model.recognizer, model.about), path)
    return path


@pytest.fixture(scope="module")
def exported(file):
    return open_model(file)


@pytest.fixture(scope="module")
def voice(demo):
    return read_audio(demo.clips[0].path)


def assert_same(found, expected, tolerance=1e-3):
    assert found.scores == pytest.approx(expected.scores, abs=tolerance)
    assert found.distance == pytest.approx(expected.distance, abs=tolerance)


def exported_and_saved(recognizer, folder):
    save_model(folder / "model", recognizer.eval(), {})
    export_model(SavedModel(recognizer, {}), folder / "model.onnx")
    saved = EmotionClassifier.from_hparams(folder / "model", run_opts={"device": "cpu"})
    return open_model(folder / "model.onnx"), saved


@pytest.mark.parametrize("seconds", [0.4, 1.2, 7, 19])
def test_it_answers_as_the_model_does_at_any_length(model, exported, demo, seconds, monkeypatch):
    monkeypatch.setattr(streams, "_LONGEST", 8 * RATE)  # 19 s become several passages
    parts = [np.pad(read_audio(clip.path), (0, 2 * RATE)) for clip in demo.clips[::20]]
    audio = np.concatenate(parts)[: round(seconds * RATE)]
    expected = model.predict(audio, RATE)
    assert expected.label
    assert_same(exported.predict(audio, RATE), expected)


def test_it_labels_many_and_enrols(model, file, demo, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    exported = open_model(file)
    paths = [clip.path for clip in demo.clips[:5]]
    voice = exported.enroll(paths[1:])
    for name, expected in ((name, model.enroll(paths[1:])[name]) for name in voice.dtype.names):
        np.testing.assert_allclose(voice[name], expected, atol=1e-3)
    voice["posteriors"] = np.eye(4)  # clips are trusted only in mixed moods
    found, missing, silent = exported.predict_many(
        [paths[0], "missing.wav", np.zeros(RATE)], RATE, voice=voice
    )
    assert_same(found, model.predict(paths[0], voice=voice))
    assert found.scores != pytest.approx(exported.predict(paths[0]).scores, abs=0.01)
    assert isinstance(missing, AudioError) and silent.label is None
    assert (exported.labels, exported.about) == (model.labels, model.about)


def test_the_documented_program_runs(model, file, demo, capsys):
    text = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    (program,) = re.findall(r"```python\n(import json, onnxruntime.*?)```", text, re.DOTALL)
    assert len(list(filter(None, program.splitlines()))) == 5
    clip = demo.clips[-1].path
    exec(program.replace('"model.onnx"', repr(str(file))).replace('"clip.wav"', repr(str(clip))))
    label, probability = capsys.readouterr().out.split()
    expected = model.predict(clip)
    assert label == expected.label
    assert float(probability) == pytest.approx(expected.scores[label], abs=1e-3)


def test_the_graph_itself_flags_and_flattens_unfamiliar_speech(model, exported, demo):
    known = read_audio(demo.clips[0].path)
    for audio, unfamiliar in ((known, False), (np.diff(known, 3), True)):
        found, expected = exported.run(audio), model.predict(audio, RATE)
        assert found["unfamiliar"] == expected.unfamiliar == unfamiliar
        assert found["probabilities"] == pytest.approx([*expected.scores.values()], abs=1e-3)


def test_ser_predict_runs_it_without_any_slow_import(model, file, demo, python):
    slow = ("torch", "onnx", "scipy", "sklearn", "transformers", "huggingface_hub", "matplotlib")
    program = f"import sys; sys.modules.update(dict.fromkeys({slow}))\n"
    program += "from ser_plugins.cli import main; main()"
    clip = demo.clips[0].path
    row = python("-c", program, "predict", "--model", file, "--format", "jsonl", clip)
    assert json.loads(row)["scores"] == pytest.approx(model.predict(clip).scores, abs=1e-3)


def test_the_file_is_standard_and_tells_nothing_of_this_machine(file, run):
    onnx.checker.check_model(file)
    content = file.read_bytes()
    for private in (str(ROOT), str(run.path.parent), "site-packages", ".py"):
        assert not re.search(re.escape(private.encode()) + rb'[/"(:]', content)


def test_a_file_that_is_not_an_export_is_refused(file, tmp_path):
    path, graph = tmp_path / "other.onnx", onnx.load(file)
    sound = {entry.key: entry.value for entry in graph.metadata_props}
    with pytest.raises(ModelError, match="no model file"):
        open_model(path)
    path.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(ModelError, match="cannot load"):
        open_model(path)
    for metadata, fault in [
        ({}, "not written by"),
        ({"ser_format": "3"}, "newer"),
        ({"ser_format": "1"}, "damaged"),
        (sound | {"labels": '["a", "b", "c", "a"]'}, "damaged"),
        (sound | {"labels": '["a", "b", "c"]'}, "damaged"),
        (sound | {"about": "null"}, "damaged"),
    ]:
        onnx.helper.set_model_props(graph, metadata)
        onnx.save(graph, path)
        with pytest.raises(ModelError, match=fault):
            open_model(path)


def test_a_plugin_that_freezes_the_length_fails_the_check_and_spoils_no_file(tmp_path):
    class PerSample(Extractor):
        def forward(self, waveform):
            return Features(waveform[:, None] * len(waveform))

    levels = {"level": Level(PerSample(), width=1)}
    network = FusionNetwork(LABELS, Conditioner(segment_seconds=1), levels, Concatenation())
    path = tmp_path / "model.onnx"
    path.write_text("earlier")
    with pytest.raises(ModelError, match="failed its check"):
        export_model(SavedModel(network.eval(), {}), path)
    assert [(left.name, left.read_text()) for left in tmp_path.iterdir()] == [
        (path.name, "earlier")
    ]


def test_opensmile_is_refused_by_name(hparams, ser, tmp_path):
    save_model(tmp_path / "model", hparams("expert3_crnn").call("model", labels=LABELS), {})
    status, _, error = ser("export", "--model", tmp_path, "--output", tmp_path / "a.onnx")
    assert (status, "openSMILE" in error, (tmp_path / "a.onnx").exists()) == (1, True, False)


def test_only_an_onnx_file_is_written(run, ser, tmp_path):
    status, _, error = ser("export", "--model", run.model, "--output", tmp_path / "clip.wav")
    assert (status, "ends in .onnx" in error) == (1, True)


@pytest.mark.parametrize(
    ("rule", "members"),
    [
        (WeightedVote, {"expert1_cnn": {}, "expert2_gru": {}}),
        (SoftCombination, {"expert2_gru": {}, "expert3_crnn": {"functionals": None}}),
    ],
)
def test_an_ensemble_of_experts_exports_with_its_opinions(hparams, rule, members, voice, tmp_path):
    torch.manual_seed(0)
    experts = {
        name: hparams(name, **members[name]).call("model", labels=LABELS) for name in members
    }
    experts["expert2_gru"].pca.axes.normal_(std=0.01)
    for number, expert in enumerate(experts.values()):
        vars(expert.conditioner).update(vars(Conditioner(segment_seconds=2 + number)))
    audio = np.resize(voice, 5 * RATE)
    models = exported_and_saved(Ensemble(experts, rule()), tmp_path)
    found, expected = (model.predict(audio, RATE) for model in models)
    assert_same(found, expected)
    for name in members:
        assert_same(found.members[name], expected.members[name])


def test_the_papers_parts_export(tiny_encoder, voice, tmp_path):
    torch.manual_seed(0)
    levels = {
        "spectrogram": AlexNetLevel(weights=None),
        "wav2vec2": EncoderLevel(Wav2Vec2(str(tiny_encoder), layers=1), freeze=False),
    }
    conditioner = Conditioner(None, False, segment_seconds=0.7, fixed_length=True)
    fuser = CoAttention({"spectrogram": 256, "wav2vec2": 34}, width=8)
    models = exported_and_saved(FusionNetwork(LABELS, conditioner, levels, fuser), tmp_path)
    assert_same(*(model.predict(voice, RATE) for model in models), tolerance=1e-5)


def test_int8_is_smaller_and_close(ser, voice, tmp_path):
    torch.manual_seed(0)
    sizes = {"d_model": 256, "encoder_ffn_dim": 512, "encoder_attention_heads": 4}
    config = {"model_type": "whisper", "encoder_layers": 1, "max_source_positions": 300} | sizes
    config |= {"vocab_size": 4, "pad_token_id": 0}
    AutoModel.from_config(Whisper(config=config).config).half().save_pretrained(tmp_path / "fp16")
    levels = {
        "whisper": EncoderLevel(Whisper(str(tmp_path / "fp16"), padding_keys=True), units=True)
    }
    network = FusionNetwork(
        LABELS, Conditioner(segment_seconds=1), levels, Concatenation(), RidgeProbe()
    )
    network.probe.weight.normal_(std=0.02)
    save_model(tmp_path / "model", network, {})
    path = tmp_path / "int8.onnx"
    assert ser("export", "--model", tmp_path, "--output", path, "--int8")[0] == 0
    assert path.stat().st_size < 0.7 * 4 * sum(map(torch.numel, network.state_dict().values()))
    assert_same(*(open_model(source).predict(voice, RATE) for source in (path, tmp_path)), 0.01)
