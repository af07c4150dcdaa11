"""A model knows when speech is unlike its training data, and says so everywhere."""

import csv
import json

import numpy as np
import pytest
import soundfile
import torch
from speechbrain.inference.classifiers import EncoderClassifier

from ser_plugins import EmotionClassifier
from ser_plugins.audio import read_audio
from ser_plugins.levels.familiarity import Familiarity
from ser_plugins.storage import read_json

FRAMES = torch.tensor(100)


def fit(statistics, speakers):
    clips = torch.arange(len(statistics))
    return Familiarity.fit(statistics, torch.full_like(clips, FRAMES), clips, speakers, clips >= 0)


@pytest.fixture(scope="module")
def strange(demo, tmp_path_factory):
    """A training clip, without its bass."""
    path = tmp_path_factory.mktemp("strange") / "strange.wav"
    soundfile.write(path, np.diff(read_audio(demo.clips[0].path), 3), 16_000, "FLOAT")
    return path


def test_new_speakers_pass_and_a_shift_off_the_data_does_not():
    torch.manual_seed(0)
    speakers = torch.arange(1200) // 30
    factors = torch.randn(1200, 20) + torch.randn(40, 20)[speakers]
    statistics = factors @ torch.randn(20, 300) + torch.randn(1200, 300)
    familiarity = fit(statistics[:600], speakers[:600])
    assert 0 < (familiarity(statistics[600:], FRAMES) > 1).float().mean() < 0.08
    # This shift is small beside the data's own spread, so the plain norm would miss it.
    assert (familiarity(statistics[600:] + torch.randn(300), FRAMES) > 1).float().mean() > 0.95


def test_being_short_makes_no_speech_unfamiliar():
    torch.manual_seed(0)
    frames = torch.randn(800, FRAMES, 50)
    familiarity = fit(frames[:400].mean(1), torch.arange(400) % 8)
    assert (familiarity(frames[400:, :25].mean(1), FRAMES // 4) > 1).float().mean() < 0.1


@pytest.mark.parametrize("count", [12, 60, 300])
def test_no_training_clip_can_be_rebuilt_from_what_is_stored(count):
    torch.manual_seed(0)
    statistics = torch.randn(count, 2000)
    familiarity = fit(statistics, torch.arange(count) % 4)
    kept = (statistics - familiarity.mean) / familiarity.scale @ familiarity.components
    assert kept.square().sum(1).max() < 0.5 * 2000


def test_unfamiliar_speech_keeps_its_label_and_loses_its_confidence(run, classifier, demo, strange):
    blind = EmotionClassifier.from_hparams(run.model)
    blind.recognizer.familiarity = None
    known = demo.clips[0].path
    assert not classifier.predict(known).unfamiliar
    assert classifier.predict(known).scores == pytest.approx(blind.predict(known).scores)
    found, plain = classifier.predict(strange), blind.predict(strange)
    assert (found.unfamiliar, found.label, plain.distance) == (True, plain.label, None)
    assert found.scores[found.label] < min(plain.scores[plain.label], 0.8)
    stock = EncoderClassifier.from_hparams(run.model).classify_file(str(strange))[0][0].exp()
    assert stock.tolist() == pytest.approx([*found.scores.values()], abs=1e-4)
    assert {stretch.unfamiliar for stretch in classifier.timeline(strange)} == {True}


def test_every_format_shows_it(ser, run, demo, strange):
    def predict(*options):
        return ser("predict", "--model", run.model, demo.clips[0].path, strange, *options)

    _, table, note = predict()
    assert [line.endswith("(unfamiliar)") for line in table.splitlines()] == [False, True]
    assert "unlike the model's training data" in note
    rows = map(json.loads, predict("--format", "jsonl")[1].splitlines())
    assert [row["unfamiliar"] for row in rows] == [False, True]
    rows = csv.DictReader(predict("--format", "csv")[1].splitlines())
    assert [row["unfamiliar"] for row in rows] == ["False", "True"]


def test_an_evaluation_counts_it(ser, run, demo, strange, tmp_path):
    manifest = tmp_path / "clips.csv"
    manifest.write_text(f"path,label\n{demo.clips[0].path},sad\n{strange},angry\n")
    output = tmp_path / "scores"
    ser("evaluate", "--model", run.model, "--manifest", manifest, "--output_folder", output)
    metrics = read_json(output / "metrics.json")
    assert metrics["unfamiliar"] == 0.5
    assert any(note.startswith("50% of the clips are unfamiliar") for note in metrics["notes"])
