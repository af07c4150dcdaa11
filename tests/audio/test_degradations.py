import numpy as np
import pytest
import soundfile

from ser_plugins.audio import read_audio
from ser_plugins.audio.degradations import (
    DEGRADATIONS,
    RecordedNoise,
    augment,
    generator_for,
    gusts,
    microphone,
    tones,
    voices,
)
from ser_plugins.errors import AudioError


@pytest.fixture(scope="module")
def voice(demo):
    return read_audio(demo.clips[0].path)


@pytest.mark.parametrize("name", DEGRADATIONS)
def test_the_voice_is_changed_and_still_there(voice, name):
    degraded = DEGRADATIONS[name](voice, generator_for("ab"))
    assert degraded.dtype == np.float32
    assert len(degraded) == pytest.approx(len(voice), abs=2)
    assert 0.3 < abs(np.corrcoef(voice[:-2], degraded[: len(voice) - 2])[0, 1]) < 0.999


@pytest.mark.parametrize("name", ["noise", "babble"])
def test_noise_is_10_db_below_the_voice(voice, name):
    added = DEGRADATIONS[name](voice, generator_for("ab")) - voice
    assert 10 * np.log10((voice**2).sum() / (added**2).sum()) == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("add", [gusts, tones, voices])
def test_training_noises_come_and_go(voice, add):
    added = add(voice, generator_for("ab"), snr_db=10) - voice
    assert 10 * np.log10((voice**2).sum() / (added**2).sum()) == pytest.approx(10, abs=0.01)
    levels = [part.std() for part in np.array_split(added, 20)]
    assert max(levels) > 1.3 * min(levels)


@pytest.mark.parametrize("seconds", [0.2, 30])
def test_recorded_noise_of_any_length_and_rate_is_added_at_its_level(voice, tmp_path, seconds):
    hum = np.sin(2 * np.pi * 500 * np.arange(round(44_100 * seconds)) / 44_100)
    soundfile.write(tmp_path / "hum.flac", hum / 2, 44_100)
    step = RecordedNoise(snr_low=10, snr_high=10, folder=str(tmp_path))
    added = augment(voice, generator_for("ab"), [step]) - voice
    assert 10 * np.log10((voice**2).sum() / (added**2).sum()) == pytest.approx(10, abs=0.01)
    assert abs(np.fft.rfft(added)).argmax() * 16_000 / len(added) == pytest.approx(500, abs=2)


def test_recorded_noise_needs_recordings_if_it_names_a_folder(voice, tmp_path):
    assert np.array_equal(augment(voice, generator_for("ab"), [RecordedNoise()]), voice)
    with pytest.raises(AudioError, match="holds no audio files"):
        augment(voice, generator_for("ab"), [RecordedNoise(folder=str(tmp_path))])


def test_a_microphone_has_a_smooth_response():
    click = np.eye(1, 16_000, 8_000, np.float32)[0]
    decibels = 20 * np.log10(abs(np.fft.rfft(microphone(click, generator_for("ab"), spread_db=4))))
    assert np.ptp(decibels) > 3 and abs(np.diff(decibels)).max() < 0.5


def test_views_are_faster_and_slower(voice):
    lengths = [len(augment(voice, generator_for("ab", view))) / len(voice) for view in range(20)]
    assert 0.86 < min(lengths) < 0.97
    assert 1.03 < max(lengths) < 1.16


@pytest.mark.parametrize(("hertz", "gain"), [(80, 0), (1000, 1), (5000, 0)])
def test_the_telephone_band(hertz, gain):
    tone = np.sin(2 * np.pi * hertz * np.arange(16_000) / 16_000).astype(np.float32)
    heard = DEGRADATIONS["telephone"](tone, generator_for("ab"))
    assert heard.std() / tone.std() == pytest.approx(gain, abs=0.02)


def test_a_view_depends_on_its_clip_and_number_alone(voice):
    first, again, other = (augment(voice, generator_for("ab", view)) for view in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("length", [1, 2, 50])
def test_the_shortest_clips_survive_any_chain(length):
    for view in range(20):
        degraded = augment(np.full(length, 0.1, np.float32), generator_for("ab", view))
        assert len(degraded) > 0
        assert np.isfinite(degraded).all()
