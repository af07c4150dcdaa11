"""Cutting phrases at the turns that a diariser found."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.audio.phrases import LEAST_SPEECH_SECONDS, PAUSE_SECONDS, Phrase
from ser_plugins.errors import DataError


class Turn(NamedTuple):
    """Who speaks from `start` to `end` seconds. With no `channel`, it holds for every channel."""

    start: float
    end: float
    speaker: str | None
    channel: int | None = None


Turns = Iterable[Sequence[Any]]  # Each is (start, end, speaker), or a `Turn`.


def checked_turn(fields: Sequence[Any]) -> Turn:
    try:
        start, end, speaker, channel = Turn(*fields)
        turn = Turn(float(start), float(end), None if speaker is None else str(speaker), channel)
    except (TypeError, ValueError):
        raise DataError(f"the turn {fields!r} is not (start, end, speaker)") from None
    if not 0 <= turn.start <= turn.end < math.inf:
        raise DataError(f"there is no turn from {turn.start:g} s to {turn.end:g} s")
    return turn


def speaker_spans(turns: Turns, channel: int | None = None) -> list[Turn]:
    """All of a channel's time, in spans within which the speakers do not change.

    >>> spans = speaker_spans([(0, 2, "Bo"), (2.1, 4, "Bo"), (3, 5, "Al")])
    >>> [(span.start, span.speaker) for span in spans]
    [(0.0, 'Bo'), (3.0, 'Al+Bo'), (4.0, 'Al'), (5.0, None)]
    """
    changes: dict[float, Counter[str]] = defaultdict(Counter)
    for turn in map(checked_turn, turns):
        if turn.speaker and (channel is None or turn.channel in (None, channel)):
            changes[turn.start][turn.speaker] += 1
            changes[turn.end][turn.speaker] -= 1
    spans: list[Turn] = []
    speaking: Counter[str] = Counter()
    for start, end in pairwise(sorted({0.0, *changes, math.inf})):
        speaking += changes[start]
        speaker = "+".join(sorted(speaking)) or None
        if spans[1:] and spans[-2].speaker == speaker and _is_short_gap(spans[-1]):
            spans.pop()
        joins_last = spans and spans[-1].speaker == speaker
        spans.append(Turn(spans.pop().start if joins_last else start, end, speaker))
    return spans


def split_by_speaker(phrases: Iterable[Phrase], spans: Sequence[Turn]) -> Iterator[Phrase]:
    """Each phrase's part in each span, unless it is too short to label."""
    for phrase in phrases:
        first = bisect_right(spans, phrase.start, key=attrgetter("end"))
        last = bisect_right(spans, phrase.end, key=attrgetter("start"))
        for span in spans[first:last]:
            start, end = max(span.start, phrase.start), min(span.end, phrase.end)
            # Outside the turns, a short part is the phrase's margin, and no speech of its own.
            if end - start >= LEAST_SPEECH_SECONDS + (0 if span.speaker else PAUSE_SECONDS) - 1e-6:
                edges = (round((edge - phrase.start) * SAMPLE_RATE) for edge in (start, end))
                samples = phrase.samples[slice(*edges)]
                yield Phrase(start, end, samples, phrase.channel, span.speaker)


def _is_short_gap(span: Turn) -> bool:
    return span.speaker is None and span.end - span.start < PAUSE_SECONDS
