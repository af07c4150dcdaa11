"""Finding audio files, and the faults that show before decoding."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from ser_plugins.errors import AudioError

# Uncompressed first and video last: of several copies of one take, a corpus reads the earliest.
SUFFIXES = (
    *(".wav", ".wave", ".w64", ".flac", ".sph", ".aif", ".aiff", ".aifc", ".au", ".caf"),
    *(".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".wma", ".amr", ".mka", ".weba"),
    *(".webm", ".mp4", ".m4v", ".mov", ".mkv", ".avi", ".flv", ".3gp", ".wmv", ".mpg", ".mpeg"),
)

# A program that writes WAV to a pipe cannot know the length, and states about 2 or 4 GB.
_UNKNOWN_WAV_SIZE = 0x7FFF0000


def find_audio(folder: str | Path) -> list[Path]:
    """Every audio or video file below a folder, sorted."""
    return list(filter(is_audio, find_files(folder)))


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def find_files(folder: str | Path) -> list[Path]:
    """Every file below a folder, sorted. Hidden files and folders are skipped."""

    def refuse(error: OSError) -> None:
        raise AudioError(f"{error.filename}: {error.strerror}")

    found: list[Path] = []
    visited: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found.extend(Path(parent, name) for name in names if not name.startswith("."))
    return sorted(found)


def check_file(path: Path) -> bool:
    """Name the faults that FFmpeg would report vaguely, or not at all. True for a WAV file."""
    if not path.exists():
        raise AudioError("is a URL: download it first" if ":/" in str(path)[2:] else "no such file")
    if not path.is_file():
        raise AudioError("is a folder, not a file" if path.is_dir() else "is not a regular file")
    with path.open("rb") as file:
        return check_content(file)


def check_content(file: BinaryIO) -> bool:
    file.seek(0)
    head = file.read(64)
    if not head:
        raise AudioError("the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise AudioError("is a Git LFS pointer, not audio: run `git lfs pull`")
    if is_wav := head[:4] == b"RIFF" and head[8:12] == b"WAVE":
        _check_wav_is_whole(file, file.seek(0, os.SEEK_END))
    return is_wav


def _check_wav_is_whole(file: BinaryIO, file_size: int) -> None:
    file.seek(12)
    while len(header := file.read(8)) == 8:
        name, size = struct.unpack("<4sI", header)
        if name == b"data":
            if (present := file_size - file.tell()) < size < _UNKNOWN_WAV_SIZE:
                raise AudioError(f"is cut off: it holds {present:,} of {size:,} bytes of audio")
            return
        if not name.strip(b"\0"):
            return
        file.seek(size + size % 2, os.SEEK_CUR)
