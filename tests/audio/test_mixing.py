import numpy as np
import pytest

from ser_plugins.audio import from_samples, read_audio
from ser_plugins.audio.mixing import Mixer
from tests.audio.sounds import RATE, error_level, voice, write

VOICE, OTHER = voice(3), voice(3, pitch=233)
NOISE = np.random.default_rng(0).normal(0, 0.01, len(VOICE)).astype(np.float32)
LATE = np.pad(VOICE, (round(2.3 * RATE), 0))


@pytest.mark.parametrize(
    ("channels", "signs"),
    [
        ([VOICE, -VOICE], [1, -1]),
        ([VOICE, NOISE - np.roll(VOICE, 1)], [1, -1]),
        ([VOICE / 2, -VOICE], [1, -1]),
        ([VOICE + 0.2, 0.2 - VOICE], [1, -1]),
        ([LATE, -LATE], [1, -1]),
        ([VOICE, VOICE, -VOICE, VOICE], [1, 1, -1, 1]),
        ([OTHER, VOICE, -VOICE], [1, 1, -1]),
    ],
    ids=["opposite", "nearly", "two gains", "offset", "after silence", "one of four", "two of 3"],
)
def test_channels_of_opposite_polarity_do_not_cancel(tmp_path, channels, signs):
    expected = np.array(signs) @ channels / len(signs)
    path = write(tmp_path / "a.wav", np.transpose(channels))
    assert error_level(read_audio(path), expected) < -50
    assert error_level(from_samples(channels, RATE), expected) < -50


def test_unsigned_samples_are_inverted_about_their_centre():
    channels = np.round(128 + 127 * np.array([VOICE, -VOICE])).astype(np.uint8)
    assert error_level(from_samples(channels, RATE), VOICE) < -25


def test_ordinary_stereo_and_calls_are_the_plain_mean():
    low = np.convolve(NOISE, np.hanning(200) * np.sin(np.arange(200) / 5), "same").astype("f4")
    spaced = [low, np.roll(low, 16)]
    assert np.corrcoef(spaced)[0, 1] < -0.9
    crosstalk = [np.r_[VOICE, -OTHER / 10], np.r_[-VOICE / 10, OTHER]]
    for channels in [VOICE, VOICE / 2], [VOICE, OTHER], [VOICE, 0 * VOICE], spaced, crosstalk:
        np.testing.assert_array_equal(from_samples(channels, RATE), np.mean(channels, axis=0))


@pytest.mark.parametrize("window", [0.096, 1.0])
def test_a_change_of_polarity_is_followed_without_a_click_whatever_the_chunks(window):
    tone = np.cos(np.arange(12 * RATE) * 2 * np.pi * 125 / RATE).astype(np.float32)
    turn = np.interp(np.arange(len(tone)) / RATE, [2, 2.1, 7, 7.1], [1, -1, -1, 1])
    channels = np.array([tone, tone * turn], np.float32)
    results = []
    for chunks in 1, 7, 1_001:
        mixer = Mixer(RATE, window)
        blocks = [mixer.mix(chunk) for chunk in np.array_split(channels, chunks, axis=1)]
        results.append(np.concatenate([*blocks, mixer.finish()]))
        np.testing.assert_array_equal(results[-1], results[0])
    assert np.abs(np.diff(results[0])).max() < 1.1 * np.abs(np.diff(tone)).max()
    for settled in slice(6 * RATE, 7 * RATE), slice(10 * RATE, None):
        np.testing.assert_allclose(results[0][settled], tone[settled], atol=1e-6)
