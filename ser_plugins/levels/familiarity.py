"""How far a segment lies from a model's training data."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from ser_plugins.levels.precision import full_precision
from ser_plugins.levels.sequences import Sequences

MOST_STATISTICS = 4096  # evenly spaced ones are taken, if there are more
COMPONENTS = 64
CLIPS_PER_COMPONENT = 10  # with fewer, the components would come close to spanning the clips
SPEAKER_GROUPS = 5
FAMILIAR_SHARE = 0.96  # of new speakers' clips, from the same kind of data


class Familiarity(nn.Module):
    """What a segment's standardised statistics leave after the data's principal components.

    The distance is the norm of that residual, scaled so that new speakers seldom pass 1. Only
    means, deviations and components over many clips are stored, so no clip can be read back.
    """

    mean: Tensor
    scale: Tensor
    components: Tensor  # [statistics, components]
    threshold: Tensor

    def __init__(self, mean: Tensor, scale: Tensor, components: Tensor, threshold: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("scale", scale)
        self.register_buffer("components", components)
        self.register_buffer("threshold", threshold)

    def forward(self, statistics: Tensor) -> Tensor:
        """[batch, statistics] to [batch, 1]."""
        with full_precision(statistics):
            standardised = (statistics - self.mean) / self.scale
            residual = standardised - standardised @ self.components @ self.components.T
            return residual.norm(dim=-1, keepdim=True) / self.threshold

    @classmethod
    def fit(cls, statistics: Tensor, clips: Tensor, speakers: Tensor, clean: Tensor) -> Self:
        """Set the threshold on the `clean` rows, each against a fit that left its speaker out."""
        groups = speakers.unique(return_inverse=True)[1] % SPEAKER_GROUPS
        distances = [
            cls._of(statistics[groups != group], clips[groups != group])(
                statistics[clean & (groups == group)]
            )
            for group in groups.unique()
        ]
        fitted = cls._of(statistics, clips)
        fitted.threshold = torch.cat(distances).quantile(FAMILIAR_SHARE).clamp(min=1e-6)
        return fitted

    @classmethod
    def _of(cls, statistics: Tensor, clips: Tensor) -> Self:
        mean, scale = statistics.mean(0), statistics.std(0, correction=0) + 1e-4
        count = min(COMPONENTS, len(clips.unique()) // CLIPS_PER_COMPONENT, len(mean) // 2)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            *_, components = torch.svd_lowrank((statistics - mean) / scale, q=count + 1)
        return cls(mean, scale, components[:, :count].contiguous(), torch.tensor(1.0))


def summarise(features: Mapping[str, Sequences]) -> Tensor:
    """[batch, statistics] from fixed extractors: their own, or the frames' mean and deviation."""
    parts = []
    for level in features.values():
        if level.statistics.shape[-1]:
            parts.append(level.statistics)
        elif level.frames.ndim > 2:  # not the samples themselves
            frames, averaging = level.frames.flatten(2).float(), level.averaging()
            with full_precision(frames):
                mean = averaging @ frames
                deviation = (averaging @ (frames - mean).square() + 1e-8).sqrt()
            parts += [mean[:, 0], deviation[:, 0]]
    statistics = torch.cat([level.statistics[:, :0], *parts], dim=-1).float()
    return statistics[:, :: 1 + int(statistics.shape[-1]) // (MOST_STATISTICS + 1)]
