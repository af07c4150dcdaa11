"""Finding lost pages and truncation in an Ogg file, which FFmpeg does not report."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import BinaryIO, NamedTuple

import av

from ser_plugins.audio.headers import read_at

_HEADER = struct.Struct("<4sxBqII4xB")
_LONGEST_PAGE = 65_307
_LEAST_DELAY = 0.2  # Seconds. A shorter delay of the first page is the codec's own.
_LAST_PAGE = 4  # The flag that ends a stream.


class _Page(NamedTuple):
    flags: int
    granule: int  # The time at which the page ends, in samples.
    serial: int
    number: int
    next_position: int


class OggPages:
    """Follows the pages of one track while its packets are read."""

    def __init__(self, file: BinaryIO, stream: av.AudioStream) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        self._position = 0
        setup = stream.cctx.extradata or b""
        self._pre_skip = int.from_bytes(setup[10:12], "little") if setup[:4] == b"Opus" else 0
        self._least_delay = _LEAST_DELAY / float(stream.time_base)

    def retimed(
        self, packets: Iterable[av.Packet], on_loss: Callable[[], None]
    ) -> Iterator[av.Packet]:
        """Correct the timestamps after lost pages, where FFmpeg assumes that there is no gap."""
        previous = None
        for position, group in groupby(packets, key=lambda packet: packet.pos):
            page = None if position is None else next(self._pages(position), None)
            if page and (not previous or page.number > previous.number + 1):
                held = list(group)
                late = (
                    page.granule - self._pre_skip - (held[-1].pts or 0) - (held[-1].duration or 0)
                )
                if previous:
                    on_loss()
                if late > (0 if previous else self._least_delay):
                    for packet in held:
                        packet.pts = packet.dts = (packet.pts or 0) + late
                yield from held
            else:
                yield from group
            previous, self._position = page, position or self._position

    def is_chained(self) -> bool:
        """Whether the file is a chain of Ogg streams, each with its own timestamps."""
        start = max(self._size - _LONGEST_PAGE, 0)
        found = read_at(self._file, start, _LONGEST_PAGE).rfind(b"OggS\0")
        last, first = (next(self._pages(at), None) for at in (start + max(found, 0), 0))
        return bool(first and last and first.serial != last.serial)

    def lost_its_start(self, start: int) -> bool:
        """Whether pages came before the first that decodes. A recorded broadcast has none."""
        first_end = next((page.granule for page in self._pages(0) if page.granule > 0), 0)
        return first_end - self._pre_skip <= start

    def ending(self) -> tuple[int, bool]:
        """After the last packet: the last time that a page states, and whether the file is cut."""
        granule, position, serial = 0, self._position, None
        for page in self._pages(position):
            position, serial = page.next_position, page.serial if serial is None else serial
            if page.serial == serial:
                granule = max(granule, page.granule)
                if page.flags & _LAST_PAGE:
                    return granule, False
        return granule, position != self._size  # Some recorders never flag their last page.

    def _pages(self, position: int) -> Iterator[_Page]:
        while len(header := read_at(self._file, position, _HEADER.size)) == _HEADER.size:
            name, flags, granule, serial, number, segments = _HEADER.unpack(header)
            if name != b"OggS":
                return
            position += _HEADER.size + segments + sum(self._file.read(segments))
            yield _Page(flags, granule, serial, number, position)
