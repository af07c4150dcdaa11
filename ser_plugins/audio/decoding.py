"""Decoding a file, or a stretch of it, block by block."""

import io
import math
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np

from ser_plugins.audio.files import check_content, check_file
from ser_plugins.audio.samples import MAX_HOURS, check_limits, join, resample, to_mono
from ser_plugins.audio.sources import Cursor, Source, name_of, rereadable
from ser_plugins.errors import AudioError, AudioWarning

_OPTIONS = {
    # Containers that hold their own sound: no playlist can lead to another file or a host.
    "format_whitelist": "wav,w64,flac,nistsphere,aiff,au,caf,mp3,ogg,aac,amr,asf,"
    "mov,matroska,avi,flv,mpeg,mpegts",
    "protocol_whitelist": "file",
    "max_probe_packets": "1",
}
# Larger WAV packets halve the time. Not for a stretch, whose edge they could move by a sample.
_WHOLE_WAV = _OPTIONS | {"max_size": "16384"}
_UNREADABLE = "is not audio in a supported format, or is damaged"
_STATES_ITS_LENGTH = ("aiff", "au", "flac", "nistsphere", "wav")
_ROUNDING = 0.05  # Seconds by which the stated length may pass the decoded one.
_WARM_UP = 1.0  # Seconds decoded before a stretch, for a lossy codec to settle.
_END_TOLERANCE = 0.5  # Seconds by which a rounded `end` may pass the end of the recording.


class Header(NamedTuple):
    """What a file says of itself. Its length may be an estimate, or 0 if it states none."""

    rate: int
    channels: int
    seconds: float


class AudioStream(Iterator[np.ndarray]):
    """The samples of `read_audio` in short blocks, with memory flat in the file's length.

    Attributes:
        warning: What is missing, in one sentence, or None. It is final after the last block.
    """

    def __init__(
        self, path: Source, start: float | None, end: float | None, channel: int | None
    ) -> None:
        self.warning: str | None = None
        self._blocks = self._decode(path, start, end, channel)

    def __next__(self) -> np.ndarray:
        return next(self._blocks)

    def close(self) -> None:
        """Close the file before its end is reached."""
        self._blocks.close()

    def _decode(
        self, path: Source, start: float | None, end: float | None, channel: int | None
    ) -> Generator[np.ndarray, None, None]:
        with _sound_track(path, whole=start is None and end is None) as track:
            if channel is not None and not 1 <= channel <= track.cctx.channels:
                raise AudioError(f"has no channel {channel}")
            blocks = _stretch(track, start or 0.0, math.inf if end is None else end, channel)
            for rate, run in groupby(blocks, key=lambda block: block[0]):
                yield from filter(len, resample((samples for _, samples in run), rate))


def stream_audio(
    path: Source,
    start: float | None = None,
    end: float | None = None,
    *,
    channel: int | None = None,
) -> AudioStream:
    """A file, or its stretch from `start` to `end` seconds, as blocks of mono float32 at 16 kHz.

    Args:
        path: A path, a file's bytes, or an open binary file.
        channel: Read this channel alone, counting from 1.
    """
    return AudioStream(path, start, end, channel)


def read_audio(
    path: Source,
    start: float | None = None,
    end: float | None = None,
    *,
    channel: int | None = None,
) -> np.ndarray:
    """The blocks of `stream_audio` joined. Its warning is issued as an `AudioWarning`."""
    stream = stream_audio(path, start, end, channel=channel)
    samples = join(stream)
    if stream.warning:
        warnings.warn(f"{name_of(path)}: {stream.warning}", AudioWarning, stacklevel=2)
    return samples


def sample_rate_of(path: str | Path) -> int:
    """The rate at which a file is stored."""
    return read_header(path).rate


def read_header(path: Source) -> Header:
    with _sound_track(path) as track:
        return _header(track)


def _header(track: av.AudioStream) -> Header:
    assert isinstance(track.container, av.container.InputContainer)
    return Header(
        track.cctx.rate, track.cctx.channels, (track.container.duration or 0) / av.time_base
    )


@contextmanager
def _sound_track(path: Source, whole: bool = False) -> Iterator[av.AudioStream]:
    """Open a file's first sound track. Any fault while it is open gets the file's name."""
    name, path = name_of(path), rereadable(path)
    try:
        location, is_wav = _checked(path)
        options = _WHOLE_WAV if whole and is_wav else _OPTIONS
        with av.open(location, "r", container_options=options) as container:
            if not container.streams.audio:
                raise AudioError("has no sound track")
            track = container.streams.audio[0]
            if track.cctx is None or not track.cctx.rate:
                raise AudioError(_UNREADABLE)
            rate, channels, seconds = _header(track)
            check_limits(rate, channels, seconds * rate)
            yield track
    except av.FFmpegError as error:
        raise AudioError(f"{name}: {_UNREADABLE}") from error
    except OSError as error:
        raise AudioError(f"{name}: {error.strerror}") from error
    except AudioError as fault:
        raise AudioError(f"{name}: {fault}") from None


def _checked(path: Source) -> tuple[str | BinaryIO, bool]:
    """What FFmpeg is to open, and whether it is WAV."""
    if isinstance(path, str | PathLike):
        return f"file:{Path(path).absolute()}", check_file(Path(path))
    file = Cursor(io.BytesIO(path) if isinstance(path, bytes) else path)
    is_wav = check_content(file)
    file.seek(0)
    return file, is_wav


def _stretch(
    track: av.AudioStream, start: float, end: float, channel: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    """Mono blocks between two times, each with its rate, which joined recordings may change."""
    if not 0 <= start < end:
        raise AudioError(f"there is no stretch from {start:g} s to {end:g} s")
    reached = 0.0
    for time, frame in _frames(track, min(start, MAX_HOURS * 3600) - _WARM_UP):
        reached = time + frame.samples / frame.rate
        check_limits(frame.rate, frame.layout.nb_channels, reached * frame.rate)
        if reached > start:
            first, last = (round((min(edge, reached) - time) * frame.rate) for edge in (start, end))
            yield frame.rate, to_mono(_channels(frame, channel))[max(first, 0) : max(last, 0)]
        if reached >= end:
            return
    if track.container.format.name in _STATES_ITS_LENGTH and track.duration and track.time_base:
        stated = float(track.duration * track.time_base)
        if start < reached < stated - _ROUNDING:
            raise AudioError(f"is cut off: it holds {reached:.2f} of {stated:.2f} s")
    if reached <= start:
        raise AudioError(f"ends before the start at {start:g} s" if start else "holds no samples")
    if reached + _END_TOLERANCE < end < math.inf:
        raise AudioError(f"lasts {reached:.2f} s, so a stretch cannot end at {end:g} s")


def _frames(track: av.AudioStream, earliest: float) -> Iterator[tuple[float, av.AudioFrame]]:
    """Decoded frames from about `earliest` seconds on, each with the time at which it starts."""
    container = track.container
    assert isinstance(container, av.container.InputContainer) and track.time_base
    origin = track.start_time or 0
    time = None if earliest > 0 else 0.0
    if time is None:
        container.seek(origin + int(earliest / track.time_base), stream=track)
    for frame in chain.from_iterable(map(_decode, container.demux(track))):
        if time is None:
            time = float(((frame.pts or 0) - origin) * track.time_base)
        yield time, frame
        time += frame.samples / frame.rate


def _decode(packet: av.Packet) -> list[av.AudioFrame]:
    try:
        return packet.decode()
    except av.InvalidDataError:
        # MP3 files often hold tags or padding between their frames, which players skip.
        if packet.stream.cctx.name.startswith(("mp2", "mp3")):
            return []
        raise


def _channels(frame: av.AudioFrame, only: int | None) -> np.ndarray:
    samples = frame.to_ndarray()
    channels = samples if frame.format.is_planar else samples.reshape(frame.samples, -1).T
    # Joined recordings may lose a channel on the way: the last one stands in for it.
    return channels if only is None else channels[:only][-1:]
