"""Random variants of spectrogram pieces, drawn afresh for every training batch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample, interpolate

from ser_plugins.plugins import Plugin

EQUALIZER_POINTS = 6


class Augmentation(Plugin, nn.Module):
    """Varies [pieces, time, bins] of decibels in training, and leaves them alone otherwise.

    Args:
        gain_db: Change the level by up to this much.
        equalizer_db: Add a smooth curve over frequency, as another voice or microphone would.
        stretch: Stretch or squeeze time by up to this share.
        warp: Stretch or squeeze frequency by up to this share, keeping 0 Hz in place.
        time_flip: The chance of reversing time.
        frequency_flip: The chance of turning the spectrum upside down.
    """

    def __init__(
        self,
        gain_db: float = 0.0,
        equalizer_db: float = 0.0,
        stretch: float = 0.0,
        warp: float = 0.0,
        time_flip: float = 0.0,
        frequency_flip: float = 0.0,
    ) -> None:
        super().__init__()
        self.gain_db, self.equalizer_db = gain_db, equalizer_db
        self.stretch, self.warp = stretch, warp
        self.time_flip, self.frequency_flip = time_flip, frequency_flip

    def forward(self, pieces: Tensor, counts: list[int]) -> Tensor:
        """`counts` is the number of pieces in each clip. A clip's pieces share one variant."""
        if not self.training:
            return pieces
        clips = len(counts)
        clip_of = torch.arange(clips).repeat_interleave(torch.tensor(counts))
        gains = _uniform(self.gain_db, clips, 1, 1)
        gains = gains + _uniform(self.equalizer_db, clips, 1, EQUALIZER_POINTS)
        curves = interpolate(gains, pieces.shape[-1], mode="linear", align_corners=True)
        images = (pieces + curves[clip_of].to(pieces))[:, None]
        grid = affine_grid(self._transforms(clips)[clip_of].to(pieces), [*images.shape], False)
        return grid_sample(images, grid, padding_mode="reflection", align_corners=False)[:, 0]

    def _transforms(self, count: int) -> Tensor:
        """Affine maps of (frequency, time), each of which runs from -1 to 1."""
        warps = _uniform(self.warp, count)
        maps = torch.zeros(count, 2, 3)
        maps[:, 0, 0] = (1 + warps) * _signs(self.frequency_flip, count)
        maps[:, 0, 2] = warps
        maps[:, 1, 1] = (1 + _uniform(self.stretch, count)) * _signs(self.time_flip, count)
        return maps


def _uniform(limit: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-limit, limit)


def _signs(chance: float, count: int) -> Tensor:
    return torch.where(torch.rand(count) < chance, -1.0, 1.0)
