"""Labelling a long recording, one stretch of speech at a time."""

import heapq
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from ser_plugins.audio import is_encoded, read_header, rereadable, stream_audio
from ser_plugins.audio.phrases import Phrase, find_phrases
from ser_plugins.audio.samples import from_channels
from ser_plugins.errors import AudioError, AudioWarning, SettingsError
from ser_plugins.inference.recordings import warning_of
from ser_plugins.inference.result import Prediction

SMOOTHING = 2.0  # Seconds.
Tracks = dict[int | None, Iterable[np.ndarray]]
Blended = TypeVar("Blended", bound=Prediction)


@dataclass(frozen=True, kw_only=True)
class Stretch(Prediction):
    """The prediction for the speech from `start` to `end` seconds. Channels count from 1."""

    start: float
    end: float
    channel: int | None = None


def tracks_of(audio: Any, sample_rate: float | None, per_channel: bool) -> Tracks:
    """The mix of a file or an array, under None, or else each channel under its number."""
    if is_encoded(audio):
        count = read_header(source := rereadable(audio)).channels
        channels = range(1, count + 1) if per_channel else [None]
        return {channel: stream_audio(source, channel=channel) for channel in channels}
    if sample_rate is None:
        raise AudioError("samples need their rate: timeline(samples, sample_rate=...)")
    tracks = from_channels(audio, sample_rate, mix=not per_channel)
    return {n if per_channel else None: [track] for n, track in enumerate(tracks, 1)}


def phrases_of(tracks: Tracks) -> Iterator[Phrase]:
    """The phrases of all the tracks, in the order in which they start."""
    found = (find_phrases(blocks, channel) for channel, blocks in tracks.items())
    return heapq.merge(*found, key=attrgetter("start"))


def with_warning(stretches: Iterable[Stretch], tracks: Tracks, name: str) -> Iterator[Stretch]:
    """What is missing of a file is known at its end, so the last stretch says it."""
    last = None
    for stretch in stretches:
        if last:
            yield last
        last = stretch
    warning = next(filter(None, map(warning_of, tracks.values())), None)
    if last:
        yield replace(last, warning=warning)
    elif warning:
        warnings.warn(f"{name}: {warning}", AudioWarning, stacklevel=2)


def label_phrases(
    phrases: Iterable[Phrase],
    predict_many: Callable[[Iterable[np.ndarray]], Iterable[Prediction | AudioError]],
) -> Iterator[Stretch]:
    """A stretch for each phrase in which the model hears speech too."""
    places: deque[dict[str, Any]] = deque()

    def clips() -> Iterator[np.ndarray]:
        for start, end, samples, channel in phrases:
            places.append({"start": start, "end": end, "channel": channel})
            yield samples

    for prediction in predict_many(clips()):
        if isinstance(prediction, AudioError):
            raise prediction
        place = places.popleft()
        if prediction.scores:
            yield Stretch(**vars(prediction), **place)


def smooth(stretches: Iterable[Stretch], seconds: float, threshold: float) -> Iterator[Stretch]:
    """Let a stretch shorter than `seconds` lean on its channel's speech around it.

    It reaches out on both sides by the time that it lacks, and takes the mean scores, by time,
    of what it finds. A long or a lone stretch keeps its own scores.
    """
    if not 0 <= seconds < math.inf:
        raise SettingsError(f"smoothing is {seconds}: it must be 0 or more seconds")
    stretches, ahead = tee(stretches)
    near: list[Stretch] = []
    for stretch in stretches:
        reach = max(seconds - (stretch.end - stretch.start), 0)
        start, end = stretch.start - reach, stretch.end + reach
        while (not near or near[-1].start < end) and (following := next(ahead, None)):
            near.append(following)
        near = [other for other in near if other.end > stretch.start - seconds]
        heard = [other for other in near if other.channel == stretch.channel]
        overlaps = [max(min(other.end, end) - max(other.start, start), 0) for other in heard]
        yield _blend(stretch, heard, np.divide(overlaps, sum(overlaps)), threshold)


def _blend(
    own: Blended, others: Sequence[Prediction], weights: np.ndarray, threshold: float = 0.0
) -> Blended:
    means = weights @ np.array([list(other.scores.values()) for other in others])
    verdict = Prediction.of(dict(zip(own.scores, means.tolist(), strict=True)), threshold)
    members = {
        name: _blend(opinion, [other.members[name] for other in others], weights)
        for name, opinion in own.members.items()
    }
    return replace(own, label=verdict.label, scores=verdict.scores, members=members)
