"""From a file or an array to a `Prediction`, whichever runtime holds the model. No torch here.

A recording is decoded in blocks, and its speech is cut into passages of at most two minutes. The
model cuts a passage into segments, and gives outputs for each. Their means make the prediction.
"""

import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, repeat
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ser_plugins.audio import (
    SAMPLE_RATE,
    Source,
    from_samples,
    is_encoded,
    rereadable,
    stream_audio,
)
from ser_plugins.audio.files import collect_files
from ser_plugins.audio.samples import from_channels
from ser_plugins.audio.sources import name_of, unpack
from ser_plugins.audio.speech import SpokenPassages
from ser_plugins.errors import AudioError, AudioWarning, ModelError, SettingsError
from ser_plugins.evaluation.flattening import UNFAMILIAR, flatten
from ser_plugins.inference import BadRecording, Excerpt, Prediction, path_of
from ser_plugins.inference.embeddings import Embeddings
from ser_plugins.inference.many_timelines import Timeline, label_recordings, open_recordings
from ser_plugins.inference.speakers import Turns
from ser_plugins.inference.summary import Summary, summarize
from ser_plugins.inference.timeline import (
    SMOOTHING,
    Stream,
    Stretch,
    label_phrases,
    phrases_of,
    smooth,
    tracks_of,
    warning_of,
    with_warning,
)

Audio = Source | Excerpt | ArrayLike | Mapping[str, Any]
NamedArrays = dict[str, np.ndarray]  # a model's outputs, by name


@dataclass(frozen=True)
class Recording:
    """What the model made of one recording."""

    outputs: NamedArrays  # the means over its segments; empty if it has no speech
    speech_seconds: float
    warning: str | None  # what is missing of damaged audio


@dataclass(frozen=True)
class Deferred:
    """Audio to run in the calling thread, on all cores: a long recording, or the only one."""

    audio: Audio


Outcome = Recording | Deferred | AudioError


class Predictor(ABC):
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

    @property
    def rating_scales(self) -> dict[str, list[float]]:
        """The ratings that it predicts, each with its lowest and its highest value."""
        return self.about.get("ratings", {})

    def check_threshold(self, threshold: float) -> None:
        if threshold and not self.labels:
            raise SettingsError("a threshold needs classes, and this model predicts only ratings")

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
            audio: A path, a file's bytes, an open binary file, an array, or the audio dict of
                a Hugging Face dataset.
            channel: Use this channel alone. The first is 1.
            voice: This speaker's voice, from `enroll`.
            threshold: Answer "unsure" when no emotion is this likely.
        """
        self.check_threshold(threshold)
        blocks = read_blocks(audio, sample_rate, start, end, channel)
        (prediction,) = self._predictions([self._run_blocks(blocks)], voice, threshold)
        return replace(prediction, path=path_of(audio))

    def predict_many(
        self,
        audios: Iterable[Audio],
        sample_rate: int | None = None,
        *,
        voice: np.ndarray | None = None,
        threshold: float = 0.0,
        embeddings: bool = False,
    ) -> Iterator[Prediction | BadRecording]:
        """`predict` for each file, `Excerpt` or array, in order. Bad audio yields its error.

        It reads a bounded number of recordings ahead, so `audios` may be of any length.

        Args:
            embeddings: Give each prediction its `embedding`.
        """
        _refuse_one(audios)
        self.check_threshold(threshold)
        audios, paths = _with_paths(audios)
        results = self._run_many(audios, sample_rate)
        while group := list(islice(results, self._scored_together)):
            readable = [result for result in group if not isinstance(result, AudioError)]
            predictions = iter(self._predictions(readable, voice, threshold))
            for result in group:
                if isinstance(result, AudioError):
                    yield BadRecording(str(result), next(paths))
                else:
                    embedding = result.outputs.get("embeddings") if embeddings else None
                    yield replace(next(predictions), path=next(paths), embedding=embedding)

    def timeline(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        per_channel: bool = False,
        speakers: Turns | None = None,
        smoothing: float = SMOOTHING,
        voice: np.ndarray | None = None,
        threshold: float = 0.0,
    ) -> Iterator[Stretch]:
        """Find the speech in a file, or in samples at `sample_rate`, and label each stretch.

        Args:
            per_channel: Label each channel on its own, as for the two sides of a call.
            speakers: Who speaks when, as (start, end, speaker). No stretch then spans a change.
            smoothing: Speech within this many seconds of a stretch counts towards its scores.
            voice, threshold: As for `predict`.
        """
        self.check_threshold(threshold)
        predict_many = partial(self.predict_many, sample_rate=SAMPLE_RATE, voice=voice)
        tracks = tracks_of(audio, sample_rate, per_channel)
        labelled = label_phrases(phrases_of(tracks, speakers), predict_many)
        stretches = (
            replace(s, path=path_of(audio)) for s in smooth(labelled, smoothing, threshold)
        )
        return with_warning(stretches, tracks, name_of(audio) if is_encoded(audio) else "the array")

    def timelines(
        self,
        audios: Iterable[Audio],
        sample_rate: int | None = None,
        *,
        per_channel: bool = False,
        speakers: Mapping[Any, Turns] | None = None,
        smoothing: float = SMOOTHING,
        voice: np.ndarray | None = None,
        threshold: float = 0.0,
        embeddings: bool = False,
    ) -> Iterator[Timeline]:
        """`timeline` for each recording, in order, and faster. No timeline is empty.

        That of a silent recording is one `Prediction` with no label. That of a bad one ends with
        its error.

        Args:
            speakers: Each recording's turns, by its path.
        """
        _refuse_one(audios)
        self.check_threshold(threshold)
        predict_many = partial(
            self.predict_many, sample_rate=SAMPLE_RATE, voice=voice, embeddings=embeddings
        )
        recordings = open_recordings(audios, sample_rate, per_channel, speakers)
        return label_recordings(recordings, predict_many, smoothing, threshold)

    def summarize(
        self, audios: Iterable[Audio], sample_rate: int | None = None, **options: Any
    ) -> Iterator[Summary | BadRecording]:
        """A summary of each recording, or of each speaker or channel. Options as `timelines`."""
        for timeline in self.timelines(audios, sample_rate, **options):
            yield from summarize(timeline)

    def embed(
        self,
        audios: Audio | Iterable[Audio],
        sample_rate: int | None = None,
        *,
        timeline: bool = False,
    ) -> Embeddings:
        """A vector for each recording, or with `timeline` for each of its stretches of speech.

        `audios` is one recording, a folder, or a list of recordings.
        """
        if isinstance(audios, str | PathLike):
            audios = collect_files([Path(audios)])
        is_one = isinstance(audios, Mapping | Excerpt) or getattr(audios, "ndim", 0) == 1
        listed: Any = [audios] if is_one or is_encoded(audios) else audios
        if timeline:
            return Embeddings.of(self.timelines(listed, sample_rate, embeddings=True), timed=True)
        results = self.predict_many(listed, sample_rate, embeddings=True)
        return Embeddings.of(([result] for result in results), timed=False)

    def stream(
        self,
        sample_rate: int,
        *,
        channels: int = 1,
        voice: np.ndarray | None = None,
        threshold: float = 0.0,
    ) -> Stream:
        """Start labelling live audio: `feed` the stream each chunk, then `close` it."""
        self.check_threshold(threshold)
        predict = partial(self.predict, sample_rate=SAMPLE_RATE, voice=voice, threshold=threshold)
        return Stream(predict, sample_rate, channels)

    def enroll(self, clips: Audio | Iterable[Audio], sample_rate: int | None = None) -> np.ndarray:
        """One speaker's voice, for `predict`, from a folder or a list of their unlabelled clips."""
        if not self.can_enrol:
            raise ModelError(
                "this model cannot enrol a speaker: that takes a cross-fusion model with a probe, "
                "trained on the labels of three named speakers or more"
            )
        given: Any = collect_files([Path(clips)]) if isinstance(clips, str | PathLike) else clips
        listed = [given] if is_encoded(given) else list(given)
        spoken = [result.outputs for result in self._run_all(listed, sample_rate) if result.outputs]
        if not spoken:
            raise AudioError("no speech was found in the enrolment clips")
        fields = [(name, row.dtype, row.shape) for name, row in spoken[0].items()]
        return np.array([tuple(outputs.values()) for outputs in spoken], fields)

    @abstractmethod
    def _run_passage(self, passage: np.ndarray) -> NamedArrays:
        """The outputs for each of its segments, computed with all the cores."""

    @abstractmethod
    def _run_parallel(self, audios: Iterable[Audio], sample_rate: int | None) -> Iterator[Outcome]:
        """`read_single_passage`, the model and `with_outputs` for each, in order."""

    @abstractmethod
    def _probabilities(self, outputs: NamedArrays, voice: NamedArrays | None) -> np.ndarray:
        """Outputs with a row for each recording, to [recordings, labels]."""

    @property
    def _scored_together(self) -> int:
        """How many recordings `predict_many` gathers for one call to `_probabilities`."""
        return 1

    def _run_blocks(self, blocks: Iterable[np.ndarray]) -> Recording:
        passages = SpokenPassages(blocks)
        outputs = mean_outputs(map(self._run_passage, passages))
        return Recording(outputs, passages.seconds, warning_of(blocks))

    def _run_many(
        self, audios: Iterable[Audio], sample_rate: int | None
    ) -> Iterator[Recording | AudioError]:
        """Short recordings run side by side. A long or a lone one gets all the cores."""
        rest = iter(audios)
        first = list(islice(rest, 2))
        audios = audios if isinstance(audios, Sequence) else chain(first, rest)
        outcomes: Iterable[Outcome] = map(Deferred, first)
        if len(first) > 1:
            outcomes = self._run_parallel(audios, sample_rate)
        for outcome in outcomes:
            if isinstance(outcome, Deferred):
                try:
                    outcome = self._run_blocks(read_blocks(outcome.audio, sample_rate))
                except AudioError as error:
                    outcome = error
            yield outcome

    def _run_all(self, audios: list[Audio], sample_rate: int | None) -> Iterator[Recording]:
        """`_run_many`, but bad audio raises its error, and damaged audio issues its warning."""
        for audio, result in zip(audios, self._run_many(audios, sample_rate), strict=True):
            if isinstance(result, AudioError):
                raise result
            if result.warning and is_encoded(audio):
                warnings.warn(f"{name_of(audio)}: {result.warning}", AudioWarning, stacklevel=2)
            yield result

    def _predictions(
        self, recordings: list[Recording], voice: np.ndarray | None, threshold: float
    ) -> list[Prediction]:
        spoken = [recording.outputs for recording in recordings if recording.outputs]
        enrolled = None if voice is None or not spoken else _voice_outputs(voice, spoken[0])
        rows = iter(np.empty((len(spoken), 0)))
        if spoken and self.labels:
            rows = iter(self._probabilities(stack_outputs(spoken), enrolled))
        return [
            self._prediction(recording, next(rows), threshold)
            if recording.outputs
            else Prediction(None, {}, warning=recording.warning)
            for recording in recordings
        ]

    def _prediction(
        self, recording: Recording, probabilities: np.ndarray, threshold: float
    ) -> Prediction:
        distance = recording.outputs.get("distance")
        values = recording.outputs["ratings"].tolist() if self.rating_scales else []

        def predict(row: np.ndarray, threshold: float = 0.0) -> Prediction:
            if not np.isfinite([*row, *values]).all():
                raise ModelError("the model's scores are not numbers: its weights are damaged")
            if self.labels:
                row = flatten(row, recording.speech_seconds, distance, self.about)
            found = Prediction.of(dict(zip(self.labels, row.tolist(), strict=True)), threshold)
            if distance is None:
                return found
            return replace(found, unfamiliar=distance.item() > UNFAMILIAR, distance=distance.item())

        rows = np.split(recording.outputs["posteriors"], len(self.members)) if self.members else []
        members = dict(zip(self.members, map(predict, rows), strict=True))
        ratings = dict(zip(self.rating_scales, values, strict=True))
        found = predict(probabilities, threshold)
        return replace(found, members=members, warning=recording.warning, ratings=ratings)


def _refuse_one(audios: Any) -> None:
    if is_encoded(audios) or isinstance(audios, Mapping):
        raise AudioError(f"{path_of(audios) or 'the audio'}: give a list of recordings, not one")


def _with_paths(audios: Iterable[Audio]) -> tuple[Iterable[Audio], Iterator[str | None]]:
    """The recordings again, and the paths of those read so far. `tee` would hold their samples."""
    if isinstance(audios, Sequence):
        return audios, map(path_of, audios)
    paths: deque[str | None] = deque()

    def noted(audio: Audio) -> Audio:
        paths.append(path_of(audio))
        return audio

    return map(noted, audios), (paths.popleft() for _ in repeat(None))


def _voice_outputs(voice: np.ndarray, like: NamedArrays) -> NamedArrays:
    """A voice is a structured array, with a record of outputs for each enrolment clip."""
    names = np.asarray(voice).dtype.names or ()
    if {n: voice[n].shape[1:] for n in names} != {n: row.shape for n, row in like.items()}:
        raise ModelError("the voice is not one that this model's `enroll` gave: enrol again")
    return {name: voice[name].copy() for name in names}


def read_blocks(
    audio: Audio,
    sample_rate: int | None,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
) -> Iterable[np.ndarray]:
    """A file or an array as mono samples at 16 kHz."""
    audio, sample_rate = unpack(audio, sample_rate)
    if isinstance(audio, Excerpt):
        if (start, end, channel) != (None, None, None):
            raise AudioError(f"{audio.path}: an excerpt has its own start, end and channel")
        return stream_audio(audio.path, audio.start, audio.end, channel=audio.channel)
    if is_encoded(audio):
        return stream_audio(audio, start, end, channel=channel)
    if sample_rate is None:
        raise AudioError("samples need their rate: predict(samples, sample_rate=...)")
    if start is not None or end is not None:
        raise AudioError("start and end are for files: slice the samples instead")
    if channel is None:
        return [from_samples(audio, sample_rate)]
    channels = from_channels(audio, sample_rate)
    if not 1 <= channel <= len(channels):
        raise AudioError(f"the array: has no channel {channel}")
    return [channels[channel - 1]]


def read_single_passage(audio: Audio, sample_rate: int | None) -> tuple[Outcome, np.ndarray | None]:
    """A recording, as yet without outputs, and its speech if that is one passage."""
    try:
        audio = rereadable(audio) if is_encoded(audio) else audio
        passages = SpokenPassages(blocks := read_blocks(audio, sample_rate))
        first = list(islice(passages, 2))
    except AudioError as error:
        return error, None
    if len(first) > 1:
        return Deferred(audio), None
    return Recording({}, passages.seconds, warning_of(blocks)), first[0] if first else None


def with_outputs(outcome: Outcome, segments: NamedArrays) -> Outcome:
    assert isinstance(outcome, Recording)
    return replace(outcome, outputs=mean_outputs([segments]))


def mean_outputs(passages: Iterable[NamedArrays]) -> NamedArrays:
    """Each output's mean over all the segments, holding one passage's at a time."""
    totals: NamedArrays = {}
    count = 0
    for outputs in passages:
        totals = {name: totals.get(name, 0) + rows.sum(0, float) for name, rows in outputs.items()}
        count += len(outputs["embeddings"])
    return {name: (total / count).astype(np.float32) for name, total in totals.items()}


def stack_outputs(recordings: Sequence[NamedArrays]) -> NamedArrays:
    return {name: np.stack([outputs[name] for outputs in recordings]) for name in recordings[0]}
