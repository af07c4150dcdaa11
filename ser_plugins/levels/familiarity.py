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
    """An out-of-distribution score: the PCA reconstruction error of standardised statistics.

    It is scaled so that new speakers seldom pass 1. Only means, deviations and components over
    many clips are stored, so no clip can be read back.
    """

    BUFFERS = ("mean", "scale", "components", "usual_length", "threshold")
    mean: Tensor
    scale: Tensor
    components: Tensor  # [statistics, components]
    usual_length: Tensor  # the training segments' median, in frames
    threshold: Tensor

    def __init__(self, *buffers: Tensor) -> None:
        super().__init__()
        for name, buffer in zip(self.BUFFERS, buffers, strict=True):
            self.register_buffer(name, buffer)

    def forward(self, statistics: Tensor, lengths: Tensor) -> Tensor:
        """[batch, statistics] and [batch] to [batch, 1]."""
        with full_precision(statistics):
            standardised = (statistics - self.mean) / self.scale
            residual = standardised - standardised @ self.components @ self.components.T
        # A short segment's means are noisier, by the square root of its length.
        shortness = (lengths / self.usual_length).clamp(max=1).sqrt()
        return (residual.norm(dim=-1) * shortness / self.threshold)[:, None]

    @classmethod
    def fit(
        cls, statistics: Tensor, lengths: Tensor, clips: Tensor, speakers: Tensor, clean: Tensor
    ) -> Self:
        """Set the threshold on the `clean` rows, each against a fit that left its speaker out."""
        groups = speakers.unique(return_inverse=True)[1] % SPEAKER_GROUPS
        usual_length, distances = lengths.float().median(), []
        for out in (groups == group for group in groups.unique()):
            others = cls(*_fit_pca(statistics[~out], clips[~out]), usual_length, torch.tensor(1.0))
            distances.append(others(statistics[out & clean], lengths[out & clean]))
        threshold = torch.cat(distances).quantile(FAMILIAR_SHARE).clamp(min=1e-6)
        return cls(*_fit_pca(statistics, clips), usual_length, threshold)


def _fit_pca(statistics: Tensor, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    mean, scale = statistics.mean(0), statistics.std(0, correction=0) + 1e-4
    count = min(COMPONENTS, len(clips.unique()) // CLIPS_PER_COMPONENT, len(mean) // 2)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        *_, components = torch.svd_lowrank((statistics - mean) / scale, q=count + 1)
    return mean, scale, components[:, :count].contiguous()


def pooled_statistics(features: Mapping[str, Sequences]) -> tuple[Tensor, Tensor]:
    """The extractors' own statistics, or else their frames' mean and deviation; and the lengths."""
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
    return statistics[:, :: 1 + int(statistics.shape[-1]) // (MOST_STATISTICS + 1)], level.lengths
