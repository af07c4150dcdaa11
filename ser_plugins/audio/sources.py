"""Where encoded audio can come from: a path, bytes, or an open file."""

import io
import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard, cast

from ser_plugins.errors import AudioError

Source = str | PathLike[str] | bytes | bytearray | memoryview | BinaryIO


def is_encoded(audio: Any) -> TypeGuard[Source]:
    """Whether this is a file's path or content, rather than an array of samples."""
    if isinstance(audio, memoryview):
        return audio.format == "B" and audio.ndim == 1
    return isinstance(audio, str | PathLike | bytes | bytearray) or hasattr(audio, "read")


def unpack(audio: Any, sample_rate: Any) -> tuple[Any, Any]:
    """The samples or the file in a Hugging Face dataset's audio dict, and the sample rate.

    Any other audio passes through.
    """
    if not isinstance(audio, Mapping):
        return audio, sample_rate
    if audio.get("array") is not None:
        if sample_rate not in (None, own := audio.get("sampling_rate") or sample_rate):
            raise AudioError(f"the audio: its sampling_rate is {own}, not {sample_rate}")
        return audio["array"], own
    if not is_encoded(source := audio.get("bytes") or audio.get("path")):
        raise AudioError('the audio: a dict needs "array" and "sampling_rate", "bytes" or "path"')
    return source, sample_rate


def name_of(source: Source) -> str:
    """The name of the source in messages."""
    return os.fspath(source) if isinstance(source, str | PathLike) else "the audio"


def rereadable(source: Source) -> Source:
    """A source that can be read more than once: a pipe is read into memory."""
    if isinstance(source, str | PathLike | bytes):
        return source
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    try:
        if isinstance(source.read(0), str):
            raise AudioError('the audio: is open as text: open it with "rb"')
    except (OSError, ValueError):
        raise AudioError("the audio: is not open for reading") from None
    return source if getattr(source, "seekable", bool)() else source.read()


def open_source(source: Source) -> BinaryIO:
    """A new file object for the source. Closing it leaves the caller's own file open."""
    if isinstance(source, str | PathLike):
        return _open_path(Path(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    return cast(BinaryIO, _Cursor(source))


def _open_path(path: Path) -> BinaryIO:
    """Open a file, with a clear message for the errors that FFmpeg reports vaguely."""
    if not path.exists():
        raise AudioError("is a URL: download it first" if ":/" in str(path)[2:] else "no such file")
    if not path.is_file():
        raise AudioError("is a folder, not a file" if path.is_dir() else "is not a regular file")
    return path.open("rb")


class _Cursor(io.RawIOBase):
    """Reads an open file from a position of its own, so that several streams can share it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position = file, 0
        file.seek(0, os.SEEK_END)
        self._size = file.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position >= 0:
            self._position = position
        return max(position, -1)

    def read(self, size: int = -1) -> bytes:
        self._file.seek(min(self._position, self._size))
        content = self._file.read(size)
        self._position += len(content)
        return content
