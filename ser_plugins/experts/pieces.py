"""The experts' spectrogram, and how they cut it into pieces of about a second."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchaudio.functional import melscale_fbanks

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.errors import SettingsError
from ser_plugins.levels import Features, Sequences, Spectrogram
from ser_plugins.plugins import Plugin

FFT_SIZE, HOP = 1024, 512  # a second gives the paper's 32 × 513
BINS = FFT_SIZE // 2 + 1
SHORTEST_PIECE = 0.1  # seconds: the deviations and openSMILE need a few frames


class ExpertSpectrogram(Spectrogram):
    """[time, width] in decibels: all 513 bins, or their power gathered into `mel_bands`."""

    filters: Tensor | None

    def __init__(self, mel_bands: int | None = None) -> None:
        super().__init__(FFT_SIZE, FFT_SIZE, HOP, BINS)
        self.width = mel_bands or BINS
        filters = None
        if mel_bands:
            filters = melscale_fbanks(BINS, 0, SAMPLE_RATE / 2, mel_bands, SAMPLE_RATE)
        self.register_buffer("filters", filters, persistent=False)

    def forward_batch(self, waveforms: Sequences) -> Sequences:
        levels = super().forward_batch(waveforms)
        if self.filters is None:
            return levels
        power = 10 ** (levels.frames / 10) @ self.filters
        return levels.with_frames(10 * power.clamp(min=1e-10).log10())


class Pieces(Plugin):
    """Cuts a clip into equal pieces, spread evenly from its start to its end.

    No piece is padded: a clip that is shorter than one repeats to fill it.

    Args:
        seconds: The length of a piece.
        hop_seconds: The most time from the start of one piece to the start of the next.
        fixed_grid: Pieces start exactly a hop apart, in training too, and a remainder is dropped.
    """

    def __init__(
        self, seconds: float = 1.0, hop_seconds: float = 1.0, fixed_grid: bool = False
    ) -> None:
        if seconds < SHORTEST_PIECE:
            raise SettingsError(f"--piece_seconds must be at least {SHORTEST_PIECE}")
        if not 0 < hop_seconds <= seconds:
            raise SettingsError("--piece_hop_seconds must be above 0, and at most --piece_seconds")
        self.frames = math.ceil(seconds * SAMPLE_RATE / HOP)
        self.hop = math.ceil(hop_seconds * SAMPLE_RATE / HOP)
        self.fixed_grid = fixed_grid

    def cut(self, spectrograms: Sequences, jitter: bool = False) -> tuple[Tensor, list[int]]:
        """Every piece of a batch, [pieces, frames, bins], and how many each clip gave.

        With `jitter`, each piece moves at random by up to half a hop.
        """
        pieces = []
        for clip in _unpadded(spectrograms):
            starts = self._starts(clip.shape[0])
            if jitter and not self.fixed_grid:
                starts += torch.randint_like(starts, self.hop + 1) - self.hop // 2
                starts = starts.clamp(0, self._spare(len(clip)))
            pieces.append(_windows(clip, starts, self.frames))
        return torch.cat(pieces), [group.shape[0] for group in pieces]

    def draw(self, spectrograms: Sequences, count: int) -> tuple[Tensor, list[int]]:
        """Like `cut`, but `count` pieces from anywhere in each clip."""
        pieces, step = [], self.hop if self.fixed_grid else 1
        for clip in _unpadded(spectrograms):
            starts = step * torch.randint(self._spare(len(clip)) // step + 1, (count,))
            pieces.append(_windows(clip, starts, self.frames))
        return torch.cat(pieces), [count] * len(pieces)

    def cut_waveform(self, waveform: Tensor) -> Tensor:
        """The samples under each piece that `cut` gives: [pieces, samples]."""
        starts = self._starts(math.ceil(len(waveform) / HOP))
        return _windows(waveform, starts * HOP, self.frames * HOP)

    def _starts(self, length: int) -> Tensor:
        """A rounded `torch.linspace`, written so that ONNX keeps the clip's length dynamic."""
        spare = torch.as_tensor(length - self.frames).clamp(min=0)
        gaps: Any = (spare if self.fixed_grid else spare + self.hop - 1) // self.hop
        if self.fixed_grid:
            return torch.arange(gaps + 1) * self.hop
        steps, stride = torch.arange(gaps + 1), (spare / gaps.clamp(min=1)).double()
        starts = (steps * stride).where(2 * steps < gaps, spare - (gaps - steps) * stride)
        return starts.float().round().long()

    def _spare(self, length: int) -> int:
        return max(length - self.frames, 0)


def by_clip(rows: Tensor, counts: Sequence[int]) -> Sequences:
    """A row for each piece, regrouped as a sequence for each clip."""
    return Sequences.stack([Features(group) for group in rows.split(list(counts))])


def mean_by_clip(rows: Tensor, counts: Sequence[int]) -> Tensor:
    return torch.stack([group.mean(0) for group in rows.split(list(counts))])


def _unpadded(batch: Sequences) -> list[Tensor]:
    return [clip.frames for clip in batch.unstack()]


def _windows(values: Tensor, starts: Tensor, size: int) -> Tensor:
    return values[(starts[:, None] + torch.arange(size)) % values.shape[0]]
