"""The timelines of many recordings. Their phrases share one queue, which keeps every core busy."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ser_plugins.audio.phrases import Phrase
from ser_plugins.errors import AudioError
from ser_plugins.inference import BadRecording, Prediction, path_of
from ser_plugins.inference.speakers import Turns
from ser_plugins.inference.timeline import (
    PredictMany,
    Stretch,
    Tracks,
    label_phrases,
    phrases_of,
    smooth,
    tracks_of,
    with_warning,
)
from ser_plugins.inference.workers import in_threads, share_out, usable_cores

Timeline = Iterable[Prediction | BadRecording]

_READ_AHEAD = 8  # The phrases of each recording that a worker finds: all of a short one.
# It follows each recording through the queue. Silence does not reach the model.
_END = Phrase(0, 0, np.zeros(512, np.float32))


class OpenRecording:
    """A recording's phrases. They stop at a fault, which is then its `error`."""

    def __init__(
        self,
        audio: Any,
        sample_rate: int | None,
        per_channel: bool,
        speakers: Mapping[Path, Turns] | None,
    ) -> None:
        self.path = path_of(audio)
        self.tracks: Tracks = {}
        self.error: BadRecording | None = None

        def read() -> Iterator[Phrase]:
            try:
                self.tracks = tracks_of(audio, sample_rate, per_channel)
                yield from phrases_of(self.tracks, self._turns(speakers))
            except AudioError as fault:
                self.error = BadRecording(str(fault), self.path)

        rest = read()
        self.phrases = chain(iter(list(islice(rest, _READ_AHEAD))), rest)

    def timeline(self, stretches: Iterator[Stretch]) -> Iterator[Prediction | BadRecording]:
        first = next(stretches, None)
        if first or not self.error:
            results = chain([first or Prediction(None, {})], stretches)
            for result in with_warning(results, self.tracks, str(self.path)):
                yield replace(result, path=self.path)
        if self.error:
            yield self.error

    def _turns(self, speakers: Mapping[Path, Turns] | None) -> Turns | None:
        if speakers is None:
            return None
        if self.path is None or Path(self.path) not in speakers:
            raise AudioError(f"{self.path or 'the audio'}: no speakers' turns are given for it")
        return speakers[Path(self.path)]


def open_recordings(
    audios: Iterable[Any],
    sample_rate: int | None,
    per_channel: bool,
    speakers: Mapping[Any, Turns] | None,
) -> Iterator[OpenRecording]:
    """Decode and find phrases on several cores, a bounded number of recordings ahead."""
    if speakers is not None and not isinstance(speakers, Mapping):
        raise AudioError("with many recordings, speakers is a mapping from each path to its turns")
    turns = None if speakers is None else {Path(path): list(own) for path, own in speakers.items()}
    workers, _ = share_out(usable_cores())
    return in_threads(
        lambda audio: OpenRecording(audio, sample_rate, per_channel, turns), audios, workers
    )


def label_recordings(
    recordings: Iterable[OpenRecording],
    predict_many: PredictMany,
    smoothing: float,
    threshold: float,
) -> Iterator[Timeline]:
    """Each timeline yields as it reads. What is unread when the next is taken is kept for it."""
    queued: deque[OpenRecording] = deque()

    def phrases() -> Iterator[Phrase]:
        for recording in recordings:
            queued.append(recording)
            yield from recording.phrases
            yield _END

    labelled = label_phrases(phrases(), predict_many)
    for first in labelled:
        own = takewhile(lambda stretch: stretch.end != _END.end, chain([first], labelled))
        results = queued.popleft().timeline(smooth(own, smoothing, threshold))
        unread: list[Prediction | BadRecording] = []
        yield chain(results, unread)
        unread += results
