"""Finding the audio files in folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from ser_plugins.errors import AudioError

# Uncompressed first and video last: for a take in several formats, corpora use this order.
SUFFIXES = (
    *(".wav", ".wave", ".w64", ".flac", ".sph", ".aif", ".aiff", ".aifc", ".au", ".caf"),
    *(".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".wma", ".amr", ".mka", ".weba"),
    *(".webm", ".mp4", ".m4v", ".mov", ".mkv", ".avi", ".flv", ".3gp", ".wmv", ".mpg", ".mpeg"),
)


def find_audio(folder: str | Path) -> list[Path]:
    """Every audio or video file below a folder, sorted."""
    return list(filter(is_audio, find_files(folder)))


def collect_files(paths: Sequence[Path]) -> list[Path]:
    """The files as given, and the audio files inside the folders."""
    if not any(path.exists() for path in paths):
        raise AudioError(f"{paths[0]}: no such file or folder")
    files = []
    for path in paths:
        found = find_audio(path) if path.is_dir() else [path]
        if not found:
            raise AudioError(f"{path}: the folder holds no audio files")
        files += found
    return files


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
