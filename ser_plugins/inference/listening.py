"""Timelines and live streams, for any model that can label clips."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.audio.sources import name_of
from ser_plugins.inference.live import Stream
from ser_plugins.inference.timeline import (
    SMOOTHING,
    Stretch,
    label_phrases,
    phrases_of,
    smooth,
    tracks_of,
    with_warning,
)


class Listening:
    """A mixin for a class with `predict` and `predict_many`."""

    predict: Callable[..., Any]
    predict_many: Callable[..., Any]

    def timeline(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        per_channel: bool = False,
        smoothing: float = SMOOTHING,
        voice: Any = None,
        threshold: float = 0.0,
    ) -> Iterator[Stretch]:
        """Find the speech in a file, or in samples at `sample_rate`, and label each stretch.

        Args:
            per_channel: Hear each channel on its own, as for the two sides of a call.
            smoothing: Speech within this many seconds of a stretch counts towards its scores.
            voice, threshold: As for `predict`.
        """
        predict_many = partial(self.predict_many, sample_rate=SAMPLE_RATE, voice=voice)
        tracks = tracks_of(audio, sample_rate, per_channel)
        stretches = smooth(label_phrases(phrases_of(tracks), predict_many), smoothing, threshold)
        return with_warning(stretches, tracks, name_of(audio))

    def stream(
        self, sample_rate: int, *, channels: int = 1, voice: Any = None, threshold: float = 0.0
    ) -> Stream:
        """Start labelling live audio: `feed` the stream each chunk, then `close` it."""
        predict = partial(self.predict, sample_rate=SAMPLE_RATE, voice=voice, threshold=threshold)
        return Stream(predict, sample_rate, channels)
