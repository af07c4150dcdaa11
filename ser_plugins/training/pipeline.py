"""From clips and their cached features to batches. audio_pipeline.py fills the cache."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from speechbrain.dataio.dataloader import make_dataloader
from speechbrain.dataio.dataset import DynamicItemDataset
from torch import Tensor
from torch.utils.data import DataLoader, Sampler

from ser_plugins.corpora import Clip
from ser_plugins.devices import START_METHOD
from ser_plugins.levels import stack_levels
from ser_plugins.model import Batch
from ser_plugins.tasks.base import Targets
from ser_plugins.training import ranks
from ser_plugins.training.cache import FeatureCache
from ser_plugins.training.weighting import label_masks, segment_weights

COLUMNS = ("emotions", "speakers", "weights", "clips", "corpora", "label_mask")
SORTED_BATCHES = 8  # batches drawn together and sorted by length, to pad less
GPU_WORKERS = min(4, os.cpu_count() or 1)  # processes that read ahead; a CPU has no cores to spare


class SegmentDataset(DynamicItemDataset):
    """An item for each segment of each view of each clip. Its features come from the cache."""

    def __init__(
        self, clips: Sequence[Clip], cache: FeatureCache, views: int, balance_classes: bool
    ) -> None:
        self.clips = clips
        speakers = _speaker_numbers(clips)
        corpora = np.unique([clip.corpus for clip in clips], return_inverse=True)[1].tolist()
        label_mask = label_masks(clips, cache.network.labels)
        tasks = cache.network.all_tasks()
        targets = [{task.name: task.target(clip) for task in tasks} for clip in clips]
        # The plural keys become the columns of a `Batch`, where `clips` has each clip's index.
        self.rows: list[dict[str, Any]] = [
            {
                "clip": clip,
                "view": view,
                "segment": segment,
                "duration": clip.duration / cache.segment_count(clip, view),
                "emotions": cache.network.labels.index(clip.label),
                "targets": targets[index],
                "speakers": speakers[index],
                "weights": 1.0,
                "clips": index,
                "corpora": corpora[index],
                "label_mask": label_mask[index],
            }
            for (index, clip), view in product(enumerate(clips), range(views))
            for segment in range(cache.segment_count(clip, view))
        ]
        if balance_classes:
            weights = segment_weights([row["clip"] for row in self.rows])
            for row, weight in zip(self.rows, weights, strict=True):
                row["weights"] = weight
        super().__init__(dict(enumerate(self.rows)))
        self.add_dynamic_item(cache.read, takes=["clip", "view", "segment"], provides="features")
        self.set_output_keys(["features", "targets", *COLUMNS])


def make_loader(
    dataset: SegmentDataset,
    batch_size: int,
    training: bool,
    device: str,
    options: Mapping[str, Any],
) -> DataLoader:
    """In validation and testing, each rank gets its share of the batches."""
    sampler = SimilarLengths(dataset.rows, batch_size)
    if not training:
        sampler.batches = sampler.batches[ranks.rank() :: ranks.rank_count()]
    workers = options.get("num_workers", GPU_WORKERS if training and device != "cpu" else 0)
    options = {
        "num_workers": workers,
        "persistent_workers": workers > 0 and device != "cpu",
        "multiprocessing_context": START_METHOD if workers else None,
        **options,
    }
    return make_dataloader(dataset, batch_sampler=sampler, collate_fn=_collate, **options)


class SimilarLengths(Sampler[list[int]]):
    """Batches of segments of about one length. It repeats `batches` until they are replaced.

    SpeechBrain's `DynamicBatchSampler` fills a duration, where the papers fix the batch size,
    and it cannot draw one view of each clip.
    """

    def __init__(self, rows: Sequence[dict[str, Any]], batch_size: int) -> None:
        self.durations, self.clips, self.views = (
            torch.tensor([row[name] for row in rows]) for name in ("duration", "clips", "view")
        )
        self.batch_size = batch_size
        self.batches = self._batch(torch.arange(len(rows)))

    def shuffle(self, one_view: bool = False) -> None:
        """Plan a pass with torch's global generator: every row, or one view of each clip."""
        rows = torch.arange(len(self.views))
        if one_view and self.views.any():
            chosen = torch.randint(int(self.views.max()) + 1, (int(self.clips.max()) + 1,))
            rows = rows[self.views == chosen[self.clips]]
        batches = self._batch(rows[torch.randperm(len(rows))])
        self.batches = [batches[index] for index in torch.randperm(len(batches))]

    def split_batches(self, rank: int, count: int) -> None:
        """Keep this rank's part of each batch, so that all ranks together take one device's step.

        Its mean loss counts by its entry in `shares`. An empty part gets a row that counts for 0.
        """
        parts = [(batch, batch[rank::count]) for batch in self.batches]
        self.shares = [len(part) * count / len(batch) for batch, part in parts]
        self.batches = [part or batch[:1] for batch, part in parts]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.batches)

    def _batch(self, rows: Tensor) -> list[list[int]]:
        return [
            batch.tolist()
            for pool in rows.split(SORTED_BATCHES * self.batch_size)
            for batch in pool[self.durations[pool].argsort(stable=True)].split(self.batch_size)
        ]


def _speaker_numbers(clips: Sequence[Clip]) -> list[int]:
    """If fewer than two speakers are named, each recording counts as a speaker."""
    names = [clip.speaker or clip.digest for clip in clips]
    if len(set(names)) < 2:
        names = [clip.digest for clip in clips]
    return np.unique(names, return_inverse=True)[1].tolist()


def _collate(rows: list[dict[str, Any]]) -> Batch:
    columns = {name: torch.tensor([row[name] for row in rows]) for name in COLUMNS}
    tasks = rows[0]["targets"]
    targets = {task: Targets.of([row["targets"][task] for row in rows]) for task in tasks}
    return Batch(stack_levels([row["features"] for row in rows]), targets=targets, **columns)
