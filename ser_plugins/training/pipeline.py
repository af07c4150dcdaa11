"""The data pipeline: from clips and the feature cache to batches of segments."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from speechbrain.dataio.dataloader import make_dataloader
from speechbrain.dataio.dataset import DynamicItemDataset
from torch.utils.data import DataLoader, Sampler

from ser_plugins.corpora import Clip
from ser_plugins.evaluation.metrics import balanced_weights
from ser_plugins.levels import stack_levels
from ser_plugins.model import GENDERS, UNKNOWN, Batch
from ser_plugins.training.cache import FeatureCache
from ser_plugins.training.settings import RunSettings

COLUMNS = ("emotions", "genders", "speakers", "weights", "clips")
SORTED_BATCHES = 8  # batches drawn together and sorted by length, to pad less


def make_loader(
    clips: Sequence[Clip],
    labels: list[str],
    cache: FeatureCache,
    settings: RunSettings,
    training: bool,
) -> DataLoader:
    """Batches of the clips' segments. For training they are shuffled, and of every view."""
    views = product(range(len(clips)), range(settings.views if training else 1))
    counts = {(index, view): cache.segment_count(clips[index], view) for index, view in views}
    genders = [GENDERS.index(clip.gender) if clip.gender else UNKNOWN for clip in clips]
    speakers = _speaker_numbers(clips)
    rows: list[dict[str, Any]] = [
        {
            "clip": clips[index],
            "view": view,
            "duration": clips[index].duration / count,
            "segment": segment,
            "emotions": labels.index(clips[index].label),
            "genders": genders[index],
            "speakers": speakers[index],
            "weights": 1.0,
            "clips": index,
        }
        for (index, view), count in counts.items()
        for segment in range(count)
    ]
    if settings.balance_classes:
        weights = balanced_weights(np.array([row["emotions"] for row in rows]))
        for row, weight in zip(rows, weights.tolist(), strict=True):
            row["weights"] = weight
    dataset = DynamicItemDataset(dict(enumerate(rows)))
    dataset.add_dynamic_item(cache.read, takes=["clip", "view", "segment"], provides="features")
    dataset.set_output_keys(["features", *COLUMNS])
    sampler = SimilarLengths([row["duration"] for row in rows], settings.batch_size, training)
    return make_dataloader(dataset, batch_sampler=sampler, collate_fn=_collate)


class SimilarLengths(Sampler[list[int]]):
    """Batches of segments of about one length. It shuffles with torch's global generator."""

    def __init__(self, durations: Sequence[float], batch_size: int, shuffle: bool) -> None:
        self.durations = torch.tensor(durations)
        self.batch_size = batch_size
        self.shuffle = shuffle

    def __len__(self) -> int:
        return math.ceil(len(self.durations) / self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        order = torch.randperm if self.shuffle else torch.arange
        batches = [
            batch.tolist()
            for pool in order(len(self.durations)).split(SORTED_BATCHES * self.batch_size)
            for batch in pool[self.durations[pool].argsort(stable=True)].split(self.batch_size)
        ]
        return (batches[index] for index in order(len(batches)))


def _speaker_numbers(clips: Sequence[Clip]) -> list[int]:
    """Without two speakers to tell apart, every recording stands for one."""
    names = [clip.speaker or clip.digest for clip in clips]
    if len(set(names)) < 2:
        names = [clip.digest for clip in clips]
    return np.unique(names, return_inverse=True)[1].tolist()


def _collate(rows: list[dict[str, Any]]) -> Batch:
    columns = {name: torch.tensor([row[name] for row in rows]) for name in COLUMNS}
    return Batch(stack_levels([row["features"] for row in rows]), **columns)
