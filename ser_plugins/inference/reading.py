"""Decoding and conditioning on the CPU's cores, fast enough to keep a GPU fed."""

import os
import signal
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import AudioError
from ser_plugins.inference.recordings import Audio, Long, if_short
from ser_plugins.inference.workers import on_cores
from ser_plugins.model import Network

MANY = 200  # files that repay starting processes, which do not share Python's lock
MOST_PROCESSES = 16
FILES_PER_JOB = 8

Reading = list[Tensor] | Long | AudioError | None  # a recording's segments, or why it has none
Packed = tuple[Tensor, list]
Job = tuple[Path, list[str]]  # the working folder, which may change between calls, and some files

# Starting them is slow, so a network's reading processes wait here for its next call.
_idle: WeakKeyDictionary[Network, DataLoader] = WeakKeyDictionary()


def read_many(
    network: Network, audios: Iterable[Audio], sample_rate: int | None, device: torch.device
) -> Iterator[Reading]:
    """Each recording in turn, with its segments on `device`."""
    if _are_many_files(audios):
        jobs = _in_processes(network, list(map(os.fspath, cast(Any, audios))), device)
    else:
        pack = partial(_pack, network.conditioner, sample_rate)
        jobs = on_cores(pack, ([audio] for audio in audios))
    for samples, outcomes in jobs:
        lengths = [n for outcome in outcomes if isinstance(outcome, list) for n in outcome]
        segments = iter(samples.to(device, non_blocking=True).split(lengths))
        for outcome in outcomes:
            yield list(islice(segments, len(outcome))) if isinstance(outcome, list) else outcome


def _are_many_files(audios: Iterable[Audio]) -> bool:
    if not isinstance(audios, Sequence) or len(audios) < MANY:
        return False
    return all(isinstance(audio, str | os.PathLike) for audio in audios)


def _in_processes(network: Network, files: list[str], device: torch.device) -> Iterator[Packed]:
    """A call has its loader to itself, and one that is broken off takes its processes with it."""
    loader = _idle.pop(network, None)
    if loader is None:
        loader = DataLoader(
            _Files(network.conditioner),
            batch_size=None,
            sampler=[],
            num_workers=min(torch.get_num_threads(), MOST_PROCESSES),
            persistent_workers=True,
            worker_init_fn=_ignore_interrupts,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # or it would draw from the caller's
        )
    cast(list[Job], loader.sampler)[:] = [
        (Path.cwd(), files[start : start + FILES_PER_JOB])
        for start in range(0, len(files), FILES_PER_JOB)
    ]
    yield from loader
    _idle[network] = loader


class _Files(Dataset[Packed]):
    def __init__(self, conditioner: Conditioner) -> None:
        self.conditioner = conditioner

    def __getitem__(self, job: Job) -> Packed:
        folder, files = job
        os.chdir(folder)
        return _pack(self.conditioner, None, files)


def _ignore_interrupts(_: int) -> None:
    """Ctrl-C reaches idle processes too, and a notebook lives on after it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _pack(conditioner: Conditioner, sample_rate: int | None, audios: Sequence[Audio]) -> Packed:
    """All the segments as one tensor, which travels fastest, and in their place their lengths."""
    samples = [torch.empty(0)]

    def condition(passage: np.ndarray) -> list[int]:
        samples.extend(segments := conditioner(torch.tensor(passage)))
        return [len(segment) for segment in segments]

    outcomes = [if_short(condition, audio, sample_rate) for audio in audios]
    return torch.cat(samples), outcomes
