"""The encoders' convolutions as matrix products over [batch, time, channels].

That is faster on a CPU than PyTorch's Conv1d, which also compiles anew for each length.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from ser_plugins.levels.sequences import Sequences


def convolve(convolution: nn.Conv1d, sequences: Sequences) -> Sequences:
    """What `convolution` makes of each sequence alone."""
    taps = _windows(convolution, sequences)
    return taps.with_frames(linear(taps.frames, _matrix(convolution), convolution.bias))


def convolve_and_normalize(
    convolution: nn.Conv1d, norm: nn.GroupNorm, sequences: Sequences
) -> Sequences:
    """`norm(convolution(x))` for a norm with a group for each channel, over real frames only.

    Each channel's variance follows from the covariance of the few taps, so the norm becomes a
    scaling of the weights. The wide output is then written once, and never read for it.
    """
    taps = _windows(convolution, sequences)
    weights = _matrix(convolution).T
    # In double precision: a filter's variance can be a tiny difference of large covariances.
    counts = taps.lengths[:, None, None]
    centred = taps.with_frames(taps.frames - taps.zero_padded().sum(1, keepdim=True) / counts)
    real, exact = centred.zero_padded().double(), weights.double()
    variance = (exact * (real.transpose(1, 2) @ real / counts @ exact)).sum(1, keepdim=True).float()
    scaled = weights * norm.weight * (variance + norm.eps).rsqrt()
    # The bias rides on one more tap, of ones, which spares a pass over the output.
    biased = torch.cat([scaled, norm.bias.expand_as(variance)], dim=1)
    return taps.with_frames(pad(centred.frames, (0, 1), value=1.0) @ biased)


def _matrix(convolution: nn.Conv1d) -> Tensor:
    return convolution.weight.transpose(1, 2).reshape(convolution.out_channels, -1)


def _windows(convolution: nn.Conv1d, sequences: Sequences) -> Sequences:
    """The frames under each position of the kernel, side by side."""
    (size,), (stride,) = convolution.kernel_size, convolution.stride
    frames, margin = sequences.frames, int(convolution.padding[0])
    if margin:
        frames = pad(sequences.zero_padded(), (0, 0, margin, margin))
    count = (frames.shape[1] - size) // stride + 1
    steps = torch.arange(count, device=frames.device)[:, None] * stride
    rows = (steps + torch.arange(size, device=frames.device)).flatten()
    windows = frames.index_select(1, rows).view(frames.shape[0], count, -1)
    lengths = (sequences.lengths + 2 * margin - size) // stride + 1
    return Sequences(windows, lengths, sequences.statistics)
