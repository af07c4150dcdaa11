"""Extracted features on disk, keyed by audio content and settings, shared by runs and folds."""

import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from tqdm import tqdm

from ser_plugins.audio import has_speech, passages, read_audio
from ser_plugins.audio.degradations import augment, generator_for
from ser_plugins.corpora import Clip
from ser_plugins.levels import Features
from ser_plugins.model import Network
from ser_plugins.plugins import describe
from ser_plugins.storage import atomic, cache_folder, fingerprint

VERSION = 2  # raise it when the same settings come to give other features

logger = logging.getLogger(__name__)


class FeatureCache:
    """A folder for each extractor, and in it a file of segments for each view of each clip.

    View 0 is the clip itself, and each further one is an augmented copy.
    """

    def __init__(self, network: Network) -> None:
        self.conditioner = network.conditioner
        self.extractors = network.extractors()
        shared = [VERSION, describe(self.conditioner)]
        self.folders = {
            name: cache_folder() / "features" / fingerprint([*shared, extractor.cache_key()])
            for name, extractor in self.extractors.items()
        }

    def fill(self, clips: Sequence[Clip], views: int, device: str, progress: bool) -> None:
        """Extract whatever is missing."""
        missing = {
            (clip, view): names
            for clip, view in product(clips, range(views))
            if (names := [name for name in self.extractors if not self._holds(name, clip, view)])
        }
        logger.info("Features: %d of %d are still to extract", len(missing), len(clips) * views)
        bar = tqdm(missing.items(), "Extracting", unit="clip", disable=not (missing and progress))
        for (clip, view), names in bar:
            segments = self._segments(clip, view, device)
            for name in names:
                with torch.no_grad():
                    features = [self.extractors[name](segment) for segment in segments]
                self._write(self._path(name, clip, view), features)

    def segment_count(self, clip: Clip, view: int) -> int:
        with safe_open(self._path(next(iter(self.folders)), clip, view), "pt") as entry:
            return len(entry.keys()) // 2

    def read(self, clip: Clip, view: int, segment: int) -> dict[str, Features]:
        features = {}
        for name in self.folders:
            with safe_open(self._path(name, clip, view), "pt") as entry:
                features[name] = Features(
                    entry.get_tensor(f"{segment}.frames"), entry.get_tensor(f"{segment}.statistics")
                )
        return features

    def _segments(self, clip: Clip, view: int, device: str) -> list[Tensor]:
        samples = read_audio(clip.path, clip.start, clip.end)
        if view:
            samples = augment(samples, generator_for(clip.digest, view))
        parts = list(passages([samples]))
        # Someone labelled this clip, so it counts even if no speech is found in it.
        spoken = [part for part in parts if has_speech(part)] or parts
        waveforms = (torch.tensor(part, device=device) for part in spoken)
        return [segment for waveform in waveforms for segment in self.conditioner(waveform)]

    def _write(self, path: Path, segments: list[Features]) -> None:
        tensors = {}
        for index, features in enumerate(segments):
            # Frames are kept at half precision; raw samples and statistics are not.
            frames = features.frames.half() if features.frames.ndim > 1 else features.frames
            tensors[f"{index}.frames"] = frames.cpu().contiguous().clone()
            tensors[f"{index}.statistics"] = features.statistics.cpu().contiguous()
        with atomic(path) as draft:
            save_file(tensors, draft)

    def _holds(self, name: str, clip: Clip, view: int) -> bool:
        try:
            with safe_open(self._path(name, clip, view), "pt"):
                return True
        except (FileNotFoundError, SafetensorError):
            return False

    def _path(self, name: str, clip: Clip, view: int) -> Path:
        return self.folders[name] / f"{clip.digest}-{view}.safetensors"
