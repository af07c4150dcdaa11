"""Trim, level and segment a waveform. Training and inference both come through here."""

import math

from torch import Tensor
from torch.nn.functional import pad

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.plugins import Plugin

ENERGY_WINDOW = SAMPLE_RATE // 50
MARGIN = SAMPLE_RATE // 10
LONGEST_PAUSE = SAMPLE_RATE
SHORTEST_SEGMENT = SAMPLE_RATE // 10
TARGET_RMS = 0.05


class Conditioner(Plugin):
    """Turns a waveform into the segments that a model hears.

    Args:
        trim_db: Audio this far below the loudest 20 ms is silence. None keeps all of it.
        normalize: Bring every clip to one RMS level.
        segment_seconds: The longest segment.
        fixed_length: Cut at every `segment_seconds` and zero-pad the last segment. Otherwise
            a clip keeps its true length, and a longer one is cut into equal parts.
    """

    def __init__(
        self,
        trim_db: float | None = 35.0,
        normalize: bool = True,
        segment_seconds: float = 20.0,
        fixed_length: bool = False,
    ) -> None:
        self.trim_db = trim_db
        self.normalize = normalize
        self.segment_length = max(round(segment_seconds * SAMPLE_RATE), SHORTEST_SEGMENT)
        self.fixed_length = fixed_length

    def __call__(self, waveform: Tensor) -> list[Tensor]:
        if self.trim_db is not None or self.normalize:
            waveform = remove_offset(waveform)
        if self.trim_db is not None:
            waveform = trim_silence(waveform, self.trim_db)
        if self.normalize:
            waveform = normalize_level(waveform)
        if self.fixed_length:
            segments = waveform.split(self.segment_length)
            return [_pad_to(segment, self.segment_length) for segment in segments]
        segments = waveform.tensor_split(math.ceil(len(waveform) / self.segment_length))
        return [_pad_to(segment, SHORTEST_SEGMENT) for segment in segments]


def remove_offset(waveform: Tensor) -> Tensor:
    """Take away a recorder's DC offset, which would pass for sound. Digital silence stays zero."""
    recorded = waveform != 0
    offset = waveform.double().sum() / recorded.sum().clamp(min=1)
    return waveform - offset.float() * recorded


def trim_silence(waveform: Tensor, decibels: float) -> Tensor:
    """Leave 0.1 s around the sound, and shorten the pauses inside it to 1 s.

    The energy window slides sample by sample and a missing margin is filled with zeros,
    so added silence gives the very same samples.
    """
    waveform = pad(waveform, (MARGIN + ENERGY_WINDOW, MARGIN + ENERGY_WINDOW))
    energy = _moving_sum(waveform.double().square(), ENERGY_WINDOW)
    loud = energy >= energy.max() * 10 ** (-decibels / 10)
    near_sound = _moving_sum(loud.int(), LONGEST_PAUSE) > 0
    positions = loud.nonzero()[:, 0]
    span = slice(max(int(positions[0]) - MARGIN, 0), int(positions[-1]) + MARGIN)
    return waveform[span][near_sound[span]]


def normalize_level(waveform: Tensor) -> Tensor:
    rms = waveform.double().square().mean().sqrt()
    return (waveform * (TARGET_RMS / rms.clamp(min=1e-20))).float()


def _moving_sum(values: Tensor, window: int) -> Tensor:
    totals = pad(values, (window // 2, window - window // 2)).cumsum(0)
    return totals[window:] - totals[:-window]


def _pad_to(segment: Tensor, length: int) -> Tensor:
    return pad(segment, (0, max(length - len(segment), 0)))
