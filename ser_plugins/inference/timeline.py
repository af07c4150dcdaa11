"""Labelling each stretch of speech, in a long recording or in live audio."""

import heapq
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from operator import attrgetter
from typing import Any

import numpy as np

from ser_plugins.audio import SAMPLE_RATE, is_encoded, read_header, rereadable, stream_audio
from ser_plugins.audio.mixing import Mixer, to_float
from ser_plugins.audio.phrases import Phrase, PhraseFinder, find_phrases
from ser_plugins.audio.samples import as_array, check_limits, from_channels, resampler
from ser_plugins.audio.sources import unpack
from ser_plugins.errors import AudioError, AudioWarning, SettingsError
from ser_plugins.inference import Prediction
from ser_plugins.inference.speakers import Turns, speaker_spans, split_by_speaker

SMOOTHING = 2.0  # Seconds.
_WINDOW = 4 * SAMPLE_RATE  # The most that is labelled of a phrase that is still being spoken.
_MIXING_WINDOW = 0.096  # Seconds that several channels are held back: a quarter of an update.
Tracks = dict[int | None, Iterable[np.ndarray]]
PredictMany = Callable[[Iterable[np.ndarray]], Iterable[Prediction | AudioError]]


@dataclass(frozen=True, kw_only=True)
class Stretch(Prediction):
    """The prediction for the speech from `start` to `end` seconds. Channels count from 1."""

    start: float
    end: float
    channel: int | None = None
    speaker: str | None = None


def tracks_of(audio: Any, sample_rate: float | None, per_channel: bool) -> Tracks:
    """The mix of a file or an array, under None, or else each channel under its number."""
    audio, sample_rate = unpack(audio, sample_rate)
    if is_encoded(audio):
        count = read_header(source := rereadable(audio)).channels
        channels = range(1, count + 1) if per_channel else [None]
        return {channel: stream_audio(source, channel=channel) for channel in channels}
    if sample_rate is None:
        raise AudioError("samples need their rate: timeline(samples, sample_rate=...)")
    tracks = from_channels(audio, sample_rate, mix=not per_channel)
    return {n if per_channel else None: [track] for n, track in enumerate(tracks, 1)}


def phrases_of(tracks: Tracks, turns: Turns | None = None) -> Iterator[Phrase]:
    """The phrases of all the tracks, cut where the speaker changes, in order of their starts."""
    found = [find_phrases(blocks, channel) for channel, blocks in tracks.items()]
    if turns is not None:
        turns = list(turns)
        spans = [speaker_spans(turns, channel) for channel in tracks]
        found = list(map(split_by_speaker, found, spans))
    return heapq.merge(*found, key=attrgetter("start"))


def warning_of(blocks: Iterable[np.ndarray]) -> str | None:
    """What is missing of a recording that has been read to its end."""
    return getattr(blocks, "warning", None)


def with_warning[Result: Prediction](
    stretches: Iterable[Result], tracks: Tracks, name: str
) -> Iterator[Result]:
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


def label_phrases(phrases: Iterable[Phrase], predict_many: PredictMany) -> Iterator[Stretch]:
    """A stretch for each phrase. It has no scores if the model finds no speech in it."""
    places: deque[dict[str, Any]] = deque()

    def clips() -> Iterator[np.ndarray]:
        for start, end, samples, channel, speaker in phrases:
            places.append({"start": start, "end": end, "channel": channel, "speaker": speaker})
            yield samples

    for prediction in predict_many(clips()):
        if isinstance(prediction, AudioError):
            raise prediction
        yield Stretch(**vars(prediction), **places.popleft())


def smooth(stretches: Iterable[Stretch], seconds: float, threshold: float) -> Iterator[Stretch]:
    """Average the answers for a stretch shorter than `seconds` with its speaker's nearby.

    The window extends on both sides by the time that the stretch lacks, and each stretch counts
    by its overlap with it. A long or a lone stretch keeps its own scores. Channels are kept
    apart, and a stretch with no speech is dropped.
    """
    if not 0 <= seconds < math.inf:
        raise SettingsError(f"smoothing is {seconds}: it must be 0 or more seconds")
    stretches, ahead = tee(stretch for stretch in stretches if stretch.has_speech)
    near: list[Stretch] = []
    for stretch in stretches:
        reach = max(seconds - (stretch.end - stretch.start), 0)
        start, end = stretch.start - reach, stretch.end + reach
        while (not near or near[-1].start < end) and (following := next(ahead, None)):
            near.append(following)
        near = [other for other in near if other.end > stretch.start - seconds]
        own = [s for s in near if (s.channel, s.speaker) == (stretch.channel, stretch.speaker)]
        overlaps = [max(min(other.end, end) - max(other.start, start), 0) for other in own]
        yield _blend(stretch, own, np.divide(overlaps, sum(overlaps)), threshold)


def _blend[Blended: Prediction](
    own: Blended, others: Sequence[Prediction], weights: np.ndarray, threshold: float = 0.0
) -> Blended:
    means = weights @ np.array([list(other.scores.values()) for other in others])
    blended = Prediction.of(dict(zip(own.scores, means.tolist(), strict=True)), threshold)
    members = {
        name: _blend(member, [other.members[name] for other in others], weights)
        for name, member in own.members.items()
    }
    ratings = {n: float(weights @ [other.ratings[n] for other in others]) for n in own.ratings}
    scores = blended.scores
    return replace(own, label=blended.label, scores=scores, members=members, ratings=ratings)


@dataclass(frozen=True, kw_only=True)
class Update(Stretch):
    """What is known after `time` seconds of audio. While no one speaks, it has no answers.

    A `final` update labels a whole stretch that has ended. Any other labels the latest speech.
    """

    time: float
    final: bool = False


class Stream:
    """Takes chunks of any size, and gives an update for every 0.384 s of audio.

    Its memory is constant, and its updates are the same however the audio is chunked.
    """

    def __init__(
        self, predict: Callable[[np.ndarray], Prediction], sample_rate: float, channels: int = 1
    ) -> None:
        check_limits(sample_rate, channels, 0)
        if channels < 1:
            raise AudioError("a stream has at least one channel")
        self._predict, self._channels = predict, channels
        self._mixer = Mixer(sample_rate, _MIXING_WINDOW)
        self._resample = resampler(sample_rate)
        self._finder = PhraseFinder()
        self._closed = False

    def feed(self, chunk: Any) -> list[Update]:
        """Take the next samples, [time] or [time, channels]. A refused chunk changes nothing."""
        if self._closed:
            raise AudioError("the stream is closed")
        try:
            channels = self._as_channels(as_array(chunk))
        except AudioError as fault:
            raise AudioError(f"the chunk: {fault}") from None
        return self._updates(self._resample(self._mixer.mix(channels)))

    def close(self) -> list[Update]:
        """End the audio, and get the last updates."""
        if self._closed:
            return []
        self._closed = True
        updates = self._updates(self._resample(self._mixer.finish(), last=True))
        return updates + [self._label(phrase, final=True) for phrase in self._finder.finish()]

    def _as_channels(self, chunk: np.ndarray) -> np.ndarray:
        if not chunk.size:
            return np.zeros((self._channels, 0), np.float32)
        if chunk.ndim > 2 or chunk.size != len(chunk) * self._channels:
            raise AudioError(f"shape {chunk.shape} is not [time, channels={self._channels}]")
        if chunk.dtype == np.int64:  # Python's integers. One chunk cannot tell their depth.
            chunk = chunk / 2.0**15
        return to_float(chunk.reshape(-1, self._channels).T)

    def _updates(self, samples: np.ndarray) -> list[Update]:
        updates = []
        for ended in self._finder.feed(samples):
            updates += [self._label(phrase, final=True) for phrase in ended] or [self._latest()]
        return updates

    def _latest(self) -> Update:
        for phrase in self._finder.ongoing():
            samples = phrase.samples[-_WINDOW:]
            start = round(phrase.end * SAMPLE_RATE - len(samples)) / SAMPLE_RATE
            return self._label(Phrase(start, phrase.end, samples), final=False)
        now = self._finder.seconds
        return Update(None, {}, start=now, end=now, time=now)

    def _label(self, phrase: Phrase, final: bool) -> Update:
        prediction = self._predict(phrase.samples)
        return Update(
            **vars(prediction),
            start=phrase.start,
            end=phrase.end,
            time=self._finder.seconds,
            final=final and prediction.has_speech,
        )
