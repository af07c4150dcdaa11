"""Decoding a track's frames, and timing them as a media player would."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import av

from ser_plugins.audio.damage import Damage
from ser_plugins.audio.headers import ends_in_tag
from ser_plugins.audio.ogg import OggPages
from ser_plugins.audio.tracks import BROADCAST, Track

# All in seconds.
_PRIMING = 0.2  # A codec's delay can move a track's start or end by this much.
_JITTER = 0.1  # Timestamps stray this far from the count of samples with nothing missing.
_ROUNDING = 0.002  # Some clocks count milliseconds.
_PAUSE = 0.5  # Calls send no packets for up to 0.4 s while no one speaks.
_LATEST_START = 60.0  # A file whose every track starts later is a piece of a longer recording.
_LAST_PICTURE = 1.0  # A container's stated length can pass its last timestamp by this much.
_TAGS_WITHIN = 1.0  # Cover art between joined files can hold bytes that decode.

_CLUSTER_HEADER = 128  # Bytes, at most, between two packets in Matroska.
_UNTIMED = ("mp3", "aac")  # Bare frames, whose times FFmpeg only counts.
_COUNTS_ITS_SAMPLES = ("aiff", "au", "flac", "nistsphere", "wav")
_START_OF_ANOTHER_FILE = re.compile(rb"ID3|TAG|Xing|Info")


@dataclass
class _Failed:
    """Packets in a row that could not be decoded."""

    position: int
    count: int = 0
    seconds: float = 0.0


class Playback:
    """Gives each frame its time, and records what is missing in `damage`."""

    def __init__(self, track: Track, damage: Damage) -> None:
        self._track, self._damage, self._format = track, damage, track.format
        self._tick = float(track.stream.time_base)
        self._pages = OggPages(track.file, track.stream) if self._format == "ogg" else None
        self._packets = self._demux()
        self._lost_its_start = False
        self._origin = self._find_origin()  # The timestamp, in seconds, of the player's 0.
        self._failed: _Failed | None = None
        self._has_lost_packets = False
        self._tags_until = 0.0
        self._byte_rate = (track.stream.cctx.bit_rate or 0) / 8

    def seek(self, time: float) -> bool:
        """Go to a frame at about this time. False if the file has to be read from its start."""
        if self._pages and self._pages.is_chained():
            return False
        stream = self._track.stream
        try:
            offset = round(self._origin / self._tick) + int(time / stream.time_base)
            self._track.container.seek(offset, stream=stream)
        except av.FFmpegError:
            return False
        self._packets = self._demux()
        return not (self._format == "mp3" and self._has_passed_a_hole())

    def frames(self, sought: bool) -> Iterator[tuple[float, av.AudioFrame]]:
        """The frames that decode, each with the time at which it starts."""
        time, size, decoded = None, 0, 0.0
        jitter = math.inf if self._format in _UNTIMED else _JITTER
        # Timestamp jumps before this time count as damage: a decoder's output can lag an error.
        corrupt_until = math.inf if self._format == "flac" else 0.0
        for packet in self._packets:
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self._fail(packet, time or 0.0)
                continue
            size += packet.size
            for frame in frames:
                stamp = None if (pts := frame.pts) is None else pts * self._tick - self._origin
                if time is None:
                    time = (stamp or 0.0) if sought else self._begin(stamp or 0.0)
                elif self._failed and self._format in _UNTIMED:
                    time = self._resume_untimed(time, self._failed, packet, size / decoded)
                elif stamp is not None:
                    if self._failed or self._has_lost_packets:
                        corrupt_until = max(corrupt_until, time + _JITTER)
                    if abs(stamp - time) > (_ROUNDING if time < corrupt_until else jitter):
                        time = self._follow(time, stamp, is_corrupt=time < corrupt_until)
                self._failed, self._has_lost_packets = None, False
                yield time, frame
                time += (length := frame.samples / frame.rate)
                decoded += length
        if self._format == "aac" and self._damage.skipped + self._damage.silenced and not sought:
            # FFmpeg passes over most of a hole in ADTS without failing.
            undecoded = ((self._track.container.size or 0) / size - 1) * decoded
            self._damage.skipped = max(undecoded - self._damage.silenced, 0)
        self._end(time or 0.0)

    def _demux(self) -> Iterator[av.Packet]:
        packets = self._track.container.demux(self._track.stream)
        if self._pages:
            packets = self._pages.retimed(packets, self._note_loss)
        elif self._format == "matroska" and len(self._track.container.streams) == 1:
            packets = self._detect_losses(packets)
        try:
            yield from packets
        except av.FFmpegError:
            self._damage.stated_end = math.inf

    def _detect_losses(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Detect lost Matroska packets: a pause skips only time, and damage also skips bytes."""
        before, longest = None, _JITTER / self._tick
        for packet in packets:
            if before is not None and (packet.pts or 0) - (before.pts or 0) > longest:
                unread = (packet.pos or 0) - (before.pos or 0) - before.size
                lost = (packet.pts or 0) - (before.pts or 0) - (before.duration or 0)
                if unread > _CLUSTER_HEADER and lost > longest:
                    self._note_loss()
            yield (before := packet)

    def _note_loss(self) -> None:
        self._has_lost_packets = True

    def _peek(self) -> av.Packet | None:
        if (packet := next(self._packets, None)) is not None:
            self._packets = chain([packet], self._packets)
        return packet

    def _has_passed_a_hole(self) -> bool:
        """Whether a seek in an MP3 of constant bit rate came further in bytes than in frames."""
        packet, index = self._peek(), self._track.stream.index_entries
        if packet is None or not len(index) or not self._has_stated_bit_rate(packet):
            return False
        by_bytes = ((packet.pos or 0) - index[0].pos) / self._byte_rate
        return by_bytes > ((packet.pts or 0) - index[0].timestamp) * self._tick + _JITTER

    def _has_stated_bit_rate(self, packet: av.Packet) -> bool:
        seconds = (packet.duration or 0) * self._tick
        return bool(seconds) and abs(packet.size - seconds * self._byte_rate) <= 1

    def _find_origin(self) -> float:
        stream, container = self._track.stream, self._track.container
        own = (stream.start_time or 0) * self._tick
        earliest = (container.start_time or 0) / av.time_base
        if self._pages and (first := self._peek()) is not None:
            if (start := (first.pts or 0) * self._tick) > _PRIMING:
                is_alone = len(container.streams) == 1
                self._lost_its_start = is_alone and self._pages.lost_its_start(first.pts or 0)
                if start > own + _PRIMING:
                    own, earliest = start, start if is_alone else earliest
        elif self._format == "flac":
            self._lost_its_start = own > 0 and bool(stream.duration)
        if self._lost_its_start:
            return 0.0
        if self._format in ("matroska", "mov") and earliest < _LATEST_START:
            earliest = 0.0
        return earliest if own - earliest > _PRIMING else own

    def _fail(self, packet: av.Packet, time: float) -> None:
        if self._format in _UNTIMED and _START_OF_ANOTHER_FILE.search(bytes(packet)):
            self._tags_until = time + _TAGS_WITHIN
        self._failed = self._failed or _Failed(packet.pos or 0)
        self._failed.count += 1
        self._failed.seconds += (packet.duration or 0) * self._tick

    def _begin(self, stamp: float) -> float:
        """The time of a file's first frame."""
        is_broadcast = self._format in BROADCAST + _UNTIMED
        if self._lost_its_start or (self._failed and not is_broadcast and stamp > _JITTER):
            self._damage.add_hole(0.0, stamp, is_corrupt=True)
        elif stamp <= _PRIMING:
            self._origin += stamp
            return 0.0
        return stamp

    def _resume_untimed(
        self, time: float, failed: _Failed, packet: av.Packet, byte_rate: float
    ) -> float:
        """Without timestamps, only a constant bit rate tells exactly how long a hole is."""
        if time < self._tags_until:
            return time
        lost = max(((packet.pos or 0) - failed.position) / byte_rate, failed.seconds)
        is_constant = (
            self._format == "mp3"
            and self._has_stated_bit_rate(packet)
            and math.isclose(byte_rate, self._byte_rate, rel_tol=0.02)
        )
        filled = lost if is_constant else failed.seconds
        self._damage.add_hole(time, time + filled, True, skipped=lost - filled)
        return time + filled

    def _follow(self, time: float, stamp: float, is_corrupt: bool) -> float:
        """The time of a frame whose timestamp does not follow on from the frame before."""
        if stamp < time - _PAUSE or stamp > self._latest_stamp(time):
            self._origin += stamp - time  # The clock restarts, as in joined files, or is corrupt.
            return time
        if stamp < time + _ROUNDING:
            return time
        if is_corrupt or stamp > time + _PAUSE:
            self._damage.add_hole(time, stamp, is_corrupt)
        return stamp

    def _latest_stamp(self, time: float) -> float:
        """A later timestamp than this does not mark a gap."""
        container = self._track.container
        if self._format in BROADCAST:
            return time + _LATEST_START
        if self._pages or container.duration_estimation_method == "bitrate":
            return math.inf
        length = (container.duration or math.inf) / av.time_base
        return (
            length
            + _LAST_PICTURE
            + max((container.start_time or 0) / av.time_base, 0)
            - self._origin
        )

    def _end(self, reached: float) -> None:
        """Record where the sound should have ended, if the file shows that it ends early."""
        stated = self._stated_end(reached)
        is_mp3 = self._track.stream.cctx.name.startswith(("mp2", "mp3"))  # Often padded.
        if self._failed and not (
            is_mp3 or self._format in BROADCAST or ends_in_tag(self._track.file)
        ):
            self._damage.is_corrupt |= self._failed.count > 1
            if not stated and self._format != "flac":
                stated = reached + self._failed.seconds if self._format == "mov" else math.inf
        if stated:
            self._damage.stated_end = stated

    def _stated_end(self, reached: float) -> float:
        """The end that the file states, if that is clearly after the one reached. Else 0."""
        stream, container, _, extent = self._track
        if self._format in ("matroska", "flv") and container.duration:
            stated = container.duration / av.time_base - self._origin
            if extent.share < 1:
                return stated if stated > reached + _JITTER else 0.0
            is_short = stated > reached + _LAST_PICTURE
            return stated if is_short and stated > self._end_of_any_track() + _LAST_PICTURE else 0.0
        if extent.share < 1:
            return (reached - self._damage.silenced) / extent.share if extent.share else math.inf
        stated, slack = 0.0, _PRIMING
        if self._pages:
            granule, is_cut = self._pages.ending()
            if is_cut:
                return math.inf
            stated = granule * self._tick - self._origin
        elif container.duration_estimation_method == "stream" and stream.duration:
            length = stream.duration * self._tick
            if self._format in _COUNTS_ITS_SAMPLES:
                stated, slack = length, 0.05
            elif self._format == "mp3":
                stated = length
            elif self._format == "mov" and len(stream.index_entries):
                # A track's length may include a pause after its last packet.
                last = stream.index_entries[-1].timestamp * self._tick + _PRIMING
                stated = min((stream.start_time or 0) * self._tick + length, last) - self._origin
        return stated if stated > reached + slack else 0.0

    def _end_of_any_track(self) -> float:
        """A video may go on after its sound."""
        container, end = self._track.container, 0.0
        try:
            container.seek(container.duration or 0)
            for packet in container.demux():
                ticks = (packet.pts or 0) + (packet.duration or 0)
                end = max(end, float(ticks * packet.time_base) if ticks else 0.0)
        except av.FFmpegError:
            pass
        return end - self._origin
