"""Decoding a file, or a stretch of it, block by block."""

import math
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import av
import numpy as np

from ser_plugins.audio.damage import Damage
from ser_plugins.audio.mixing import downmix, to_float
from ser_plugins.audio.playback import Playback
from ser_plugins.audio.samples import MAX_HOURS, check_limits, join, resample
from ser_plugins.audio.sources import Source, name_of, rereadable
from ser_plugins.audio.tracks import Header, Track, open_track
from ser_plugins.errors import AudioError, AudioWarning

_WARM_UP = 1.0  # Seconds decoded before a stretch, for a lossy codec to settle.
_END_TOLERANCE = 0.5  # Seconds by which a rounded `end` may pass the end of the recording.
_LEAST_USABLE = 0.25  # Seconds. A damaged file that holds less is refused.
_SILENT = 1e-3  # A track whose peak is below this counts as silent.

_Frames = Iterable[tuple[float, av.AudioFrame]]


class AudioStream(Iterator[np.ndarray]):
    """The samples of `read_audio` in short blocks, in constant memory.

    Attributes:
        warning: What is missing, in one sentence, or None. It is final after the last block.
    """

    def __init__(
        self, path: Source, start: float | None, end: float | None, channel: int | None
    ) -> None:
        self.warning: str | None = None
        self._start, self._end = start or 0.0, math.inf if end is None else end
        self._channel = channel
        self._blocks = self._decode(path, whole=start is None and end is None)

    def __next__(self) -> np.ndarray:
        return next(self._blocks)

    def close(self) -> None:
        """Close the file before its end is reached."""
        self._blocks.close()

    def _decode(self, path: Source, whole: bool) -> Generator[np.ndarray, None, None]:
        source = rereadable(path)
        with _open_at(source, self._start, self._end, whole) as (track, frames, damage):
            if self._channel is not None and not 1 <= self._channel <= track.header.channels:
                raise AudioError(f"has no channel {self._channel}")
            # The sample rate, channel count and sample type can all change within a file.
            for rate, run in groupby(self._stretch(track, frames, damage), key=itemgetter(0)):
                alike = groupby(map(itemgetter(1), run), key=lambda b: (len(b), b.dtype))
                mono = chain.from_iterable(downmix(blocks, rate) for _, blocks in alike)
                yield from filter(len, resample(filter(len, mono), rate))

    def _stretch(
        self, track: Track, frames: _Frames, damage: Damage
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Blocks of `[channels, time]`, each with its sample rate. Gaps become silence."""
        start, end = self._start, self._end
        reached, decoded, rate, is_silent = 0.0, 0.0, 0, track.has_other_tracks
        for time, frame in frames:
            is_new_rate, rate = frame.rate != rate, frame.rate
            gap = min(time, end) - max(reached, start)
            reached = time + frame.samples / rate
            if is_new_rate or reached > MAX_HOURS * 3600:
                check_limits(rate, frame.layout.nb_channels, reached * rate)
            if gap > 0:
                yield from ((rate, block) for block in _silence(round(gap * rate), rate))
            if reached > start:
                channels = _channels(frame)
                if time < start or reached > end:
                    first, last = (round((min(at, reached) - time) * rate) for at in (start, end))
                    channels = channels[:, max(first, 0) : max(last, 0)]
                is_silent = is_silent and np.abs(to_float(channels)).max(initial=0) < _SILENT
                decoded += reached - time
                # If a concatenated recording lacks the chosen channel, its last one is used.
                yield rate, channels if self._channel is None else channels[: self._channel][-1:]
            if reached >= end:
                break
        missing = damage.warning(reached)
        self._check_usable(reached, decoded, damage, missing)
        self.warning = "; ".join(filter(None, [missing, track.warning(is_silent)])) or None

    def _check_usable(
        self, reached: float, decoded: float, damage: Damage, missing: str | None
    ) -> None:
        start, end = self._start, self._end
        if reached <= start:
            cause = f"ends before the start at {start:g} s" if start else "holds no samples"
            raise AudioError(f"is cut off, and {cause}" if damage.stated_end > start else cause)
        if (length := max(reached, damage.stated_end)) + _END_TOLERANCE < end < math.inf:
            raise AudioError(f"lasts {length:.2f} s, so a stretch cannot end at {end:g} s")
        is_whole_file = not start and end == math.inf
        if missing and is_whole_file and decoded < min(_LEAST_USABLE, length / 2):
            raise AudioError(f"too little can be decoded, as {missing}")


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
    with open_track(path) as track:
        return track.header


@contextmanager
def _open_at(
    source: Source, start: float, end: float, whole: bool
) -> Iterator[tuple[Track, _Frames, Damage]]:
    """Open a file at a frame no later than `start`: by seeking, or else from its beginning."""
    if _WARM_UP < start < end:
        with open_track(source) as track:
            playback = Playback(track, damage := Damage(start, end))
            if playback.seek(min(start, MAX_HOURS * 3600) - _WARM_UP):
                frames = playback.frames(sought=True)
                first = list(islice(frames, 1))
                is_past_the_end = 0 < track.header.seconds < start and track.extent.share == 1
                if first[0][0] <= start if first else is_past_the_end:
                    yield track, chain(first, frames), damage
                    return
    with open_track(source, whole) as track:
        if not 0 <= start < end:
            raise AudioError(f"there is no stretch from {start:g} s to {end:g} s")
        damage = Damage(start, end)
        yield track, Playback(track, damage).frames(sought=False), damage


def _silence(length: int, rate: int) -> Iterator[np.ndarray]:
    for done in range(0, length, rate):
        yield np.zeros((1, min(rate, length - done)), np.float32)


def _channels(frame: av.AudioFrame) -> np.ndarray:
    samples = frame.to_ndarray()
    return samples if frame.format.is_planar else samples.reshape(frame.samples, -1).T
