import hashlib
import tracemalloc

import numpy as np
import pytest
import soxr

from ser_plugins.errors import AudioError
from ser_plugins.inference import Prediction
from ser_plugins.inference.timeline import Stream
from tests.audio.sounds import RATE, talk

SPEECH = talk(2, pause=0.6)[0]


def digest(samples):
    """A model whose label changes with any bit of any sample."""
    return Prediction(hashlib.sha256(samples.tobytes()).hexdigest(), {"any": 1.0})


def updates(stream, chunks):
    return [update for chunk in chunks for update in stream.feed(chunk)] + stream.close()


@pytest.mark.parametrize("seed", range(20))
def test_chunking_changes_nothing(seed):
    random = np.random.default_rng(seed)
    rate, channels = [8_000, 16_000, 22_050, 44_100, 48_000][seed % 5], int(random.integers(1, 4))
    audio = np.outer(soxr.resample(SPEECH, RATE, rate), [30_000, 9_000, 0][:channels])
    audio = audio.astype(random.choice(["float32", "int16", "int64"]))
    sizes = (2 ** random.uniform(-1, 14, 200)).astype(int)  # From no sample to 16,384.
    whole = updates(Stream(digest, rate, channels), [audio])
    assert sum(update.final for update in whole) == 2
    assert updates(Stream(digest, rate, channels), np.split(audio, sizes.cumsum())) == whole


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
def test_every_second_of_audio_brings_two_updates(rate):
    stream, audio = Stream(digest, rate), soxr.resample(SPEECH, RATE, rate)
    counts = [len(stream.feed(chunk)) for chunk in np.split(audio[: 4 * rate], 200)]
    assert np.convolve(counts, np.ones(50), "valid").min() >= 2


def test_channels_that_cancel_are_heard():
    def spans(audio, channels):
        heard = updates(Stream(digest, RATE, channels), np.array_split(audio, 37))
        return [(update.start, update.end) for update in heard if update.final]

    assert spans(np.outer(SPEECH, [1, -1]), 2) == spans(SPEECH, 1) != []


def test_the_final_updates_are_the_timeline(classifier):
    heard = updates(classifier.stream(RATE), np.array_split(SPEECH[: -RATE // 2], 9))
    timeline = classifier.timeline(SPEECH[: -RATE // 2], RATE, smoothing=0)
    assert [(u.start, u.end, u.label, u.scores) for u in heard if u.final] == [
        (s.start, s.end, s.label, pytest.approx(s.scores, abs=1e-4)) for s in timeline
    ]
    assert heard[0].label is None
    assert not next(update for update in heard if update.label).final
    assert heard[-1].final


@pytest.mark.parametrize("pause", [0, 5])
def test_memory_is_constant(pause):
    stream, audio = Stream(digest, RATE), talk(4, pause)[0][: 6 * RATE]
    tracemalloc.start()
    for _ in range(12):
        stream.feed(audio)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 12 * RATE * audio.itemsize  # Of 72 s.


@pytest.mark.parametrize("bad", [[0.0, np.nan], np.zeros((2, 500)), np.zeros((500, 2)), b"\0\0"])
def test_a_bad_chunk_is_refused_and_costs_nothing(bad):
    stream = Stream(digest, RATE)
    before = stream.feed(SPEECH[:RATE])
    with pytest.raises(AudioError, match="the chunk"):
        stream.feed(bad)
    assert before + updates(stream, [SPEECH[RATE:]]) == updates(Stream(digest, RATE), [SPEECH])
    with pytest.raises(AudioError, match="closed"):
        stream.feed(SPEECH)
