"""Extracted features on disk, keyed by audio content and settings, shared by runs and folds."""

import logging
import random
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from tqdm import tqdm

from ser_plugins.audio.degradations import AUGMENTATION_VERSION
from ser_plugins.corpora import Clip
from ser_plugins.inference.batching import Runner, Segments, length_batches
from ser_plugins.inference.provenance import encoder_names
from ser_plugins.levels import Features
from ser_plugins.levels.weights import checksum, save_tensors
from ser_plugins.model import Network
from ser_plugins.plugins import describe
from ser_plugins.storage import fingerprint
from ser_plugins.training.audio_pipeline import audio_pipeline
from ser_plugins.training.augmentation import Augmentation
from ser_plugins.training.inventory import features_folder, name_cache_folder

VERSION = 3  # raise it when the same settings come to give other features
KEPT_BYTES = 2**28  # the first segments that are read stay in memory, up to this size

View = tuple[Clip, int]
Names = tuple[str, ...]  # of extractors

logger = logging.getLogger(__name__)


class FeatureCache:
    """A folder for each extractor, and in it a file of segments for each view of each clip.

    View 0 is the clip itself, and each further one is an augmented copy.
    """

    def __init__(self, network: Network, augmentation: Augmentation | None = None) -> None:
        self.network, self.augmentation = network, augmentation or Augmentation()
        self.pipeline = audio_pipeline(network.conditioner, self.augmentation)
        shared = [VERSION, describe(network.conditioner)]
        self.folders = {
            name: features_folder() / fingerprint([*shared, extractor.cache_key()])
            for name, extractor in network.extractors().items()
        }
        self._whole: set[Path] = set()  # each entry is checked once
        self._counts: dict[tuple[str, int], int] = {}
        self._kept: dict[tuple[str, int, int], dict[str, Features]] = {}
        self._free_bytes = KEPT_BYTES

    def fill(self, clips: Sequence[Clip], views: int, device: str, progress: bool) -> None:
        """Extract whatever is missing, on all of torch's threads.

        Processes that fill one cache at once share the work: each goes in an order of its own,
        and passes over what another has written meanwhile.
        """
        distinct = {clip.digest: clip for clip in clips}.values()
        wanted = product(distinct, range(views))
        missing = [view for view in wanted if self._lacking(*view)]
        if not missing:
            return
        for name, extractor in self.network.extractors().items():
            if any(name in self._lacking(*view) for view in missing):
                name_cache_folder(self.folders[name], next(iter(encoder_names(extractor)), name))
        runner = Runner(self._extract, device)
        batches = [*length_batches([clip.duration for clip, _ in missing], runner.batch_seconds)]
        random.Random().shuffle(batches)
        order = (missing[index] for batch in batches for index in batch)
        thread_safe = views == 1 or self.augmentation.thread_safe
        written = runner.map(order, self._cut, self._store, thread_safe)
        count = sum(tqdm(written, "Extracting", len(missing), disable=not progress))
        logger.info("  extracted the features of %d clips and views", count)

    def segment_count(self, clip: Clip, view: int) -> int:
        if (clip.digest, view) not in self._counts:
            with safe_open(self._path(next(iter(self.folders)), clip, view), "pt") as entry:
                self._counts[clip.digest, view] = len(entry.keys()) // 2
        return self._counts[clip.digest, view]

    def read(self, clip: Clip, view: int, segment: int) -> dict[str, Features]:
        if features := self._kept.get((clip.digest, view, segment), {}):
            return features
        for name in self.folders:
            with safe_open(self._path(name, clip, view), "pt") as entry:
                parts = (entry.get_tensor(f"{segment}.{part}") for part in ("frames", "statistics"))
                features[name] = Features(*map(torch.clone, parts))  # no file stays mapped
        if self._free_bytes > 0:
            self._free_bytes -= sum(
                f.frames.nbytes + f.statistics.nbytes for f in features.values()
            )
            self._kept[clip.digest, view, segment] = features
        return features

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker process only reads, so it is sent no network."""
        unused = dict.fromkeys(["network", "augmentation", "pipeline"])
        return vars(self) | unused | {"_kept": {}, "_whole": set()}

    def _cut(self, view: View) -> tuple[View, Segments]:
        """Its segments, for the extractors that still lack it."""
        names = tuple(self._lacking(*view))
        item = {"clip": view[0], "view": view[1]}
        return view, {names: self.pipeline(item)["segments"]} if names else {}

    def _extract(self, names: Names, batch: list[Tensor]) -> list[tuple[Features, ...]]:
        """For each segment, its features from each of these extractors."""
        levels = self.network.extract_batch(batch, names).values()
        return list(zip(*(level.to("cpu").unstack() for level in levels), strict=True))

    def _store(self, view: View, extracted: dict[Names, list[tuple[Features, ...]]]) -> bool:
        for names, segments in extracted.items():
            for name, entry in zip(names, zip(*segments, strict=True), strict=True):
                self._write(self._path(name, *view), entry)
        return bool(extracted)

    def _write(self, path: Path, segments: Sequence[Features]) -> None:
        tensors = {}
        for index, features in enumerate(segments):
            # Frames are kept at half precision; raw samples and statistics are not.
            frames = features.frames.half() if features.frames.ndim > 1 else features.frames
            tensors[f"{index}.frames"] = frames.contiguous().clone()
            tensors[f"{index}.statistics"] = features.statistics.contiguous().clone()
        try:
            save_tensors(path, tensors, {"checksum": checksum(tensors)})
        except PermissionError:  # on Windows, if another job wrote it first and is reading it
            if not _is_whole(path):
                raise
        self._whole.add(path)

    def _lacking(self, clip: Clip, view: int) -> list[str]:
        """The extractors that have no whole entry for this view."""
        paths = {name: self._path(name, clip, view) for name in self.folders}
        self._whole.update([p for p in paths.values() if p not in self._whole and _is_whole(p)])
        return [name for name, path in paths.items() if path not in self._whole]

    def _path(self, name: str, clip: Clip, view: int) -> Path:
        version = f"v{AUGMENTATION_VERSION}{self.augmentation.key}" if view else ""
        return self.folders[name] / f"{clip.digest}-{view}{version}.safetensors"


def _is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as entry:
            tensors = {name: entry.get_tensor(name) for name in entry.keys()}  # noqa: SIM118
            return entry.metadata() == {"checksum": checksum(tensors)}
    except (FileNotFoundError, SafetensorError, RuntimeError):
        return False
