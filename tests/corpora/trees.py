"""Folders of tiny clips, for tests to read."""

import zlib

import numpy as np

from ser_plugins.corpora import DataOptions, load_dataset
from tests.audio.sounds import voice, write

_SYLLABLE = voice(0.3)


def plant(folder, *names):
    """Write a clip at each name. Only equal names get equal audio."""
    for name in names:
        noise = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(len(_SYLLABLE))
        write(folder / name, _SYLLABLE + noise / 1000, format="WAV")
    return folder


def load(**options):
    return load_dataset(DataOptions(**options))


def described(dataset):
    return {clip.path.name: (clip.label, clip.speaker, clip.gender) for clip in dataset.clips}


def reasons(dataset):
    return {path.name: reason for path, reason in dataset.left_out}


def noted(subject, words):
    return any(words in note for note in subject.notes)
