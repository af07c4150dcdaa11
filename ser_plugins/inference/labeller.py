"""Labelling files and arrays, whichever runtime holds the model. This does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ser_plugins.audio import SAMPLE_RATE, is_encoded
from ser_plugins.audio.files import collect_files
from ser_plugins.audio.sources import name_of
from ser_plugins.errors import AudioError, ModelError
from ser_plugins.evaluation.short_speech import flatten
from ser_plugins.inference.live import Stream
from ser_plugins.inference.recordings import (
    Audio,
    Embedded,
    SpeechResult,
    blocks_of,
    embed_blocks,
    without_faults,
)
from ser_plugins.inference.result import Prediction
from ser_plugins.inference.timeline import (
    SMOOTHING,
    Stretch,
    label_phrases,
    phrases_of,
    smooth,
    tracks_of,
    with_warning,
)


class Labeller(ABC):
    """What a model folder and an exported model have in common. Threads may share one."""

    @property
    @abstractmethod
    def labels(self) -> list[str]:
        """The emotions, in the order of the scores."""

    @property
    @abstractmethod
    def members(self) -> list[str]:
        """The names of an ensemble's members. Any other model has none."""

    @property
    @abstractmethod
    def about(self) -> dict[str, Any]:
        """What the model was trained on, how it scored, and any caveats."""

    @property
    @abstractmethod
    def can_enrol(self) -> bool: ...

    def predict(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        start: float | None = None,
        end: float | None = None,
        channel: int | None = None,
        voice: np.ndarray | None = None,
        threshold: float = 0.0,
    ) -> Prediction:
        """Label a file (from `start` to `end` seconds, if given), or samples at `sample_rate`.

        Args:
            audio: A path, a file's bytes, an open binary file, or an array.
            channel: Hear this channel alone. The first is 1.
            voice: This speaker's voice, from `enroll`.
            threshold: Answer "unsure" when no emotion is this likely.
        """
        blocks = blocks_of(audio, sample_rate, start, end, channel)
        return self._predictions([embed_blocks(self._embed, blocks)], voice, threshold)[0]

    def predict_many(
        self,
        audios: Iterable[Audio],
        sample_rate: int | None = None,
        *,
        voice: np.ndarray | None = None,
        threshold: float = 0.0,
    ) -> Iterator[Prediction | AudioError]:
        """`predict` for each file or array, in order, and faster. Bad audio yields its error.

        It reads a bounded number of recordings ahead, so `audios` may be of any length.
        """
        if is_encoded(audios):
            raise AudioError(f"{name_of(audios)}: predict_many takes a list of recordings, not one")
        results = self._embed_many(audios, sample_rate)
        while group := list(islice(results, self._decided_together)):
            heard = [result for result in group if not isinstance(result, AudioError)]
            predictions = iter(self._predictions(heard, voice, threshold))
            yield from (r if isinstance(r, AudioError) else next(predictions) for r in group)

    def timeline(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        per_channel: bool = False,
        smoothing: float = SMOOTHING,
        voice: np.ndarray | None = None,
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
        return with_warning(stretches, tracks, name_of(audio) if is_encoded(audio) else "the array")

    def stream(
        self,
        sample_rate: int,
        *,
        channels: int = 1,
        voice: np.ndarray | None = None,
        threshold: float = 0.0,
    ) -> Stream:
        """Start labelling live audio: `feed` the stream each chunk, then `close` it."""
        predict = partial(self.predict, sample_rate=SAMPLE_RATE, voice=voice, threshold=threshold)
        return Stream(predict, sample_rate, channels)

    def enroll(self, clips: Audio | Iterable[Audio], sample_rate: int | None = None) -> np.ndarray:
        """One speaker's voice, for `predict`, from a folder or a list of their unlabelled clips."""
        if not self.can_enrol:
            raise ModelError(
                "this model cannot enrol a speaker: that takes a cross-fusion model with a probe, "
                "trained on three named speakers or more"
            )
        given: Any = collect_files([Path(clips)]) if isinstance(clips, str | PathLike) else clips
        listed = [given] if is_encoded(given) else list(given)
        results = without_faults(listed, self._embed_many(listed, sample_rate))
        spoken = [heard.value for heard in results if heard.value is not None]
        if not spoken:
            raise AudioError("no speech was found in the enrolment clips")
        return np.stack(spoken)

    @abstractmethod
    def _embed(self, passage: np.ndarray) -> np.ndarray:
        """[samples] to [segments, width]."""

    @abstractmethod
    def _decide(self, embeddings: np.ndarray, voice: np.ndarray | None) -> np.ndarray:
        """[recordings, width] to [recordings, labels], as probabilities."""

    @abstractmethod
    def _embed_many(self, audios: Iterable[Audio], sample_rate: int | None) -> Iterator[Embedded]:
        """`embed_recording` for each, in order, as fast as the runtime allows."""

    @property
    def _decided_together(self) -> int:
        """How many recordings `predict_many` gathers for one call to `_decide`."""
        return 1

    def _predictions(
        self, results: list[SpeechResult[np.ndarray]], voice: np.ndarray | None, threshold: float
    ) -> list[Prediction]:
        spoken = [heard.value for heard in results if heard.value is not None]
        decided = iter(self._decide(np.stack(spoken), voice) if spoken else [])
        predictions = []
        for heard in results:
            verdict, members = Prediction(None, {}), {}
            if heard.value is not None:
                verdict = Prediction.of(self._scores(next(decided), heard.seconds), threshold)
                members = self._opinions(heard.value, heard.seconds)
            predictions.append(replace(verdict, members=members, warning=heard.warning))
        return predictions

    def _opinions(self, embedding: np.ndarray, seconds: float) -> dict[str, Prediction]:
        """An ensemble's embedding is its members' probabilities."""
        rows = np.split(embedding, len(self.members)) if self.members else []
        opinions = (Prediction.of(self._scores(row, seconds)) for row in rows)
        return dict(zip(self.members, opinions, strict=True))

    def _scores(self, probabilities: np.ndarray, seconds: float) -> dict[str, float]:
        if not np.isfinite(probabilities).all():
            raise ModelError("the model's scores are not numbers: its weights are damaged")
        flattened = flatten(probabilities, seconds, self.about)
        return dict(zip(self.labels, flattened.tolist(), strict=True))
