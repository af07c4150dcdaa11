"""Opening a file, and choosing its sound track."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av

from ser_plugins.audio.headers import Extent, measure
from ser_plugins.audio.samples import check_limits
from ser_plugins.audio.sources import Source, name_of, open_source, rereadable
from ser_plugins.errors import AudioError

_OPTIONS = {
    # Only self-contained formats: a playlist could make FFmpeg open other files or hosts.
    "format_whitelist": "wav,w64,flac,nistsphere,aiff,au,caf,mp3,ogg,aac,amr,asf,"
    "mov,matroska,avi,flv,mpeg,mpegts",
    "protocol_whitelist": "file",
    "max_probe_packets": "1",
}
# These have no header, so sound that starts late has to be looked for. They may also begin and end
# mid-frame, and reset their clock.
BROADCAST = ("mpeg", "mpegts")
_LONG_PROBE = {"max_probe_packets": "2500", "analyzeduration": "60000000", "probesize": "50000000"}
_UNREADABLE = "is not audio in a supported format, or is damaged"


class Header(NamedTuple):
    """A file's stated format. `seconds` may be an estimate, or 0 if the file states none."""

    rate: int
    channels: int
    seconds: float


class Track(NamedTuple):
    """The sound track of an open file. Reading `file` does not disturb the container."""

    stream: av.AudioStream
    container: av.container.InputContainer
    file: BinaryIO
    extent: Extent

    @property
    def format(self) -> str:
        return self.container.format.name.partition(",")[0]

    @property
    def header(self) -> Header:
        seconds = (self.container.duration or 0) / av.time_base
        return Header(self.stream.cctx.rate, self.stream.cctx.channels, seconds)

    @property
    def has_other_tracks(self) -> bool:
        return len(_playable(self.container)) > 1

    def warning(self, is_silent: bool) -> str | None:
        """A warning if the file holds other audio that the user may have meant."""
        if self.extent.is_joined:
            return "the file holds several WAV files joined together, and only the first was read"
        streams = _playable(self.container)
        if len(streams) == 1 or (len(_defaults(streams)) == 1 and not is_silent):
            return None
        names = ", ".join(_describe(number, stream) for number, stream in enumerate(streams, 1))
        number = [stream.index for stream in streams].index(self.stream.index) + 1
        cause = "it is silent" if is_silent else "no single one is marked as the default"
        return f"only track {number} of {len(streams)} sound tracks ({names}) was read, and {cause}"


@contextmanager
def open_track(source: Source, whole: bool = False) -> Iterator[Track]:
    """Open the default audio track. Errors while it is open are prefixed with the file's name."""
    name, source = name_of(source), rereadable(source)
    try:
        with open_source(source) as file:
            extent, options = measure(file), dict(_OPTIONS)
            if whole and extent.is_wav:
                # Larger packets halve the time. They could move a stretch's edge by a sample.
                options["max_size"] = "16384"
            if extent.runs_on:
                options["ignore_length"] = "1"
            container = _open(source, options)
            if container.format.name in BROADCAST and not _playable(container):
                container.close()
                container = _open(source, options | _LONG_PROBE)
            with container:
                track = Track(_default_stream(container), container, file, extent)
                rate, channels, seconds = track.header
                check_limits(rate, channels, seconds * rate)
                yield track
    except av.FFmpegError as error:
        raise AudioError(f"{name}: {_UNREADABLE}") from error
    except OSError as error:
        raise AudioError(f"{name}: {error.strerror or error}") from error
    except AudioError as fault:
        raise AudioError(f"{name}: {fault}") from None


def _open(source: Source, options: dict[str, str]) -> av.container.InputContainer:
    is_path = isinstance(source, str | PathLike)
    location = f"file:{Path(name_of(source)).absolute()}" if is_path else open_source(source)
    return av.open(location, "r", container_options=options)


def _default_stream(container: av.container.InputContainer) -> av.AudioStream:
    if not container.streams.audio:
        raise AudioError("has no sound track")
    if not (streams := _playable(container)):
        raise AudioError(_UNREADABLE)
    return (_defaults(streams) or streams)[0]


def _playable(container: av.container.InputContainer) -> list[av.AudioStream]:
    return [stream for stream in container.streams.audio if stream.cctx and stream.cctx.rate]


def _defaults(streams: list[av.AudioStream]) -> list[av.AudioStream]:
    return [stream for stream in streams if av.stream.Disposition.default in stream.disposition]


def _describe(number: int, stream: av.AudioStream) -> str:
    title = stream.metadata.get("title") or stream.metadata.get("name") or ""
    language = stream.language if stream.language != "und" else None
    words = [title[:40], language or "", stream.cctx.codec.canonical_name]
    return f"{number}: " + " ".join("".join(filter(str.isprintable, w)) for w in words if w)
