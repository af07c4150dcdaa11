"""Ratings and votes from the command line, through a run and out of every door."""

import csv
import io
import json

import numpy as np
import pytest
import torch

from ser_plugins import EmotionClassifier
from ser_plugins.audio import read_audio
from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.inference.loading import open_model
from ser_plugins.publishing import model_card
from ser_plugins.publishing.privacy import public_facts
from ser_plugins.storage import read_json
from tests.servers import serving

AROUSAL = {"angry": 90, "happy": 70, "neutral": 40, "sad": 10}
MODEL = """\
model: !name:ser_plugins.fusion.FusionNetwork
  conditioner: !new:ser_plugins.audio.conditioning.Conditioner
  levels:
    encoder: !new:ser_plugins.levels.EncoderLevel
      encoder: !new:ser_plugins.levels.Wav2Vec2 {{source: {}, layers: 1}}
  fuser: !new:ser_plugins.fusion.Concatenation {{width: 8}}
  probe: !new:ser_plugins.fusion.RidgeProbe
  fusion_share: 0.2
  label_smoothing: 0.1
opt_class: !name:torch.optim.Adam {{lr: 0.01}}
min_epochs: 1
calibrate: true
"""


@pytest.fixture(scope="module")
def manifest(demo, tmp_path_factory):
    """Two raters, who disagree on every fifth clip. Every third clip lacks its valence."""
    rows = ["path,speaker,rater1,rater2,arousal,valence"]
    for n, clip in enumerate(demo.clips[::2]):
        second = clip.label if n % 5 else "sad"
        ratings = f"{AROUSAL[clip.label] + n % 7},{n % 4 - 2 if n % 3 else ''}"
        rows.append(f"{clip.path},{clip.speaker},{clip.label},{second},{ratings}")
    (path := tmp_path_factory.mktemp("rated") / "rated.csv").write_text("\n".join(rows))
    return path


@pytest.fixture(scope="module")
def train_rated(train, manifest, tiny_encoder):
    (hparams := manifest.with_name("small.yaml")).write_text(MODEL.format(tiny_encoder))
    return lambda **options: train(hparams, manifest=manifest, **options)


@pytest.fixture(scope="module")
def alone(train_rated):
    return train_rated(tasks="arousal,valence")


@pytest.fixture(scope="module")
def both(train_rated):
    return train_rated(tasks="label,arousal", columns="label=rater*")


@pytest.fixture(scope="module")
def model(alone):
    return EmotionClassifier.from_hparams(alone.model)


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_ratings_alone_are_learned_scored_and_predicted_alike(alone, model, train_rated):
    metrics, rows = read_json(alone.metrics), table(alone.predictions.read_text())
    assert metrics["ccc"]["arousal"] > 0.5 and "ua" not in metrics
    assert metrics["parts"]["probe"]["ccc"] != metrics["parts"]["fusion"]["ccc"]
    assert {row["rated_valence"] for row in rows} >= {"", "-2.0"}
    found = model.predict(rows[0]["path"])
    assert (found.label, found.scores, found.has_speech) == (None, {}, True)
    assert found.ratings["arousal"] == pytest.approx(float(rows[0]["predicted_arousal"]), abs=0.1)
    assert not model.predict(np.zeros(16000), 16000).has_speech
    assert (alone.path / "report.html").read_text().count("Rated arousal") == 1
    again = train_rated(tasks="valence,arousal", output_folder=alone.path)
    assert read_json(again.metrics) == metrics
    with pytest.raises(SettingsError, match="different ratings"):
        train_rated(tasks="arousal", output_folder=alone.path)


def test_votes_are_trained_on_unless_the_majority_is_asked_for(both, train_rated, ser):
    metrics, rows = read_json(both.metrics), table(both.predictions.read_text())
    assert metrics["tied"] == sum(not row["label"] for row in rows) > 0
    assert metrics["ccc"]["arousal"] > 0.5 and "ua" in metrics
    assert "A rater agrees with another rater" in (both.path / "report.html").read_text()
    majority = train_rated(columns="label=rater*", majority=True, epochs=0)
    votes = train_rated(columns="label=rater*", epochs=0)
    assert read_json(majority.metrics)["divergence"] != read_json(votes.metrics)["divergence"]
    probe = EmotionClassifier.from_hparams(votes.model)  # saved alone, with its projection
    assert probe.embed(rows[0]["path"]).embeddings.shape == (1, probe.recognizer.projection.width)
    status, out, err = ser("compare", majority.path, both.path)
    assert not status and "Recall of sad" in out and "divergence is" in err


def test_adapting_learns_from_votes_that_tie(run, manifest, ser, tmp_path):
    data = "--manifest", manifest, "--columns", "label=rater*"
    status, _, err = ser("adapt", "--model", run.model, *data, "--output_folder", tmp_path)
    assert not status, err
    after = read_json(tmp_path / "metrics.json")["adaptation"]["after"]
    assert after["tied"] > 0 and after["ua"] > 0.5


def test_what_cannot_use_ratings_or_votes_refuses(train, train_rated, manifest, alone, ser):
    for name in ("expert1_cnn", "ensemble"):
        with pytest.raises(SettingsError, match="cannot learn ratings"):
            train(name, manifest=manifest, tasks="arousal")
    with pytest.raises(SettingsError, match="has no raters' votes"):
        train_rated(tasks="arousal", majority=True)
    for options in (["--model", alone.model], ["--model", "starter", "--tasks", "arousal"]):
        assert "adapts labels only" in ser("adapt", "--manifest", manifest, *options)[2]


def test_speechbrains_methods_say_that_there_are_no_classes(model, demo):
    waveform = torch.tensor(read_audio(demo.clips[0].path))
    with pytest.raises(ModelError, match="no classes"):
        model.classify_batch(waveform)
    assert model.encode_batch(waveform).any()


def test_every_format_of_predict_has_the_ratings(alone, both, model, demo, ser, tmp_path):
    path = demo.clips[0].path

    def predict(*options, run=alone):
        status, out, err = ser("predict", "--model", run.model, path, *options)
        assert not status and "no speech" not in out + err, err
        return out

    whole, (stretch,) = model.predict(path).ratings, model.timeline(path)
    assert json.loads(predict("--format", "jsonl"))["ratings"] == pytest.approx(whole)
    (row,) = table(predict("--format", "csv"))
    assert float(row["rating_valence"]) == pytest.approx(whole["valence"])
    assert f"arousal {whole['arousal']:.2f}" in predict()
    shown = f"{stretch.ratings['arousal']:.2f}"
    for format in ("vtt", "textgrid", "audacity"):
        assert shown in predict("--format", format)
    assert '"from_name": "arousal"' in predict("--format", "labelstudio")
    assert shown in predict("--summary", "--sort", "arousal")
    predict("--plot", tmp_path / "plot.svg")
    assert "arousal, " in (tmp_path / "plot.svg").read_text()
    assert "%  arousal " in predict(run=both)
    for option in (["--threshold", 0.5], ["--pick", 1]):
        assert "needs classes" in ser("predict", "--model", alone.model, path, *option)[2]


def test_streams_and_the_server_give_ratings(model, demo):
    path, stream = demo.clips[0].path, model.stream(16000)
    updates = stream.feed(read_audio(path)) + stream.close()
    assert [list(update.ratings) for update in updates if update.final] == [["arousal", "valence"]]
    files = {"file": path.read_bytes()}
    with serving(model) as client:
        assert client.post("/predict", files=files).json()["ratings"] == model.predict(path).ratings
        assert client.post("/timeline?explain=true", files=files).json()["stretches"][0]["ratings"]
        assert client.post("/predict?threshold=0.5", files=files).status_code == 400
        assert client.get("/model").json()["ratings"]["valence"] == [-2, 1]


def test_an_export_is_evaluated_and_compared(alone, model, manifest, demo, ser, tmp_path):
    onnx, path = tmp_path / "rated.onnx", demo.clips[0].path
    assert not ser("export", "--model", alone.model, "--output", onnx)[0]
    exported = open_model(onnx)
    assert exported.predict(path).ratings == pytest.approx(model.predict(path).ratings, abs=0.01)
    np.testing.assert_allclose(exported.embed(path), model.embed(path), atol=1e-3)
    few = tmp_path / "few.csv"
    few.write_text("\n".join(manifest.read_text().splitlines()[::5]))
    options = "evaluate", "--model", onnx, "--manifest", few
    assert not ser(*options, "--output_folder", tmp_path / "scored")[0]
    assert read_json(tmp_path / "scored" / "metrics.json")["ccc"]["arousal"] > 0.5
    assert "predicts arousal, valence" in ser(*options, "--tasks", "label")[2]
    assert "CCC of valence" in ser("compare", tmp_path / "scored", tmp_path / "scored")[1]


def test_data_without_ratings_scores_the_labels_alone(both, few_clips, ser):
    status, _, err = ser("evaluate", "--model", both.model, "--manifest", few_clips)
    assert not status and "Scoring the labels alone, and not arousal" in err and "UA " in err


def test_the_card_has_the_scales_and_the_scores(alone):
    description = read_json(alone.model / "model.json")
    about = public_facts(description["about"])
    card = model_card(description | {"about": about}, "me/rated")
    assert f"| arousal | {about['ccc']['arousal']:.2f} (" in card
    assert "rates valence from -2 to 1" in card and "labels" not in card
