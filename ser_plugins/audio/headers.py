"""Comparing the size that a file's header states with the size that the file has."""

import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ser_plugins.errors import AudioError

# A program that writes to a pipe cannot know the length, and states about 2 or 4 GB.
_UNKNOWN_SIZE = 0x7FFF0000
_SHORTEST_SOUND = 1024  # Fewer bytes after a WAV file's samples are padding.
_TAG = re.compile(rb"LIST|id3 |ID3|TAG|APETAGEX")
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA, _MATROSKA_SEGMENT = bytes.fromhex("1a45dfa3"), bytes.fromhex("18538067")


class Extent(NamedTuple):
    """How a file's size fits its header.

    Attributes:
        share: How much of the stated size is there, up to 1.
        runs_on: Samples follow the stated end, as when a recorder was killed.
        is_joined: Another WAV file follows.
    """

    is_wav: bool = False
    share: float = 1.0
    runs_on: bool = False
    is_joined: bool = False


def measure(file: BinaryIO) -> Extent:
    size = file.seek(0, os.SEEK_END)
    head = read_at(file, 0, 512)
    if not head:
        raise AudioError("the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise AudioError("is a Git LFS pointer, not audio: run `git lfs pull`")
    if head[:4] == b"RIFF" and head[8:12] == b"WAVE":
        return _measure_wav(file, size)
    if head[:4] == b"caff":
        for name, start, stated in _chunks(file, 8, ">4sq"):
            if name == b"data" and start + stated > size:
                return Extent(share=(size - start) / stated)
    return Extent(share=size / max(size, _stated_size(file, head)))


def read_at(file: BinaryIO, position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)


def ends_in_tag(file: BinaryIO) -> bool:
    """Whether an APE or ID3v1 tag closes the file."""
    size = file.seek(0, os.SEEK_END)
    tail = read_at(file, max(size - 128, 0), 128)
    return tail.startswith(b"TAG") or tail[-32:].startswith(b"APETAGEX")


def _stated_size(file: BinaryIO, head: bytes) -> int:
    """The size of the whole file, in formats whose truncation FFmpeg misses. Else 0."""
    if head[:4] == b"riff":  # Wave64
        stated = int.from_bytes(head[16:24], "little", signed=True)
    elif head[:4] == b"RIFF":  # AVI
        stated = int.from_bytes(head[4:8], "little")
    elif head[:4] == _MATROSKA:
        field = head.partition(_MATROSKA_SEGMENT)[2]
        # Muxers that come back to state the size leave eight bytes for it, of which the first is 1.
        is_stated = field[:1] == b"\1"
        stated = len(head) - len(field) + 8 + int.from_bytes(field[1:8], "big") if is_stated else 0
    else:
        stated = int.from_bytes(head.partition(_ASF_PROPERTIES)[2][24:32], "little")
    return stated if stated < _UNKNOWN_SIZE else 0


def _chunks(file: BinaryIO, position: int, layout: str) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, where its content starts, and its size."""
    length = struct.calcsize(layout)
    while len(header := read_at(file, position, length)) == length:
        name, size = struct.unpack(layout, header)
        if not _CHUNK_NAME.match(name) or not 0 <= size < 2**32:
            return
        yield name, position + length, size
        position += length + size + (size % 2 if layout[0] == "<" else 0)  # RIFF pads its chunks.


def _measure_wav(file: BinaryIO, file_size: int) -> Extent:
    for name, start, size in _chunks(file, 12, "<4sI"):
        if name == b"data" and 0 < size < _UNKNOWN_SIZE:
            if start + size > file_size:
                return Extent(True, share=(file_size - start) / size)
            after = _skip_zeros(file, start + size)
            if file_size - after < _SHORTEST_SOUND:
                break
            if read_at(file, after, 4) == b"RIFF":
                return Extent(True, is_joined=True)
            is_tagged = any(_is_metadata(file, at, file_size) for at in (after, after + size % 2))
            return Extent(True, runs_on=not is_tagged)
        if name == b"data":
            break
    return Extent(True)


def _skip_zeros(file: BinaryIO, position: int) -> int:
    while block := read_at(file, position, 65_536):
        rest = block.lstrip(b"\0")
        position += len(block) - len(rest)
        if rest:
            break
    return position


def _is_metadata(file: BinaryIO, position: int, file_size: int) -> bool:
    if _TAG.match(read_at(file, position, 8)) or ends_in_tag(file):
        return True
    chunk = next(_chunks(file, position, "<4sI"), None)
    return chunk is not None and chunk[1] + chunk[2] <= file_size
