"""The default model with its real encoder, on part of EmoDB."""

import csv
import json

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from ser_plugins import EmotionClassifier
from ser_plugins.audio import find_audio, read_audio
from ser_plugins.corpora import DataOptions, load_dataset
from ser_plugins.inference.loading import open_model

LABELS = ("angry", "neutral", "sad")


@pytest.fixture(scope="module")
def real_run(train, real_data, write_manifest):
    emodb = load_dataset(DataOptions(data_folder=real_data / "emodb", labels=LABELS))
    longest_first = sorted(emodb.clips, key=lambda clip: -clip.duration)
    shortest = {(clip.speaker, clip.label): clip for clip in longest_first}
    return train(manifest=write_manifest(shortest.values()), encoder="facebook/wav2vec2-base-960h")


@pytest.fixture(scope="module")
def model(real_run):
    return EmotionClassifier.from_hparams(real_run.model)


def scores(model, *audio):
    return np.array(list(model.predict(*audio).scores.values()))


def test_it_recognises_new_speakers_and_the_saved_model_agrees(real_run, model):
    assert json.loads(real_run.metrics.read_text())["ua"] > 0.8
    for row in csv.DictReader(real_run.predictions.read_text().splitlines()):
        expected = [float(row[f"p_{label}"]) for label in LABELS]
        np.testing.assert_allclose(scores(model, row["path"]), expected, atol=1e-3)


def test_batch_gain_and_silence_change_nothing(model, real_data):
    short, long = (read_audio(real_data / f"emodb/wav/{n}.wav") for n in ("03a01Fa", "03b01Lb"))
    expected = scores(model, short, 16_000)
    batch = pad_sequence([torch.tensor(short), torch.tensor(long)], batch_first=True)
    batched = model.classify_batch(batch, torch.tensor([len(short) / len(long), 1]))[0][0].exp()
    altered = scores(model, np.pad(0.01 * short, 50_000), 16_000)
    np.testing.assert_allclose([batched.cpu(), altered], [expected, expected], atol=1e-4)


def test_a_48_khz_stereo_original_scores_like_its_mono_copy(model, real_data):
    name = "03-01-02-01-01-02-01"
    original = scores(model, real_data / f"ravdess-48k/{name}.wav")
    copy = scores(model, real_data / f"ravdess/Actor_01/{name}.flac")
    np.testing.assert_allclose(original, copy, atol=0.05)


@pytest.mark.slow
def test_int8_hardly_moves_the_log_odds_of_real_speech(real_run, model, real_data, ser, tmp_path):
    path = tmp_path / "int8.onnx"
    assert ser("export", "--model", real_run.model, "--output", path, "--int8")[0] == 0
    clips = find_audio(real_data / "ravdess")[::90]
    exact, rounded = (
        np.log([list(prediction.scores.values()) for prediction in each.predict_many(clips)])
        for each in (model, open_model(path))
    )
    error, size = (odds.var(axis=1).mean() ** 0.5 for odds in (rounded - exact, exact))
    assert error < 0.018 * size  # it is 0.012, and 0.026 with plain rounding
