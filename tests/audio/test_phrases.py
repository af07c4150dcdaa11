import io

import numpy as np
import pytest

from ser_plugins.audio import read_audio, read_header, stream_audio
from ser_plugins.audio.envelope import envelope
from ser_plugins.audio.phrases import find_phrases
from ser_plugins.audio.samples import join
from ser_plugins.audio.voice_activity import FRAME, VoiceActivity
from ser_plugins.errors import AudioError
from tests.audio.sounds import RATE, talk, write


def times(samples):
    return np.array([(phrase.start, phrase.end) for phrase in find_phrases([samples])])


def test_a_phrase_is_the_speech_with_a_small_margin():
    samples, spans = talk()
    assert times(samples) == pytest.approx(np.array(spans), abs=0.3)
    for start, end, heard, *_ in find_phrases([samples]):
        assert np.array_equal(heard, samples[round(start * RATE) : round(end * RATE)])


def test_gain_and_offset_move_no_phrase():
    samples, _ = talk()
    assert np.array_equal(times(samples / 1024), times(samples))
    assert times(samples + 0.1) == pytest.approx(times(samples), abs=0.1)


def test_speech_with_no_pause_is_cut_where_it_is_least_like_speech(monkeypatch):
    monkeypatch.setattr(VoiceActivity, "__call__", lambda _, samples: samples[::FRAME])
    probabilities = np.ones(500, np.float32)
    probabilities[[100, 300]] = 0.9
    probabilities[400:409] = 0  # Too short for a pause.
    found = times(np.repeat(probabilities, FRAME)) * RATE / FRAME
    assert found.round().tolist() == [[0, 100], [100, 300], [300, 500]]


def test_silence_noise_and_hum_hold_no_phrase():
    noise = np.random.default_rng(0).standard_normal(3 * RATE)
    hum = np.sin(2 * np.pi * 100 * np.arange(3 * RATE) / RATE)
    for sound in (0 * noise, noise, hum, noise[:10]):
        assert not len(times(sound.astype(np.float32)))


def test_one_channel_of_a_file_or_of_an_open_file(tmp_path):
    left, right = np.random.default_rng(0).uniform(-1, 1, (2, RATE)).astype(np.float32)
    path = write(tmp_path / "a.wav", np.stack([left, right], 1), subtype="FLOAT")
    opened = io.BytesIO(path.read_bytes())
    assert read_header(opened) == (RATE, 2, 1.0)
    assert np.array_equal(join(stream_audio(opened)), read_audio(path))
    assert np.array_equal(join(stream_audio(opened, channel=1)), left)
    assert np.array_equal(join(stream_audio(path, channel=2)), right)
    with pytest.raises(AudioError, match="has no channel 3"):
        next(stream_audio(path, channel=3))


def test_the_envelope_keeps_a_peak_in_its_place():
    samples = np.zeros(200 * RATE, np.float32)
    samples[151 * RATE] = -0.1
    peaks, seconds = envelope(np.array_split(samples, 77), points=100)
    assert (seconds, len(peaks), peaks.argmax(), peaks.sum()) == (200, 100, 75, 1)
