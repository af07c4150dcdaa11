"""The shipped model, with its real encoder."""

import json

from ser_plugins import EmotionClassifier
from ser_plugins.inference.location import STARTER_FOLDER


def test_only_a_few_megabytes_ship():
    assert 0 < sum(path.stat().st_size for path in STARTER_FOLDER.iterdir()) < 5e6


def test_it_labels_speech_when_no_model_is_named(ser, real_data):
    files = [real_data / f"emodb/wav/{name}.wav" for name in ("03a01Wa", "03a02Ta")]
    status, out, _ = ser("predict", *files, "--format", "jsonl")
    assert status == 0
    assert [json.loads(line)["label"] for line in out.splitlines()] == ["angry", "sad"]


def test_it_loads_by_name_and_says_what_it_is():
    about = EmotionClassifier.from_hparams("starter").about
    assert (about["data"], about["encoders"]) == ("emodb", ["openai/whisper-base"])
