"""An hparams file's `wav_augment`: the steps that turn a clip into its further views."""

import copy
import inspect
import os
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from unittest.mock import patch

import numpy as np
import torch
from numpy.random import Generator

from ser_plugins.audio.degradations import (
    DEFAULT_STEPS,
    Degradation,
    RecordedNoise,
    Step,
    augment,
    generator_for,
)
from ser_plugins.errors import SettingsError
from ser_plugins.storage import fingerprint
from ser_plugins.training.hparams import Hparams


@dataclass(frozen=True)
class Augmentation:
    steps: Sequence[Step] = tuple(DEFAULT_STEPS)
    key: str = ""  # tells these views from others in the cache; empty for the default steps

    @classmethod
    def from_hparams(cls, hparams: Hparams) -> Self:
        if hparams.settings.views == 1 or "wav_augment" not in hparams.values:
            return cls()
        if (named := hparams.build("wav_augment")) == DEFAULT_STEPS:
            return cls()
        steps = named if isinstance(named, list) else [named]
        if not steps or not all(isinstance(step, Step | torch.nn.Module) for step in steps):
            raise SettingsError("wav_augment takes a list of !new: steps. For none, give --views 1")
        modules = [part for s in steps if isinstance(s, torch.nn.Module) for part in s.modules()]
        lists = [Path(name) for part in modules if (name := getattr(part, "csv_file", None))]
        noises = [pair for s in steps if isinstance(s, RecordedNoise) for pair in s.recordings]
        files = [path.read_bytes().hex() for path in lists]
        files += [f"{path.name} {seconds}" for path, seconds in noises]
        key = fingerprint([hparams.values["wav_augment"], files])
        return cls([s if isinstance(s, Step) else _SpeechBrainStep(s) for s in steps], key)

    @property
    def thread_safe(self) -> bool:
        """SpeechBrain's steps use the global random generators, and so does a wav2vec2."""
        return not any(isinstance(step, _SpeechBrainStep) for step in self.steps)

    def __call__(self, samples: np.ndarray, digest: str, view: int) -> np.ndarray:
        return augment(samples, generator_for(digest, view), self.steps)


@dataclass(frozen=True)
class _SpeechBrainStep(Step):
    """A module of `speechbrain.augment`, made to depend on the clip and the view alone."""

    module: torch.nn.Module

    def __post_init__(self) -> None:
        """The module has checked its own arguments."""

    def draw(self, random: Generator) -> Degradation:
        return self._apply

    def _apply(self, samples: np.ndarray, generator: Generator) -> np.ndarray:
        module = copy.deepcopy(self.module)  # AddNoise remembers its place in its list of files
        takes_lengths = "lengths" in inspect.signature(module.forward).parameters
        seed, state = int(generator.integers(2**31)), random.getstate()
        # SpeechBrain shuffles a list of files by the seed in that variable.
        with torch.random.fork_rng([]), patch.dict(os.environ, SB_GLOBAL_SEED=str(seed)):
            torch.default_generator.manual_seed(seed)
            random.seed(seed)
            output = module(torch.tensor(samples)[None], *[torch.ones(1)] * takes_lengths)
            random.setstate(state)
        waveforms = output[0] if isinstance(output, tuple) else output
        if waveforms.shape[:-1] != (1,) or not waveforms.isfinite().all():
            raise SettingsError(
                f"wav_augment: {type(module).__name__} must return one finite waveform for a clip. "
                "For more copies, raise --views"
            )
        return waveforms[0].float().numpy()
