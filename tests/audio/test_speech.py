import numpy as np
import pytest

from ser_plugins.audio import find_audio, has_speech, read_audio
from tests.audio.sounds import RATE, voice

TIME = np.arange(4 * RATE) / RATE
HERTZ = np.fft.rfftfreq(len(TIME), 1 / RATE)
WHITE = np.random.default_rng(0).standard_normal(len(TIME))
CLICK = np.roll(np.exp(-TIME / 0.003) * WHITE, RATE)
NOT_SPEECH = {
    "nothing": np.zeros(0),
    "silence": 0 * TIME,
    "dither": np.round(WHITE / 2),
    "DC": 0 * TIME + 0.3,
    "white noise": WHITE,
    "pink noise": np.fft.irfft(np.fft.rfft(WHITE) / np.sqrt(HERTZ + 1)),
    "brown noise": np.cumsum(WHITE),
    "hum": np.sin(2 * np.pi * 50 * TIME),
    "buzz": sum(np.sin(2 * np.pi * 60 * k * TIME) / k for k in range(1, 20)),
    "a quiet room": np.round(WHITE * (1.1 + np.sin(2 * np.pi * TIME))),
    "noise with a gap": WHITE * (abs(TIME - 2) > 0.5),
    "click": CLICK,
    "click in noise": CLICK + WHITE / 1000,
    "too short": voice()[2_000:3_400],
}


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_steady_and_brief_sounds_are_not_speech(name):
    for gain in (1e-6, 1, 1e4):
        samples = (gain * NOT_SPEECH[name]).astype(np.float32)
        assert not has_speech(samples)
        assert not has_speech(np.pad(samples, (12_345, 2 * RATE)))


@pytest.mark.parametrize("gain", [1e-20, 1e-3, 1, 1e4])
def test_one_syllable_is_speech_at_any_gain_and_amid_any_silence(gain):
    assert has_speech(gain * voice(0.3))
    assert has_speech(np.pad(gain * voice(0.3), 60 * RATE))


def test_real_speech_is_speech_in_noise_and_over_the_telephone(real_data):
    paths = find_audio(real_data / "emodb")[::8] + find_audio(real_data / "ravdess")[::13]
    assert len(paths) > 150
    for path in paths:
        samples = read_audio(path)
        noise = np.resize(WHITE, len(samples)) * samples.std() * 10 ** (-5 / 20)
        band = (HERTZ > 300) & (HERTZ < 3400)
        telephone = np.fft.irfft(np.fft.rfft(samples, len(TIME)) * band)
        assert all(map(has_speech, (samples, samples + noise, telephone))), path
