"""Decoding and conditioning on the CPU's cores, fast enough to keep a GPU fed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from threading import Timer
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import AudioError
from ser_plugins.inference.recordings import Audio, Heard, Long, if_short
from ser_plugins.inference.workers import on_cores

MANY = 200  # files that repay starting processes, which do not share Python's lock
MOST_PROCESSES = 16
FILES_PER_JOB = 8
# Seconds that the processes wait for another call. No longer, as they hold the caller's open files.
LINGER = 5

Reading = Heard[list[Tensor]] | Long | AudioError  # a recording's segments, or why it has none
Packed = tuple[Tensor, list]
Job = tuple[list[str], Path | None]  # files, and the working folder if they depend on it

_lingering: dict[int, DataLoader] = {}  # by the id of its conditioner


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


def segments_of(reading: Heard[list[Any]] | Long | AudioError) -> list[Any]:
    return (reading.value or []) if isinstance(reading, Heard) else []


def _are_many_files(audios: Iterable[Audio]) -> bool:
    if not isinstance(audios, Sequence) or len(audios) < MANY:
        return False
    return all(isinstance(audio, str | os.PathLike) for audio in audios)


def _in_processes(conditioner: Conditioner, files: list[str]) -> Iterator[Packed]:
    """A call has its loader to itself, and one that is broken off takes its processes with it."""
    loader = _lingering.pop(id(conditioner), None)
    if loader is None:
        loader = DataLoader(
            _Files(conditioner),
            batch_size=None,
            sampler=[],
            num_workers=min(torch.get_num_threads(), MOST_PROCESSES),
            persistent_workers=True,
            generator=torch.Generator(),  # or it would draw from the caller's
        )
    folder = None if all(map(os.path.isabs, files)) else Path.cwd()
    cast(list[Job], loader.sampler)[:] = [
        (files[start : start + FILES_PER_JOB], folder)
        for start in range(0, len(files), FILES_PER_JOB)
    ]
    yield from loader
    _lingering[id(conditioner)] = loader
    release = Timer(LINGER, _lingering.pop, [id(conditioner), None])
    release.daemon = True
    release.start()


class _Files(Dataset[Packed]):
    def __init__(self, conditioner: Conditioner) -> None:
        self.conditioner = conditioner

    def __getitem__(self, job: Job) -> Packed:
        files, folder = job
        if folder:
            os.chdir(folder)
        return _pack(self.conditioner, None, files)


def _pack(conditioner: Conditioner, sample_rate: int | None, audios: Sequence[Audio]) -> Packed:
    """All the segments as one tensor, which travels fastest, and in their place their lengths."""
    samples = [torch.empty(0)]

    def condition(passage: np.ndarray) -> list[int]:
        samples.extend(segments := conditioner(torch.tensor(passage)))
        return [len(segment) for segment in segments]

    outcomes = [if_short(condition, audio, sample_rate) for audio in audios]
    return torch.cat(samples), outcomes
