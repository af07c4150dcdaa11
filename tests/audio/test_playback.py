"""One clock, the player's."""

import tracemalloc

import numpy as np
import pytest

from ser_plugins.audio import read_audio, stream_audio
from ser_plugins.errors import AudioError
from tests.audio.sounds import RATE, heard, record, voice, write

SOUND = voice(2, 48_000)
CODECS = {"a.mkv": "flac", "a.webm": "libopus", "a.mp4": "aac", "a.ts": "mp2"}


def sounding(samples):
    """For each second, whether it holds sound."""
    seconds = np.array_split(samples, round(len(samples) / RATE))
    return "".join(
        "#" if second[RATE // 3 : -RATE // 3].std() > 0.01 else "." for second in seconds
    )


@pytest.mark.parametrize("name", CODECS)
def test_a_gap_is_filled_with_silence_and_stretches_use_the_same_clock(tmp_path, name):
    path = record(tmp_path / name, CODECS[name], [{0: SOUND, 7: SOUND}])
    samples, warning = heard(path)
    assert sounding(samples) == "##.....##"
    assert len(samples) / RATE == pytest.approx(9, abs=0.05)
    assert "5.0 s of 9.0 s are missing, the first at 2." in warning
    for start, end, lacks in (0, 1, 0), (1, 8, 5), (3, 5, 2), (6, 8, 1), (7.5, 8.5, 0):
        stretch, warning = heard(path, start, end)
        assert len(stretch) == pytest.approx((end - start) * RATE, abs=2)
        assert sounding(stretch) == sounding(samples[int(start * RATE) : int(end * RATE)])
        assert warning is None if not lacks else f"of {end - start:.1f} s are missing" in warning


@pytest.mark.parametrize(
    ("name", "video"), [("a.mkv", 6), ("a.mp4", 6), ("a.ts", 6), ("a.webm", 0)]
)
def test_sound_that_starts_late_follows_silence(tmp_path, name, video):
    path = record(tmp_path / name, CODECS[name], [{3: SOUND}], video=video)
    for stretch, expected in ((), "...##"), ((1.5, 2.5), "."), ((2, 4), ".#"), ((4, 5), "#"):
        samples, warning = heard(path, *stretch)
        assert (sounding(samples), warning) == (expected, None)


@pytest.mark.parametrize(
    ("name", "codec", "offset"),
    [("a.ts", "mp2", 9), ("a.opus", "libopus", 9), ("a.mkv", "flac", 5_000)],
)
def test_a_clock_that_starts_at_an_offset_is_counted_from_there(tmp_path, name, codec, offset):
    path = record(tmp_path / name, codec, [{offset: SOUND}])
    for stretch, expected in ((), "##"), ((1.01, 1.99), "#"):
        samples, warning = heard(path, *stretch)
        assert (sounding(samples), warning) == (expected, None)


def test_jitter_changes_nothing_and_short_pauses_keep_the_clock(tmp_path):
    steady = read_audio(record(tmp_path / "a.mkv", "flac", [{0: np.tile(SOUND, 3)}]))
    path = record(tmp_path / "a.mkv", "flac", [{0: SOUND, 2.04: SOUND, 3.99: SOUND}])
    np.testing.assert_array_equal(read_audio(path), steady)
    samples, warning = heard(record(tmp_path / "a.mkv", "flac", [{0: SOUND, 2.4: SOUND}]))
    assert (len(samples) / RATE, warning) == (pytest.approx(4.4, abs=0.002), None)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ogg", None), ("a.opus", "libopus"), ("a.mp3", "libmp3lame")]
)
def test_joined_files_follow_one_another(tmp_path, name, codec):
    path, content = tmp_path / name, b""
    for part in np.r_[SOUND, 0 * SOUND], np.r_[0 * SOUND, SOUND]:
        record(path, codec, [{0: part}]) if codec else write(path, part, 48_000)
        content += path.read_bytes()
    for stretch, expected in ((), "##....##"), ((5, 7), ".#"):
        samples, warning = heard(content, *stretch)
        assert (sounding(samples), warning) == (expected, None)


def test_a_long_gap_takes_no_memory_and_counts_towards_the_limit(tmp_path):
    path = record(tmp_path / "a.mkv", "flac", [{0: voice(), 600: voice()}], RATE)
    tracemalloc.start()
    length = sum(map(len, stream_audio(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == pytest.approx(601 * RATE, abs=16)
    assert peak < 2_000_000  # The whole would be 38 MB.

    record(path, "flac", [{0: voice(), 25 * 3600: voice()}], RATE, live="1")
    stream, length = stream_audio(path), 0
    with pytest.raises(AudioError, match=r"25\.0 hours"):
        while length < 2 * RATE:
            length += len(next(stream))
