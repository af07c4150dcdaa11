import re
import struct
from functools import cache

import numpy as np
import pytest

from ser_plugins.audio import read_audio, read_header
from ser_plugins.errors import AudioError, AudioWarning
from tests.audio.sounds import RATE, error_level, heard, record, voice, write

CLEAN = voice(8) + np.random.default_rng(0).normal(0, 0.003, 8 * RATE).astype(np.float32)
ENCODED = {
    "a.mp3": ("libmp3lame", {}),
    "bare.mp3": ("libmp3lame", {"write_xing": "0"}),
    "a.aac": ("aac", {}),
    "a.m4a": ("aac", {"movflags": "faststart"}),
    "a.opus": ("libopus", {}),
    "a.webm": ("libopus", {"cluster_time_limit": "500"}),
    "live.webm": ("libopus", {"live": "1"}),
    "long video.mkv": ("aac", {"video": 12}),
    "long video.mp4": ("aac", {"video": 12}),
}


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")

    @cache
    def content(name):
        if name in ENCODED:
            codec, options = ENCODED[name]
            return record(folder / name, codec, [{0: CLEAN}], RATE, **options).read_bytes()
        return write(folder / name, CLEAN).read_bytes()

    return content


def amounts(warning):
    return [float(seconds) for seconds in re.findall(r"([\d.]+) s\b", warning)]


def levels(sound):
    return sound[: RATE // 2].reshape(5, -1).std(axis=1)


def zeroed(whole, start, end):
    start, end = int(start * len(whole)), int(end * len(whole))
    return whole[:start] + bytes(end - start) + whole[end:]


@pytest.mark.parametrize(
    "suffix", ["wav", "rf64", "w64", "aiff", "au", "caf", "nist", "flac", "mp3", "m4a", "webm"]
)
def test_a_cut_off_file_gives_what_it_holds_and_says_how_much_is_missing(content, suffix):
    whole = content(f"a.{suffix}")
    cut = whole[: len(whole) * 2 // 5]
    samples, warning = heard(cut)
    assert 2 < len(samples) / RATE < 3.5
    assert error_level(read_audio(whole), samples[:-500]) < -60
    assert "cut off" in warning
    assert amounts(warning) == pytest.approx([8 - len(samples) / RATE, 8], abs=0.2)

    assert heard(cut, 1.2, 2)[1] is None
    assert amounts(heard(cut, 2, 6)[1]) == pytest.approx([6 - len(samples) / RATE, 4], abs=0.1)
    with pytest.raises(AudioError, match="cut off, and ends before the start at 5 s"):
        read_audio(cut, 5, 6)


@pytest.mark.parametrize("name", ["a.ogg", "a.opus", "a.aac"])
def test_a_cut_is_told_where_the_file_does_not_state_its_length(content, name):
    samples, warning = heard(content(name)[: len(content(name)) * 3 // 5])
    assert len(samples) > 2 * RATE
    assert f"all after {len(samples) / RATE:.1f} s is missing" in warning


@pytest.mark.parametrize("name", ["a.flac", "a.mp3", "a.m4a", "a.webm", "long video.mkv"])
def test_a_download_whose_end_was_never_filled_in(content, name):
    samples, warning = heard(zeroed(content(name), 0.6, 1))
    missing, length = amounts(warning)
    assert length >= 7.9
    assert length - missing == pytest.approx(len(samples) / RATE, abs=0.15)


@pytest.mark.parametrize(
    "name", ["a.flac", "a.ogg", "a.opus", "a.m4a", "a.webm", "a.mp3", "bare.mp3"]
)
def test_a_hole_keeps_the_clock_and_only_stretches_that_it_touches_are_warned_of(content, name):
    whole, damaged = read_audio(content(name)), zeroed(content(name), 0.5, 0.55)
    samples, warning = heard(damaged)
    missing, length, first = amounts(warning)
    assert len(samples) == pytest.approx(len(whole), abs=0.04 * RATE)
    assert (0.3 < missing < 3, length) == (True, pytest.approx(8, abs=0.15))
    assert (
        np.abs(samples[int((first + 0.1) * RATE) : int((first + missing - 0.1) * RATE)]).max() == 0
    )

    after, warning = heard(damaged, 7.25, 7.75)
    for sound in after, samples[int(7.25 * RATE) :]:
        assert levels(sound) == pytest.approx(levels(whole[int(7.25 * RATE) :]), abs=0.02)
    assert warning is heard(damaged, 0.5, 1.5)[1] is None
    assert amounts(heard(damaged, 1.5, 7.5)[1])[:2] == pytest.approx([missing, 6], abs=0.11)


@pytest.mark.parametrize("lost", [slice(2, 3), slice(3, -1)], ids=["first", "all but the last"])
def test_lost_ogg_pages_leave_the_others_in_their_places(content, lost):
    pages = [b"OggS" + page for page in content("a.ogg").split(b"OggS")[1:]]
    pages[lost] = [page[:-9] + bytes(9) for page in pages[lost]]
    samples, warning = heard(b"".join(pages))
    assert "damaged" in warning
    assert len(samples) == pytest.approx(len(CLEAN), abs=300)
    assert levels(samples[-RATE // 2 :]) == pytest.approx(levels(CLEAN[-RATE // 2 :]), abs=0.03)


def test_a_hole_at_a_variable_bit_rate_is_measured_by_its_bytes(content):
    missing, length, _ = amounts(heard(zeroed(content("a.aac"), 0.5, 0.75))[1])
    assert (missing, length) == pytest.approx((2, 8), abs=0.4)


def test_read_audio_warns_by_name_and_refuses_only_what_holds_next_to_nothing(tmp_path, content):
    path = tmp_path / "a.wav"
    path.write_bytes(content("a.wav")[:-1])
    with pytest.warns(AudioWarning, match=r"a\.wav: the file is cut off: less than 0\.1 s of 8"):
        assert len(read_audio(path)) == len(CLEAN) - 1
    path.write_bytes(content("a.wav")[:1_000])
    with pytest.raises(AudioError, match=r"a\.wav: too little can be decoded.* cut off"):
        read_audio(path)


@pytest.mark.parametrize("size", [0, 2 * RATE, 5 * RATE])
def test_a_wav_with_a_stale_size_is_read_to_its_end(tmp_path, size):
    path = write(tmp_path / "a.wav", np.r_[voice(2), np.zeros(RATE), voice(2)])
    whole, size = path.read_bytes(), struct.pack("<I", size)
    for stale in whole[:40] + size + whole[44:], b"RIFF" + size + whole[8:40] + size + whole[44:]:
        for stretch in (), (3.5, 4.5):
            samples, warning = heard(stale, *stretch)
            np.testing.assert_array_equal(samples, read_audio(path, *stretch))
            assert warning is None


def test_joined_wav_files_are_not_taken_for_one(content):
    samples, warning = heard(content("a.wav") * 2)
    assert len(samples) == len(CLEAN)
    assert "only the first was read" in warning


ART = np.random.default_rng(1).bytes(20_000)
ENDINGS = {
    "nothing": b"",
    "padding": bytes(3_000),
    "ID3v1": b"TAG" + bytes(125),
    "APE": ART + b"APETAGEX" + bytes(24),
    "chunk": b"iXML" + struct.pack("<I", len(ART)) + ART,
}


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        *((name, "nothing") for name in ["a.ogg", "a.w64", "a.caf", *ENCODED]),
        *(("a.wav", ending) for ending in ENDINGS),
        *((name, tag) for name in ["a.mp3", "bare.mp3", "a.aac"] for tag in ["padding", "APE"]),
        *((name, "ID3v1") for name in ["a.mp3", "a.flac", "a.ogg"]),
    ],
)
def test_a_healthy_file_has_no_warning(content, name, ending):
    samples, warning = heard(content(name) + ENDINGS[ending])
    assert warning is None
    assert len(samples) / RATE == pytest.approx(8, abs=0.2)


def test_a_length_that_is_only_estimated_is_not_held_against_a_file(tmp_path):
    path = write(tmp_path / "a.mp3", np.r_[np.zeros(3 * RATE), CLEAN], bitrate_mode="VARIABLE")
    bare = path.read_bytes().replace(b"Xing", bytes(4))
    assert read_header(bare).seconds > 13
    assert heard(bare)[1] is None
