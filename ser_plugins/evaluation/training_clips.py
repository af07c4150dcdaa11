"""A run's record of the audio that its model was trained on, so that a score can allow for it.

It lies beside the model's folder and not in it: a model that is passed on holds none of it.
"""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ser_plugins.corpora import Clip, Dataset, Fold, fingerprints
from ser_plugins.corpora.overlap import SharedAudio
from ser_plugins.storage import atomic, fingerprint

TRAINING_CLIPS = "training_clips.npz"
_FIELDS = ("digest", "file_digest", "start", "duration", "channel")

logger = logging.getLogger(__name__)


def save_training_clips(
    model: Path, about: Mapping[str, Any], dataset: Dataset, folds: Sequence[Fold]
) -> None:
    """After several folds the model is fitted to all clips. Validation clips count as well."""
    clips = dataset.clips if len(folds) > 1 else [*folds[0].train, *folds[0].valid]
    prints = [clip.fingerprint for clip in clips if clip.fingerprint]
    if len(prints) < len(clips):  # the caller made the dataset, and did not load it
        return
    arrays: dict[str, Any] = {name: [getattr(c, name) or 0 for c in clips] for name in _FIELDS}
    for name, parts in zip(
        fingerprints.Fingerprint._fields, zip(*prints, strict=True), strict=True
    ):
        arrays |= {name: np.concatenate(parts), f"{name}_ends": np.cumsum(list(map(len, parts)))}
    with atomic(model.parent / TRAINING_CLIPS) as draft:
        np.savez(draft, model=_key(about), **arrays)


def count_trained_on(model: Path, about: Mapping[str, Any], clips: Sequence[Clip]) -> int | None:
    """How many clips share audio with the model's training, or None if that is not on record.

    Args:
        model: A model's folder, or an export, which may lie in its run's folder or the model's.
    """
    for folder in model.resolve().parents[:2]:
        if training := _read(folder / TRAINING_CLIPS, about):
            return len(clips) - len(
                SharedAudio([*training, *clips]).without_overlap(clips, training)
            )
    return None


def _read(path: Path, about: Mapping[str, Any]) -> list[Clip]:
    if not path.is_file():
        return []
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            if arrays["model"] != _key(about):
                return []
            rows = zip(*(arrays[name].tolist() for name in _FIELDS), strict=True)
            parts = [
                np.split(arrays[name], arrays[f"{name}_ends"][:-1])
                for name in fingerprints.Fingerprint._fields
            ]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        logger.warning("%s cannot be read", path)
        return []
    return [
        Clip(path, "", fingerprint=found, **dict(zip(_FIELDS, row, strict=True)))
        for row, found in zip(rows, map(fingerprints.Fingerprint, *parts), strict=True)
    ]


def _key(about: Mapping[str, Any]) -> str:
    """A record is used only for the model that it was written for, whose scores name it."""
    return fingerprint([fingerprints.VERSION, about])
