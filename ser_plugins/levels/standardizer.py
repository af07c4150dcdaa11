"""Feature scaling that is learned from the training speakers and saved with the model."""

import torch
from torch import Tensor, nn

from ser_plugins.levels.sequences import Sequences


class Standardizer(nn.Module):
    """Gives the last axis zero mean and unit variance over all the frames it has observed."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def observe(self, sequences: Sequences) -> None:
        frames = sequences.frames[sequences.mask].flatten(end_dim=-2)
        self.count += len(frames)
        share = len(frames) / self.count
        mean = frames.mean(0)
        variance = (frames - mean).square().mean(0)
        shift = mean - self.mean
        self.variance.lerp_(variance + (1 - share) * shift.square(), share)
        self.mean += share * shift

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) * (self.variance + 1e-8).rsqrt()
