from dataclasses import replace

import numpy as np
import pytest

from ser_plugins.errors import AudioError
from ser_plugins.inference.summary import summarize
from ser_plugins.inference.timeline import Stretch, smooth
from tests.audio.sounds import RATE


@pytest.fixture
def embed(model, calls, ser, monkeypatch):
    monkeypatch.setattr("ser_plugins.inference.loading.open_model", lambda source: model)
    return lambda *options: ser("embed", *options, "--output", "out.npz")


def test_each_file_has_a_row_or_is_named_as_silent_or_bad(embed, model, calls):
    status, _, err = embed("calls")
    assert status == 1 and "1 of 5 files" in err and f"no speech was found in {calls[2]}" in err
    calm, bad, silent, *others = map(str, calls)
    with np.load("out.npz", allow_pickle=False) as saved:
        assert saved["paths"].tolist() == [calm, *others]
        assert (saved["silent"].tolist(), saved["bad"].tolist()) == ([silent], [bad])
        np.testing.assert_array_equal(saved["embeddings"], model.embed("calls"))
        np.testing.assert_array_equal(saved["embeddings"][1:2], model.embed(calls[3]))
    assert "exists" in embed(calm)[2]
    assert "was not written" in embed(silent, "--overwrite")[2]


def test_a_timeline_has_a_row_for_each_stretch(embed, model, calls):
    assert embed(calls[4], "--timeline")[0] == 0
    with np.load("out.npz") as saved:
        assert saved["starts"].tolist() == [stretch.start for stretch in model.timeline(calls[4])]
        assert saved["embeddings"][0, 0] < saved["embeddings"][1, 0]
        assert saved["paths"].tolist() == [str(calls[4])] * 2


def test_a_datasets_audio_dicts_are_taken(model, calls, speech):
    samples = {"array": 1.8 * speech, "sampling_rate": RATE, "path": "gone.wav"}
    encoded = {"path": "gone.wav", "bytes": calls[3].read_bytes()}
    audios = [samples, encoded, {"path": str(calls[3]), "bytes": None}]
    assert [model.predict(audio).label for audio in audios] == ["angry"] * 3
    assert model.embed(audios).paths == ["gone.wav", "gone.wav", str(calls[3])]
    assert len(model.embed(samples, timeline=True)) == len([*model.timeline(encoded)]) == 2
    with pytest.raises(AudioError, match="sampling_rate is 16000, not 8000"):
        model.predict(samples, 8000)
    with pytest.raises(AudioError, match="a dict needs"):
        model.predict({"audio": samples})


def test_ratings_are_smoothed_and_summarized_by_time():
    short = Stretch(None, {}, start=0, end=1, ratings={"arousal": 1})
    long = replace(short, start=1, end=4, ratings={"arousal": 5})
    assert [s.ratings["arousal"] for s in smooth([short, long], 2, 0)] == [3, 5]
    assert summarize([short, long])[0].ratings == {"arousal": 4}
