import socket
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from ser_plugins.audio import find_audio, read_audio, sample_rate_of, stream_audio
from ser_plugins.errors import AudioError
from tests.audio.sounds import RATE, encode, error_level, voice, write

pytestmark = pytest.mark.filterwarnings("error::ser_plugins.errors.AudioWarning")

CLEAN = voice(3)
FORMATS = {
    "a.wav": lambda path, samples: write(path, samples, 48_000),
    "a.flac": lambda path, samples: write(path, samples, 48_000),
    "a.aiff": lambda path, samples: write(path, samples, 48_000),
    "a.ogg": lambda path, samples: write(path, samples, 48_000),
    "a.sph": lambda path, samples: write(path, samples, 48_000, format="NIST"),
    "a.mp3": lambda path, samples: encode(path, "libmp3lame", samples),
    "a.m4a": lambda path, samples: encode(path, "aac", samples),
    "a.opus": lambda path, samples: encode(path, "libopus", samples),
    "a.webm": lambda path, samples: encode(path, "libopus", samples),
    "video.mp4": lambda path, samples: encode(path, "aac", samples, video=True),
}


def saved(folder, name):
    return FORMATS[name](folder / name, voice(3, 48_000))


def assert_refused(path, cause, *stretch):
    with pytest.raises(AudioError, match=cause) as refusal:
        read_audio(path, *stretch)
    assert str(refusal.value).startswith(f"{path}: ")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_clean_sound_and_any_stretch_of_it(tmp_path, name):
    path = saved(tmp_path, name)
    samples = read_audio(path)
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(len(CLEAN), abs=400)
    assert error_level(samples, CLEAN) < -20
    assert sample_rate_of(path) == 48_000

    stretch = read_audio(path, 1.75, 2.5)
    assert len(stretch) == 12_000
    slack = 16 if name == "a.webm" else 0  # Its clock counts milliseconds.
    shifts = range(-slack, slack + 1)
    assert min(error_level(samples[28_000 + shift :], stretch) for shift in shifts) < -20


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"])
@pytest.mark.parametrize("rate", [8_000, 44_100, 96_000])
def test_wav_at_any_depth_and_rate(tmp_path, subtype, rate):
    samples = read_audio(write(tmp_path / "a.wav", voice(3, rate), rate, subtype=subtype))
    assert len(samples) == len(CLEAN)
    assert error_level(samples, CLEAN) < -25


@pytest.mark.parametrize("channels", [2, 6, 11])
def test_every_channel_counts_equally(tmp_path, channels):
    for channel in range(channels):
        samples = np.zeros((RATE, channels))
        samples[:, channel] = voice()
        path = write(tmp_path / "a.wav", samples, subtype="FLOAT")
        np.testing.assert_allclose(read_audio(path), voice() / channels, atol=1e-7)


def test_channels_in_separate_planes(tmp_path):
    path = encode(tmp_path / "a.m4a", "alac", np.tile(voice(3, 48_000), (8, 1)), layout="7.1(wide)")
    assert error_level(read_audio(path), CLEAN) < -40


def test_original_ravdess_files_match_their_mono_copies(real_data):
    originals = find_audio(real_data / "ravdess-48k")
    assert len(originals) == 4
    for path in originals:
        copy = real_data / "ravdess" / f"Actor_{path.stem[-2:]}" / f"{path.stem}.flac"
        assert error_level(read_audio(path), read_audio(copy)) < -35


@pytest.mark.parametrize("name", ["a b #1 %d.wav", "Ärger 怒り.WAV", "pipe:0", "-", "wrong.mp3"])
def test_any_name_is_just_a_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / name, CLEAN, format="WAV", subtype="FLOAT")
    np.testing.assert_array_equal(read_audio(name), CLEAN)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_wav_that_was_written_to_a_pipe_is_whole(tmp_path, size):
    path = write(tmp_path / "a.wav", voice(3, 8_000), 8_000)
    content = path.read_bytes()
    path.write_bytes(content[:40] + struct.pack("<I", size) + content[44:])
    assert len(read_audio(path)) == len(CLEAN)


def test_joined_mp3_files_with_two_rates_and_padding(tmp_path):
    first = saved(tmp_path, "a.mp3")
    second = encode(tmp_path / "b.mp3", "libmp3lame", voice(2, 22_050), 22_050)
    first.write_bytes(first.read_bytes() + second.read_bytes() + bytes(1000))
    assert len(read_audio(first)) / RATE == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>" * 50, "not audio"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
    ],
    ids=["empty", "page", "pointer"],
)
@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.flac"])
def test_what_is_not_audio_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, cause)


def test_other_faults_are_named(tmp_path):
    assert_refused(tmp_path / "absent.wav", "no such file")
    assert_refused(tmp_path, "is a folder")
    assert_refused(write(tmp_path / "a.wav", []), "no samples")
    assert_refused(write(tmp_path / "a.wav", [0, np.nan, 0], subtype="FLOAT"), "NaN")
    assert_refused(encode(tmp_path / "mute.mp4", None, None, video=True), "no sound track")


def test_limits(tmp_path):
    assert_refused(write(tmp_path / "a.wav", CLEAN, 100), "100 Hz is outside")
    assert_refused(write(tmp_path / "a.wav", CLEAN, 768_000), "768000 Hz is outside")
    assert_refused(write(tmp_path / "a.wav", np.zeros((100, 33))), "33 channels")

    path = write(tmp_path / "a.flac", CLEAN)
    content = path.read_bytes()
    path.write_bytes(content[:22] + struct.pack(">I", 25 * 3600 * RATE) + content[26:])
    assert_refused(path, "25.0 hours")


def test_stretches_are_exact_and_must_lie_in_the_recording(tmp_path):
    path = write(tmp_path / "a.wav", CLEAN, subtype="FLOAT")
    np.testing.assert_array_equal(read_audio(path, end=0.5), CLEAN[:8_000])
    np.testing.assert_array_equal(read_audio(path, 2.001), CLEAN[32_016:])
    np.testing.assert_array_equal(read_audio(path, 2.5, 3.1), CLEAN[40_000:])
    assert_refused(path, "lasts 3.00 s", 1, 2000)
    assert_refused(path, "ends before the start", 1000, 2000)
    assert_refused(path, "ends before the start", 1e30)
    assert_refused(path, "no stretch", 2, 1)
    assert_refused(path, "no stretch", -1, 1)


def test_urls_and_playlists_are_not_followed(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        assert_refused(url, "is a URL")
        write(tmp_path / "a.wav", CLEAN)
        playlists = {
            "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{url}\n#EXT-X-ENDLIST\n",
            "list.wav": "ffconcat version 1.0\nfile a.wav\n",
        }
        for name, text in playlists.items():
            (tmp_path / name).write_text(text)
            assert_refused(tmp_path / name, "not audio")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_memory_is_flat_in_the_length_of_a_recording(tmp_path):
    path = write(tmp_path / "a.wav", np.zeros(300 * 8_000, np.int16), 8_000)
    tracemalloc.start()
    length = sum(map(len, stream_audio(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 300 * RATE
    assert peak < 2_000_000  # The whole would be 19 MB.


def test_find_audio_follows_links_once_and_skips_hidden_files(tmp_path):
    for name in ["data/b/2.WAV", "data/a.mp3", "data/._a.mp3", "data/.git/c.wav", "else/d.flac"]:
        write(tmp_path / name, [0.0], format="WAV")
    folder = tmp_path / "data"
    (folder / "notes.txt").touch()
    (folder / "linked").symlink_to(tmp_path / "else")
    (folder / "b" / "loop").symlink_to(folder)
    assert find_audio(folder) == [folder / name for name in ["a.mp3", "b/2.WAV", "linked/d.flac"]]
    with pytest.raises(AudioError, match="absent"):
        find_audio(tmp_path / "absent")


def test_reading_data_imports_nothing_heavy():
    code = "import sys, ser_plugins.audio, ser_plugins.corpora; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "pooch", "openpyxl"} & set(modules)
