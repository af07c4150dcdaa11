import numpy as np
import pytest

from tests.audio.sounds import RATE, error_level, heard, record, voice, write

VOICE, OTHER = voice(), voice(pitch=233)


def two_tracks(path, first, second, defaults):
    codec = "aac" if path.suffix == ".mp4" else "flac"
    return record(path, codec, [{0: first}, {0: second}], RATE, defaults=defaults)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_default_track_is_read(tmp_path, name):
    samples, warning = heard(two_tracks(tmp_path / name, OTHER, VOICE, [2]))
    assert error_level(samples, VOICE) < -20
    assert warning is None


@pytest.mark.parametrize("defaults", [[], [1, 2]])
def test_without_one_default_the_first_is_read_and_the_tracks_are_named(tmp_path, defaults):
    samples, warning = heard(two_tracks(tmp_path / "a.mkv", VOICE, OTHER, defaults))
    assert error_level(samples, VOICE) < -20
    assert "track 1 of 2 sound tracks (1: flac, 2: flac)" in warning
    assert "default" in warning


def test_a_silent_default_track_is_named(tmp_path):
    samples, warning = heard(two_tracks(tmp_path / "a.mp4", VOICE, 0 * VOICE, [2]))
    assert np.abs(samples).max() < 1e-4
    assert "track 2 of 2" in warning
    assert "silent" in warning
    assert heard(write(tmp_path / "a.wav", 0 * VOICE))[1] is None
