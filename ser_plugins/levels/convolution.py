"""The encoders' convolutions, over a padded [batch, time, channels].

They are computed as matrix products, which an int8 export can quantise, and which on a CPU are a
little faster than PyTorch's Conv1d: six layers of wav2vec2 base take 5% less time than the lobe.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, linear, pad

from ser_plugins.levels.precision import full_precision
from ser_plugins.levels.sequences import Sequences


class FeatureEncoder(nn.Module):
    """wav2vec2's convolutional front end, with the checkpoint's own layers.

    The base models normalise its first layer over time. Here that leaves the padding out.
    """

    def __init__(self, layers: nn.ModuleList) -> None:
        super().__init__()
        self.conv_layers = layers

    def forward(self, waveforms: Sequences | Tensor) -> Tensor:
        """[batch, samples] to [batch, channels, time]. The lobe's own methods pass a tensor."""
        features = Sequences.unpadded(waveforms) if isinstance(waveforms, Tensor) else waveforms
        first, *others = self.conv_layers
        with full_precision(features.frames):  # half precision would lose quiet frequencies
            features = _conv_layer(first, features.with_frames(features.frames[..., None]))
        for layer in others:
            features = _conv_layer(layer, features)
        return features.frames.transpose(1, 2)


class PaddedBatchNorm(nn.Module):
    """A checkpoint's BatchNorm that leaves padding at zero, as the convolution after it needs.

    Fine-tuning keeps its statistics, since those of a batch would count the padding.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, norm: nn.BatchNorm1d) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps
        for name, buffer in norm.named_buffers():
            self.register_buffer(name, buffer)

    def forward(self, frames: Tensor) -> Tensor:
        """[batch, channels, time], in which the encoder has set padded frames to zero."""
        statistics = (self.running_mean, self.running_var)
        normalized = batch_norm(frames, *statistics, self.weight, self.bias, eps=self.eps)
        return normalized * (frames.abs().amax(1, keepdim=True) > 0)


def conv1d(convolution: nn.Conv1d, sequences: Sequences) -> Sequences:
    """`convolution(x)`, for each sequence as if it were alone."""
    windows = _windows(convolution, sequences)
    return windows.with_frames(linear(windows.frames, _matrix(convolution), convolution.bias))


def conv1d_group_norm(
    convolution: nn.Conv1d, norm: nn.GroupNorm, sequences: Sequences
) -> Sequences:
    """`norm(convolution(x))` for a norm with a group for each channel, over real frames only.

    Each output channel's variance follows from the covariance of the kernel's few inputs. So the
    norm is folded into the weights, and needs no pass over the large output.
    """
    windows = _windows(convolution, sequences)
    weights = _matrix(convolution).T
    # In double precision: a filter's variance can be a tiny difference of large covariances.
    counts = windows.lengths[:, None, None]
    centred = windows.with_frames(
        windows.frames - windows.zero_padded().sum(1, keepdim=True) / counts
    )
    real, exact = centred.zero_padded().double(), weights.double()
    variance = (exact * (real.transpose(1, 2) @ real / counts @ exact)).sum(1, keepdim=True).float()
    scaled = weights * norm.weight * (variance + norm.eps).rsqrt()
    # The bias is the weight of one more input that is always 1, which saves another pass.
    biased = torch.cat([scaled, norm.bias.expand_as(variance)], dim=1)
    return windows.with_frames(pad(centred.frames, (0, 1), value=1.0) @ biased)


def _conv_layer(layer: Any, features: Sequences) -> Sequences:
    norm = getattr(layer, "layer_norm", None)
    if isinstance(norm, nn.GroupNorm):
        features = conv1d_group_norm(layer.conv, norm, features)
    else:
        features = conv1d(layer.conv, features)
        features = features.with_frames(norm(features.frames)) if norm else features
    return features.with_frames(layer.activation(features.frames))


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
