"""Embedding on a GPU: the CPU's cores read and condition, and segments run in sorted batches."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from threading import Lock
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.devices import without_tf32
from ser_plugins.errors import AudioError
from ser_plugins.inference.recordings import (
    Audio,
    Embedded,
    LongRecording,
    SpeechResult,
    embed_recording,
    if_short,
)
from ser_plugins.inference.workers import on_cores
from ser_plugins.model import Network

SECONDS_PER_GIGABYTE = 15  # of a batch; wav2vec2's first layers then take a third of the memory
LONGEST_BATCH = 600  # seconds; more gains nothing
SORTED_BATCHES = 2  # the audio that is gathered before it is sorted
MOST_WAITING = 1024  # recordings, since silent and bad ones fill no batch
MANY_FILES = 200  # that repay starting processes, which do not share Python's lock
MOST_PROCESSES = 16
FILES_PER_JOB = 8
# Not cuDNN's, which compiles a kernel for each new length, and so takes five times as long.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

# A recording's segments, or why it has none.
Reading = SpeechResult[list[Tensor]] | LongRecording | AudioError
Packed = tuple[Tensor, list]

_switching = Lock()  # the choices of attention and of TF32 hold for every thread


@dataclass(frozen=True)
class Batcher:
    """Runs a network on batches of at most `batch_samples`, their padding included."""

    network: Network
    device: torch.device
    precision: torch.dtype
    batch_samples: int

    def embed(self, passage: np.ndarray) -> np.ndarray:
        """[samples] to [segments, width]."""
        segments = self.network.conditioner(torch.tensor(passage))
        return np.stack(self._rows([segment.to(self.device) for segment in segments]))

    def embed_many(self, audios: Iterable[Audio], sample_rate: int | None) -> Iterator[Embedded]:
        readings = read_many(self.network.conditioner, audios, sample_rate, self.device)
        while group := self._gather(readings):
            rows = iter(self._rows([part for reading in group for part in segments_of(reading)]))
            for reading in group:
                if isinstance(reading, LongRecording):
                    yield embed_recording(self.embed, reading.audio, sample_rate)
                elif isinstance(reading, SpeechResult):
                    own = list(islice(rows, len(segments_of(reading))))
                    embedding = np.mean(own, axis=0) if own else None
                    yield SpeechResult(embedding, reading.seconds, reading.warning)
                else:
                    yield reading

    def _gather(self, readings: Iterator[Reading]) -> list[Reading]:
        group, samples = [], 0
        for reading in islice(readings, MOST_WAITING):
            group.append(reading)
            samples += sum(map(len, segments_of(reading)))
            if samples >= SORTED_BATCHES * self.batch_samples:
                break
        return group

    @torch.no_grad()
    def _rows(self, segments: Sequence[Tensor]) -> list[np.ndarray]:
        waiting = sorted(range(len(segments)), key=lambda n: len(segments[n]), reverse=True)
        rows: dict[int, np.ndarray] = {}
        autocast = torch.autocast(self.device.type, self.precision, self.precision != torch.float32)
        with _switching, without_tf32(), sdpa_kernel(ATTENTION), autocast:
            while waiting:
                size = max(self.batch_samples // len(segments[waiting[0]]), 1)
                batch, waiting = waiting[:size], waiting[size:]
                embedded = self.network.embed_batch([segments[n] for n in batch])
                rows.update(zip(batch, embedded.cpu().numpy(), strict=True))
        return [rows[n] for n in range(len(segments))]


def batch_samples(device: torch.device) -> int:
    gigabytes = torch.cuda.get_device_properties(device).total_memory / 1e9
    return round(min(SECONDS_PER_GIGABYTE * gigabytes, LONGEST_BATCH) * SAMPLE_RATE)


def read_many(
    conditioner: Conditioner, audios: Iterable[Audio], sample_rate: int | None, device: torch.device
) -> Iterator[Reading]:
    """Each recording in turn, with its segments on `device`."""
    if _are_many_files(audios):
        jobs = _in_processes(conditioner, list(map(os.fspath, cast(Any, audios))))
    else:
        pack = partial(_pack, conditioner, sample_rate)
        jobs = on_cores(pack, ([audio] for audio in audios))
    for samples, outcomes in jobs:
        lengths = list(map(segments_of, outcomes))
        segments = iter(samples.to(device).split(list(chain.from_iterable(lengths))))
        for outcome, own in zip(outcomes, lengths, strict=True):
            yield replace(outcome, value=list(islice(segments, len(own)))) if own else outcome


def segments_of(reading: SpeechResult[list[Any]] | LongRecording | AudioError) -> list[Any]:
    return (reading.value or []) if isinstance(reading, SpeechResult) else []


def _are_many_files(audios: Iterable[Audio]) -> bool:
    if not isinstance(audios, Sequence) or len(audios) < MANY_FILES:
        return False
    return all(isinstance(audio, str | os.PathLike) for audio in audios)


def _in_processes(conditioner: Conditioner, files: list[str]) -> Iterable[Packed]:
    jobs: Any = [files[at : at + FILES_PER_JOB] for at in range(0, len(files), FILES_PER_JOB)]
    return DataLoader(
        jobs,
        batch_size=None,
        collate_fn=partial(_pack, conditioner, None),
        num_workers=min(torch.get_num_threads(), MOST_PROCESSES),
        generator=torch.Generator(),  # or it would draw from the caller's
    )


def _pack(conditioner: Conditioner, sample_rate: int | None, audios: Sequence[Audio]) -> Packed:
    """All the segments as one tensor, which travels fastest, and in their place their lengths."""
    samples = [torch.empty(0)]

    def condition(passage: np.ndarray) -> list[int]:
        samples.extend(segments := conditioner(torch.tensor(passage)))
        return [len(segment) for segment in segments]

    outcomes = [if_short(condition, audio, sample_rate) for audio in audios]
    return torch.cat(samples), outcomes
