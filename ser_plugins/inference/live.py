"""Labelling audio while it is being recorded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.audio.mixing import Mixer, to_float
from ser_plugins.audio.phrases import Phrase, PhraseFinder
from ser_plugins.audio.samples import as_array, check_limits, resampler
from ser_plugins.errors import AudioError
from ser_plugins.inference.result import Prediction
from ser_plugins.inference.timeline import Stretch

_WINDOW = 4 * SAMPLE_RATE  # The most that is labelled of a phrase that is still being spoken.
_MIXING_WINDOW = 0.096  # Seconds that several channels are held back: a quarter of an update.


@dataclass(frozen=True, kw_only=True)
class Update(Stretch):
    """What is known after `time` seconds of audio. While no one speaks, the label is None.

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
        """Hear the next samples, [time] or [time, channels]. A refused chunk changes nothing."""
        if self._closed:
            raise AudioError("the stream is closed")
        try:
            channels = self._as_channels(as_array(chunk))
        except AudioError as fault:
            raise AudioError(f"the chunk: {fault}") from None
        return self._hear(self._resample(self._mixer.mix(channels)))

    def close(self) -> list[Update]:
        """End the audio, and get the last updates."""
        if self._closed:
            return []
        self._closed = True
        updates = self._hear(self._resample(self._mixer.finish(), last=True))
        return updates + [self._label(phrase, final=True) for phrase in self._finder.finish()]

    def _as_channels(self, chunk: np.ndarray) -> np.ndarray:
        if not chunk.size:
            return np.zeros((self._channels, 0), np.float32)
        if chunk.ndim > 2 or chunk.size != len(chunk) * self._channels:
            raise AudioError(f"shape {chunk.shape} is not [time, channels={self._channels}]")
        if chunk.dtype == np.int64:  # Python's integers. One chunk cannot tell their depth.
            chunk = chunk / 2.0**15
        return to_float(chunk.reshape(-1, self._channels).T)

    def _hear(self, samples: np.ndarray) -> list[Update]:
        updates = []
        for ended in self._finder.hear(samples):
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
            final=final and bool(prediction.scores),
        )
