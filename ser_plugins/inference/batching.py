"""Running segments of audio through a model, for labelling and for the feature cache.

On a CPU each core takes a recording, and runs its segments one at a time. On a GPU the cores only
read and cut, and the segments of many recordings run in batches of similar length.
"""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import islice
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.devices import START_METHOD, without_tf32
from ser_plugins.inference.workers import on_cores

SECONDS_PER_GIGABYTE = 15  # of a batch; wav2vec2's first layers then take a third of the memory
LONGEST_BATCH = 600  # seconds; more gains nothing
SORTED_BATCHES = 2  # the audio that is gathered before it is sorted
MOST_WAITING = 1024  # recordings, since silent and bad ones fill no batch
MANY_FILES = 200  # that repay starting processes, which do not share Python's lock
MOST_PROCESSES = 16
FILES_PER_JOB = 8
# Not cuDNN's, which compiles a kernel for each new length, and so takes five times as long.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

# A recording's segments, by what is to run on them, such as each member of an ensemble.
Segments = Mapping[Any, Sequence[Tensor]]
Packed = tuple[Tensor, list[tuple[Any, dict[Hashable, list[int]]]]]

_settings_lock = Lock()  # the choices of attention and of TF32 hold for every thread


class Runner:
    """Calls `forward(key, batch)`, which gives a result for each segment of the batch."""

    def __init__(
        self,
        forward: Callable[[Any, list[Tensor]], Sequence[Any]],
        device: torch.device | str,
        precision: torch.dtype = torch.float32,
    ) -> None:
        self.forward, self.device, self.precision = forward, torch.device(device), precision
        self.batch_seconds = batch_seconds(self.device)

    def map[Item, Info, Result](
        self,
        items: Iterable[Item],
        cut: Callable[[Item], tuple[Info, Segments]],
        join: Callable[[Info, dict[Any, list[Any]]], Result],
        thread_safe: bool = True,
    ) -> Iterator[Result]:
        """A result for each item, in order. It reads a bounded number of items ahead.

        Args:
            cut: Reads an item, and gives whatever `join` needs to know of it, and its segments.
            join: Makes the item's result from that and from its segments' results.
            thread_safe: Whether several threads may call `cut` at once.
        """
        workers: Any = on_cores if thread_safe else map

        def run_alone(item: Item) -> Result:
            info, segments = cut(item)
            return join(info, self.run([segments])[0])

        if not self.batch_seconds:
            yield from workers(run_alone, items)
            return
        pack = partial(_pack, cut)
        if thread_safe and (files := _many_files(items)):
            packs = _in_processes(pack, files)
        else:
            packs = workers(pack, ([item] for item in items))
        recordings = _unpack(packs, self.device)
        while group := self._gather(recordings):
            infos, segments = zip(*group, strict=True)
            yield from map(join, infos, self.run(segments))

    @torch.no_grad()
    def run(self, recordings: Sequence[Segments]) -> list[dict[Any, list[Any]]]:
        """The recordings, with each segment's result in its place."""
        results = [{key: list(parts) for key, parts in each.items()} for each in recordings]
        with self._batch_settings() if self.batch_seconds else nullcontext():
            for key in dict.fromkeys(key for each in results for key in each):
                places = [(each[key], n) for each in results for n in range(len(each.get(key, ())))]
                segments = [parts[n].to(self.device) for parts, n in places]
                seconds = [len(segment) / SAMPLE_RATE for segment in segments]
                for batch in length_batches(seconds, self.batch_seconds):
                    outputs = self.forward(key, [segments[index] for index in batch])
                    for index, output in zip(batch, outputs, strict=True):
                        parts, n = places[index]
                        parts[n] = output
        return results

    def _gather(self, recordings: Iterator[tuple[Any, Segments]]) -> list[tuple[Any, Segments]]:
        group, seconds = [], 0.0
        for info, segments in islice(recordings, MOST_WAITING):
            group.append((info, segments))
            seconds += sum(map(len, next(iter(segments.values()), ()))) / SAMPLE_RATE
            if seconds >= SORTED_BATCHES * self.batch_seconds:
                break
        return group

    @contextmanager
    def _batch_settings(self) -> Iterator[None]:
        autocast = torch.autocast(self.device.type, self.precision, self.precision != torch.float32)
        with _settings_lock, without_tf32(), sdpa_kernel(ATTENTION), autocast:
            yield


def batch_seconds(device: torch.device) -> float:
    """The most audio in a batch, padding included. A CPU gets 0: it is fastest with no batches."""
    if device.type != "cuda":
        return 0
    gigabytes = torch.cuda.get_device_properties(device).total_memory / 1e9
    return min(SECONDS_PER_GIGABYTE * gigabytes, LONGEST_BATCH)


def length_batches(seconds: Sequence[float], budget: float) -> Iterator[list[int]]:
    """Indices, longest first, in batches that fit the budget once padded, or else one by one.

    SpeechBrain's `DynamicBatchSampler` takes a dataset whose lengths are all known at the start.

    >>> list(length_batches([1, 5, 2, 2, 1], budget=4))
    [[1], [2, 3], [0, 4]]
    """
    order = iter(sorted(range(len(seconds)), key=seconds.__getitem__, reverse=True))
    for longest in order:
        size = int(budget // seconds[longest]) if seconds[longest] else 1
        yield [longest, *islice(order, max(size - 1, 0))]


def _many_files(items: Iterable[Any]) -> list[str]:
    """The paths, if the items are a long list of nothing else."""
    is_long = isinstance(items, Sequence) and len(items) >= MANY_FILES
    are_files = is_long and all(isinstance(item, str | os.PathLike) for item in items)
    return list(map(os.fspath, items)) if are_files else []


def _in_processes(pack: Callable[[Any], Packed], files: list[str]) -> Iterable[Packed]:
    jobs: Any = [files[at : at + FILES_PER_JOB] for at in range(0, len(files), FILES_PER_JOB)]
    return DataLoader(
        jobs,
        batch_size=None,
        collate_fn=pack,
        num_workers=min(torch.get_num_threads(), MOST_PROCESSES),
        multiprocessing_context=START_METHOD,
        generator=torch.Generator(),  # or it would draw from the caller's
    )


def _pack(cut: Callable[[Any], tuple[Any, Segments]], items: Sequence[Any]) -> Packed:
    """All the segments as one tensor, which travels fastest, and in their place their lengths."""
    samples, recordings = [torch.empty(0)], []
    for info, segments in map(cut, items):
        samples += [segment for parts in segments.values() for segment in parts]
        recordings.append((info, {key: list(map(len, parts)) for key, parts in segments.items()}))
    return torch.cat(samples), recordings


def _unpack(packs: Iterable[Packed], device: torch.device) -> Iterator[tuple[Any, Segments]]:
    for samples, recordings in packs:
        sizes = [size for _, lengths in recordings for own in lengths.values() for size in own]
        segments = iter(samples.to(device).split(sizes))
        for info, lengths in recordings:
            yield info, {key: list(islice(segments, len(own))) for key, own in lengths.items()}
