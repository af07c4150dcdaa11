"""Which clips hold some of the same audio: copies, and overlapping stretches of one file."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from ser_plugins.corpora.copies import align_copies
from ser_plugins.corpora.records import Clip

_ROUNDING = 0.001  # Seconds at a stretch's edges that do not count, so that neighbours may touch.
_MISALIGNMENT = 0.05  # The same, where fingerprints gave the times.
_WHOLE_COPY = 0.8  # Of the shortest clip.


class _Span(NamedTuple):
    start: float
    end: float
    number: int  # The clip's place in its list.


class SharedAudio:
    """Finds the clips that share audio, as intervals that overlap on a common track.

    Each channel of a file is a track, and so is each cluster of copies. It lists no pairs,
    since their number is quadratic for sliding windows over one recording.
    """

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._clips = clips
        prints = {clip.digest: clip.fingerprint for clip in clips if clip.fingerprint}
        digests = sorted(prints)
        self._sounds = dict(zip(digests, align_copies([prints[d] for d in digests]), strict=True))
        self._channels: dict[Hashable, set[int]] = defaultdict(set)
        for clip in clips:
            if clip.channel:
                self._channels[file_of(clip)].add(clip.channel)

    def without_overlap(self, clips: Sequence[Clip], others: Sequence[Clip]) -> list[Clip]:
        """The clips that share no audio with any of the others."""
        theirs, overlapping = self._tracks(others), set()
        for track, spans in self._tracks(clips).items():
            if track not in theirs:
                continue
            starts = [span.start for span in theirs[track]]
            reach = list(accumulate((span.end for span in theirs[track]), max))
            for start, end, number in spans:
                if (earlier := bisect_left(starts, end)) and reach[earlier - 1] > start:
                    overlapping.add(number)
        return [clip for number, clip in enumerate(clips) if number not in overlapping]

    def links(self, clips: Sequence[Clip]) -> Iterator[tuple[Clip, Clip]]:
        """Pairs that share audio: just enough of them to connect all that do."""
        for furthest, *later in self._tracks(clips).values():
            for span in later:
                if span.start < furthest.end:
                    yield clips[furthest.number], clips[span.number]
                if span.end > furthest.end:
                    furthest = span

    def copies(self) -> Iterator[list[Clip]]:
        """Sets of clips that hold the same sound, and do not merely overlap."""
        by_sound = defaultdict(list)
        for clip in self._clips:
            by_sound[self._in_sound(clip)[0]].append(clip)
        for same in by_sound.values():
            _, starts, ends = zip(*map(self._in_sound, same), strict=True)
            shortest = min(end - start for start, end in zip(starts, ends, strict=True))
            distinct = {clip.digest: (file_of(clip), clip.channel) for clip in same}
            in_other_files = len(set(distinct.values())) == len(distinct)
            if same[1:] and in_other_files and min(ends) - max(starts) >= _WHOLE_COPY * shortest:
                yield same

    @cached_property
    def same_speakers(self) -> list[tuple[str, str]]:
        """Pairs of names for one person: most of one's clips are copies of the other's."""
        totals = Counter(clip.speaker for clip in self._clips)
        copied = Counter[tuple[str, str]]()
        for same in self.copies():
            counts = Counter(clip.speaker for clip in same if clip.speaker)
            names = sorted(counts)
            for other in names[1:]:
                copied[names[0], other] += counts[names[0]]
                copied[other, names[0]] += counts[other]
        return [pair for pair, count in copied.items() if 2 * count > totals[pair[0]]]

    def _tracks(self, clips: Sequence[Clip]) -> dict[Hashable, list[_Span]]:
        tracks = defaultdict(list)
        for number, clip in enumerate(clips):
            sound, start, end = self._in_sound(clip)
            tracks[sound].append(_Span(start, end, number))
            file, start = file_of(clip), clip.start or 0.0
            span = _Span(start + _ROUNDING, clip.end or start + clip.duration, number)
            # The mix holds every channel.
            for channel in [clip.channel] if clip.channel else self._channels.get(file, [0]):
                tracks[file, channel].append(span)
        return {track: sorted(spans) for track, spans in tracks.items()}

    def _in_sound(self, clip: Clip) -> tuple[Hashable, float, float]:
        if clip.digest not in self._sounds:
            return clip.digest or clip, 0.0, 1.0
        sound, start = self._sounds[clip.digest]
        margin = min(_MISALIGNMENT, clip.duration / 4)
        return sound, start + margin, start + clip.duration - margin


def file_of(clip: Clip) -> Hashable:
    """The same for every path, link and byte-for-byte copy of a file."""
    return clip.file_digest or clip.path
