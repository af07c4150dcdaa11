import io
from itertools import zip_longest
from types import SimpleNamespace

import numpy as np
import pytest

from ser_plugins.audio import is_encoded, read_audio, stream_audio
from ser_plugins.errors import AudioError
from tests.audio.sounds import encode, voice, write


def pipe(content):
    return SimpleNamespace(read=io.BytesIO(content).read)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, io.BytesIO, pipe])
def test_a_files_content_is_decoded_like_the_file(tmp_path, kind):
    for path in write(tmp_path / "a.wav", voice(2)), encode(tmp_path / "a.m4a", "aac", voice(6)):
        assert is_encoded(kind(path.read_bytes()))
        for stretch in (), (1.5, 1.75):
            samples = read_audio(kind(path.read_bytes()), *stretch)
            np.testing.assert_array_equal(samples, read_audio(path, *stretch))


def test_samples_are_not_encoded():
    assert not any(map(is_encoded, [voice(), [0, 1], memoryview(voice()), np.zeros(9, np.uint8)]))


def test_streams_that_share_an_open_file_do_not_disturb_each_other(tmp_path):
    sides = [voice(8), voice(8, pitch=220)]
    file = io.BytesIO(write(tmp_path / "a.wav", np.stack(sides, 1), subtype="FLOAT").read_bytes())
    streams = [stream_audio(file, channel=channel) for channel in (1, 2)]
    heard = zip(*zip_longest(*streams, fillvalue=[]), strict=True)
    np.testing.assert_array_equal([np.concatenate(blocks) for blocks in heard], sides)
    assert [stream.warning for stream in streams] == [None, None]


def test_a_file_that_is_open_in_the_wrong_way_is_named(tmp_path):
    path = write(tmp_path / "a.wav", voice())
    with path.open() as file, pytest.raises(AudioError, match="open as text"):
        read_audio(file)
    with pytest.raises(AudioError, match="not open for reading"):
        read_audio(file)
