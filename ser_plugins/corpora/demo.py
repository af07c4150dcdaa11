"""A small corpus of synthetic voices, for trying the pipeline with no data at hand."""

import re
import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.corpora.corpus import NamedFiles
from ser_plugins.corpora.records import Clip
from ser_plugins.corpora.vocabulary import gender_of
from ser_plugins.storage import atomic, cache_folder


class _Manner(NamedTuple):
    pitch: float  # As a multiple of the speaker's own.
    melody: float  # The pitch's swing, in octaves.
    tempo: float  # Syllables per second.
    tilt: float  # How fast the harmonics fade: low is harsh.
    breath: float


_MANNERS = {
    "angry": _Manner(pitch=1.35, melody=0.10, tempo=6.0, tilt=0.4, breath=0.02),
    "happy": _Manner(pitch=1.50, melody=0.35, tempo=4.8, tilt=1.0, breath=0.02),
    "neutral": _Manner(pitch=1.00, melody=0.05, tempo=3.8, tilt=1.4, breath=0.02),
    "sad": _Manner(pitch=0.85, melody=0.03, tempo=2.4, tilt=2.2, breath=0.15),
}
_PITCHES = {"f1": 190, "f2": 205, "f3": 220, "f4": 235, "m1": 100, "m2": 110, "m3": 120, "m4": 130}
_VOWELS = ((730, 1090, 2440), (530, 1840, 2480), (390, 1990, 2550), (570, 840, 2410))  # Formants.
_TAKES = 4
_VERSION = 1  # Raise it when the voices change, so that caches are written anew.


class Demo(NamedFiles):
    name = "demo"
    synthetic = True
    pattern = rf"synthetic_(?P<speaker>[fm]\d)_(?P<emotion>{'|'.join(_MANNERS)})_(\d)"

    def entry(self, path: Path, name: re.Match[str]) -> Clip:
        speaker = name["speaker"].lower()
        return Clip(path, name["emotion"].lower(), speaker, gender_of(speaker[0]))

    def fetch(self) -> Path:
        from filelock import FileLock

        folder = cache_folder() / "corpora" / f"demo-{_VERSION}"
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                with atomic(folder) as draft:
                    _write_corpus(draft)
        return folder


def _write_corpus(folder: Path) -> None:
    folder.mkdir()
    random = np.random.default_rng(0)
    for speaker, pitch in _PITCHES.items():
        for emotion, manner in _MANNERS.items():
            for take in range(1, _TAKES + 1):
                samples = _utterance(pitch, manner, random)
                name = f"synthetic_{speaker}_{emotion}_{take}.wav"
                with wave.open(str(folder / name), "wb") as file:
                    file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
                    file.writeframes((samples * 2**14).astype(np.int16).tobytes())


def _utterance(pitch: float, manner: _Manner, random: np.random.Generator) -> np.ndarray:
    """A pulse train and breath, shaped by one vowel for each syllable. Its peak is 1."""
    time = np.arange(int(random.uniform(1.0, 1.5) * SAMPLE_RATE)) / SAMPLE_RATE
    melody = manner.melody * np.sin(2 * np.pi * (1.5 * time + random.random()))
    cycles = np.cumsum(pitch * manner.pitch * 2 ** (melody + random.normal(0, 0.05))) / SAMPLE_RATE
    pulses = np.diff(np.floor(cycles), prepend=0)
    source = pulses + 0.2 * manner.breath * random.standard_normal(len(time))
    tract = 0.9 + pitch / 900  # Higher voices have shorter tracts, and so higher formants.
    syllables = [
        _vowel(part, tract * random.choice(_VOWELS), manner.tilt) * np.hanning(len(part))
        for part in np.array_split(source, round(time[-1] * manner.tempo))
    ]
    voice = np.concatenate(syllables)
    return voice / np.abs(voice).max() + 0.001 * random.standard_normal(len(voice))


def _vowel(source: np.ndarray, formants: np.ndarray, tilt: float) -> np.ndarray:
    hertz = np.fft.rfftfreq(len(source), 1 / SAMPLE_RATE)
    resonances = sum(1 / (1 + 1j * (hertz - formant) / 60) for formant in formants)
    spectrum = np.fft.rfft(source - source.mean()) * resonances / (1 + hertz / 400) ** tilt
    return np.fft.irfft(spectrum, len(source))
