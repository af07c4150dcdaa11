"""From a file or an array to one embedding, given a way to embed a passage. No torch here."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Generic

import numpy as np
from numpy.typing import ArrayLike

from ser_plugins.audio import Source, from_samples, is_encoded, rereadable, stream_audio
from ser_plugins.audio.samples import from_channels
from ser_plugins.audio.sources import name_of
from ser_plugins.audio.speech import SpokenPassages
from ser_plugins.errors import AudioError, AudioWarning
from ser_plugins.inference.workers import Result

Audio = Source | ArrayLike
Embed = Callable[[np.ndarray], np.ndarray]  # [samples] to [segments, width]


@dataclass(frozen=True)
class SpeechResult(Generic[Result]):
    """What was made of a recording's speech, such as its embedding. None if it has no speech."""

    value: Result | None
    seconds: float  # Of speech.
    warning: str | None  # What is missing of damaged audio.


Embedded = SpeechResult[np.ndarray] | AudioError


@dataclass(frozen=True)
class LongRecording:
    """A recording of several passages, which a worker hands back to be read as a stream."""

    audio: Audio


def blocks_of(
    audio: Audio,
    sample_rate: int | None,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
) -> Iterable[np.ndarray]:
    """A file or an array as mono samples at 16 kHz."""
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


def warning_of(blocks: Iterable[np.ndarray]) -> str | None:
    """What is missing of a recording that has been read to its end."""
    return getattr(blocks, "warning", None)


def embed_blocks(embed: Embed, blocks: Iterable[np.ndarray]) -> SpeechResult[np.ndarray]:
    spoken = SpokenPassages(blocks)
    return SpeechResult(mean_row(map(embed, spoken)), spoken.seconds, warning_of(blocks))


def embed_recording(embed: Embed, audio: Audio, sample_rate: int | None) -> Embedded:
    try:
        return embed_blocks(embed, blocks_of(audio, sample_rate))
    except AudioError as error:
        return error


def if_short(
    work: Callable[[np.ndarray], Result], audio: Audio, sample_rate: int | None
) -> SpeechResult[Result] | LongRecording | AudioError:
    """`work` on a recording's only passage of speech."""
    try:
        audio = rereadable(audio) if is_encoded(audio) else audio
        spoken = SpokenPassages(blocks := blocks_of(audio, sample_rate))
        first = list(islice(spoken, 2))
    except AudioError as error:
        return error
    if len(first) > 1:
        return LongRecording(audio)
    return SpeechResult(work(first[0]) if first else None, spoken.seconds, warning_of(blocks))


def embed_on_cores(
    audios: Iterable[Audio], sample_rate: int | None, alone: Embed, beside: Embed, workers: Callable
) -> Iterator[Embedded]:
    """Give each clip a worker, but a long or a lone recording all the cores.

    Args:
        alone: Embeds with all the cores.
        beside: Embeds with one worker's share of them.
        workers: An ordered, parallel `map`.
    """
    rest = iter(audios)
    first = list(islice(rest, 2))
    work = partial(if_short, lambda passage: mean_row([beside(passage)]), sample_rate=sample_rate)
    for result in (
        workers(work, chain(first, rest)) if len(first) > 1 else map(LongRecording, first)
    ):
        if isinstance(result, LongRecording):
            yield embed_recording(alone, result.audio, sample_rate)
        else:
            yield result


def without_faults(
    audios: list[Audio], results: Iterable[Embedded]
) -> Iterator[SpeechResult[np.ndarray]]:
    """For callers whose results have no room for them: raise an error, and issue a warning."""
    for audio, result in zip(audios, results, strict=True):
        if isinstance(result, AudioError):
            raise result
        if result.warning and is_encoded(audio):
            warnings.warn(f"{name_of(audio)}: {result.warning}", AudioWarning, stacklevel=2)
        yield result


def mean_row(groups: Iterable[np.ndarray]) -> np.ndarray | None:
    """The mean of all the groups' rows, holding one group at a time."""
    total, count = np.zeros(1), 0
    for rows in groups:
        total, count = total + rows.sum(0), count + len(rows)
    return (total / count).astype(np.float32) if count else None
