"""The tensors that pass between the cache, the levels and the fusers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Features:
    """What an extractor makes of one segment."""

    frames: Tensor  # [time, ...]
    statistics: Tensor = field(default_factory=lambda: torch.empty(0))  # [width], for the probe


@dataclass(frozen=True)
class Sequences:
    """A batch of `Features`, padded to one length."""

    frames: Tensor  # [batch, time, ...]
    lengths: Tensor  # [batch], in frames
    statistics: Tensor  # [batch, width]

    @classmethod
    def stack(cls, items: Sequence[Features]) -> Self:
        statistics = torch.stack([item.statistics for item in items]).to(items[0].frames.device)
        if len(items) == 1:  # saves a copy, and keeps the length dynamic in an export
            return replace(cls.unpadded(items[0].frames[None]), statistics=statistics)
        frames = pad_sequence([item.frames for item in items], batch_first=True)
        lengths = torch.tensor([len(item.frames) for item in items], device=frames.device)
        return cls(frames, lengths, statistics)

    @classmethod
    def of(cls, waveforms: Sequence[Tensor]) -> Self:
        """Waveforms, zero-padded to [batch, samples]."""
        return cls.stack([Features(waveform) for waveform in waveforms])

    @classmethod
    def unpadded(cls, frames: Tensor) -> Self:
        """[batch, time, ...] in which every frame is real."""
        lengths = torch.full(
            frames.shape[:1], frames.shape[1], dtype=torch.long, device=frames.device
        )
        return cls(frames, lengths, frames.new_empty(frames.shape[0], 0))

    def unstack(self) -> list[Features]:
        """The inverse of `stack`."""
        if torch.jit.is_tracing():  # an export has one segment, of dynamic length
            return [Features(self.frames[0], self.statistics[0])]
        rows = zip(self.frames, self.lengths.tolist(), self.statistics, strict=True)
        return [Features(frames[:length], statistics) for frames, length, statistics in rows]

    @property
    def has_padding(self) -> bool:
        return not torch.jit.is_tracing() and bool(self.lengths.min() < self.frames.shape[1])

    @property
    def mask(self) -> Tensor:
        """[batch, time], true at real frames."""
        return (
            torch.arange(self.frames.shape[1], device=self.lengths.device) < self.lengths[:, None]
        )

    def zero_padded(self) -> Tensor:
        """The frames with their padding zeroed, as a convolution needs them."""
        mask = self.mask
        return self.frames * mask.view(*mask.shape, *[1] * (self.frames.ndim - 2))

    def averaging(self) -> Tensor:
        """[batch, 1, time]: multiplied by it, frames give their mean over real time."""
        return (self.mask / self.lengths[:, None])[:, None]

    def with_frames(self, frames: Tensor, stride: int = 1) -> Self:
        """The same batch after a layer that keeps one frame in `stride`."""
        return replace(self, frames=frames, lengths=(self.lengths + stride - 1) // stride)

    def shortened(self, frames: int = 1) -> Self:
        """Without the last `frames` of each sequence."""
        return replace(self, frames=self.frames[:, :-frames], lengths=self.lengths - frames)

    def to(self, device: torch.device | str) -> Self:
        """Move to `device`, where frames that were cached at half precision are widened."""
        return type(self)(
            self.frames.to(device).float(), self.lengths.to(device), self.statistics.to(device)
        )


def stack_levels(segments: Sequence[Mapping[str, Features]]) -> dict[str, Sequences]:
    """Batch several segments' features, level by level."""
    return {name: Sequences.stack([segment[name] for segment in segments]) for name in segments[0]}
