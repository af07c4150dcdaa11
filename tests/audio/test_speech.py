import numpy as np
import pytest

from ser_plugins.audio import find_audio, find_speech, has_speech, read_audio
from ser_plugins.audio.degradations import noise, telephone
from ser_plugins.audio.speech import SpokenPassages
from tests.audio.sounds import RATE, music, phrase, ring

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
    "too short": phrase()[2_000:2_800],
    "ringing": ring(),
    "beeps": np.sin(2 * np.pi * 1000 * TIME) * (TIME % 0.5 < 0.2),
    "music": music(),
}


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_other_sounds_are_not_speech(name):
    for gain in (1e-6, 1e4):
        samples = (gain * NOT_SPEECH[name]).astype(np.float32)
        assert not has_speech(samples)
    assert not has_speech(np.pad(samples, (12_345, 2 * RATE)))


@pytest.mark.parametrize("gain", [1e-20, 1e-3, 1, 1e4])
def test_one_word_is_speech_at_any_gain_and_amid_any_silence(gain):
    word = gain * phrase(0.4)
    for samples in (word, np.pad(word, 60 * RATE + 7)):
        found = find_speech(samples)
        assert np.array_equal(found.samples, samples)
        assert found.seconds == find_speech(phrase(0.4)).seconds == pytest.approx(0.4, abs=0.15)


def test_a_breath_stays_and_a_beep_goes():
    pause = np.zeros(RATE // 2, np.float32)
    breath = (0.005 * WHITE[:6000] * np.hanning(6000)).astype(np.float32)
    spoken = np.concatenate([breath, pause, phrase()])
    assert np.array_equal(find_speech(spoken).samples, spoken)
    beeped = find_speech(np.concatenate([ring()[:6000], pause, phrase()])).samples
    assert np.array_equal(np.trim_zeros(beeped), np.trim_zeros(phrase()))


def test_a_long_recordings_speech_is_gathered_into_one_passage():
    blocks = [phrase(), *[np.zeros(RATE, np.float32), ring()] * 25, np.pad(phrase(), (RATE, 0))]
    spoken = SpokenPassages(blocks)
    (passage,) = spoken
    assert np.square(passage).sum() == pytest.approx(2 * np.square(phrase()).sum())
    assert spoken.seconds == pytest.approx(2.6, abs=0.4)


def energy(samples):
    return np.square(samples).sum()


def test_real_speech_is_kept_in_noise_and_over_the_telephone(real_data):
    random = np.random.default_rng(0)
    for path in find_audio(real_data / "emodb")[::25] + find_audio(real_data / "ravdess")[::70]:
        clean = read_audio(path)
        for samples in (clean, noise(clean, random, 10, 1), telephone(clean, random)):
            assert energy(find_speech(samples).samples) > 0.7 * energy(samples), path


def test_a_real_scream_is_kept_alone_and_beside_calm_speech(real_data):
    scream = read_audio(real_data / "ravdess/Actor_06/03-01-06-02-01-02-06.flac")
    calm = read_audio(real_data / "ravdess/Actor_01/03-01-02-01-01-01-01.flac")
    for samples in (scream, np.concatenate([calm / calm.max() * scream.max(), scream])):
        assert energy(find_speech(samples).samples) > 0.9 * energy(samples)


@pytest.mark.parametrize("other", [ring, music])
def test_a_sound_right_beside_real_speech_is_cut_off_it(real_data, other):
    for path in find_audio(real_data / "emodb")[::60]:
        spoken = read_audio(path)
        found = find_speech(np.concatenate([other(), spoken, other()]))
        assert energy(found.samples) == pytest.approx(energy(spoken), rel=0.05), path


def test_few_everyday_sounds_pass_for_speech(real_data):
    paths = find_audio(real_data / "esc10")[::4]
    assert len(paths) == 40
    assert sum(has_speech(read_audio(path)) for path in paths) <= 4
