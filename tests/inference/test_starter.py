"""The shipped models, with their real encoder."""

import json

import pytest

from ser_plugins import EmotionClassifier
from ser_plugins.inference.loading import open_model
from ser_plugins.inference.location import STARTERS, locate_model


@pytest.mark.parametrize("name", STARTERS)
def test_only_a_few_megabytes_ship(name):
    assert 0 < sum(path.stat().st_size for path in STARTERS[name].iterdir()) < 5e6


def test_it_labels_speech_when_no_model_is_named(ser, real_data):
    files = [real_data / f"emodb/wav/{name}.wav" for name in ("03a01Wa", "03a02Ta")]
    status, out, _ = ser("predict", *files, "--format", "jsonl")
    assert status == 0
    assert [json.loads(line)["label"] for line in out.splitlines()] == ["angry", "sad"]


def test_readers_that_it_never_heard_are_neutral(real_data):
    readers = sorted((real_data / "librispeech").iterdir())[::4]  # as the recipe keeps them back
    results = open_model().predict_many([min(reader.iterdir()) for reader in readers[:10]])
    assert [result.label for result in results].count("neutral") >= 8


@pytest.mark.parametrize(("name", "restricted"), [("starter", True), ("starter-open", False)])
def test_each_loads_by_name_and_states_its_terms(name, restricted):
    about = EmotionClassifier.from_hparams(name).about
    assert about["encoders"] == ["openai/whisper-base"]
    assert ("NC" in about["licence"]) == restricted
    assert ("license: cc-by-nc-sa-4.0" in (STARTERS[name] / "README.md").read_text()) == restricted


def test_the_first_use_says_that_it_is_not_for_commercial_use(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SER_CACHE", str(tmp_path / "new"))
    for name in ("starter-open", "starter", "starter"):
        locate_model(name)
    assert ["not for commercial use" in message for message in caplog.messages] == [True]
