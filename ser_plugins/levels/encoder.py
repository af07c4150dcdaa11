"""The level that a pretrained speech encoder provides, frozen or fine-tuned."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, layer_norm

from ser_plugins.errors import SettingsError
from ser_plugins.levels.base import BatchExtractor, Level, Waveform
from ser_plugins.levels.precision import full_precision
from ser_plugins.levels.sequences import Sequences
from ser_plugins.levels.standardizer import Standardizer
from ser_plugins.levels.units import hook_units, on_units
from ser_plugins.levels.weights import weights_digest
from ser_plugins.plugins import Plugin


class Encoder(Plugin, nn.Module, ABC):
    """A pretrained transformer, cut to its first `depth` layers, each `width` wide."""

    width: int
    depth: int

    @abstractmethod
    def hidden_states(self, waveforms: Tensor) -> Tensor:
        """Unpadded [batch, samples] to [batch, 1 + depth, time, width]; 0 is the layers' input."""

    def unit_readers(self) -> list[nn.Linear]:
        """The linear layer that reads the hidden units of each feed-forward block."""
        raise SettingsError(f"{type(self).__name__} does not offer its units: set units to false")


class MaskedEncoder(Encoder):
    """An encoder that can keep padding from real frames, so that unequal clips share a pass."""

    @abstractmethod
    def padded_states(self, waveforms: Sequences) -> tuple[Tensor | Iterator[Tensor], Tensor]:
        """`hidden_states` for a zero-padded batch, and each clip's number of real frames.

        To save memory, the states may be an iterator over the layers, each [batch, time, width].
        """

    def hidden_states(self, waveforms: Tensor) -> Tensor:
        states, _ = self.padded_states(Sequences.unpadded(waveforms))
        return states if isinstance(states, Tensor) else torch.stack(list(states), dim=1)


class EncoderLevel(Level):
    """Some layers' frames for the fuser, and every layer's mean and deviation for the probe.

    Args:
        frame_layers: The layers whose frames are joined side by side. -1 is the last one kept.
        freeze: A frozen encoder runs once per clip, and its output is cached.
        normalize: Layer-normalise each hidden state, which puts all layers on one scale.
        units: Give the probe the mean activation of every feed-forward unit too.
        stride: The fuser gets one frame in this many.
        standardize: Scale each channel of those frames by its spread among the training speakers.
        dropout: The share of their channels that a training clip loses, for its whole length.
    """

    def __init__(
        self,
        encoder: Encoder,
        frame_layers: Sequence[int] = (-1,),
        freeze: bool = True,
        normalize: bool = True,
        units: bool = False,
        stride: int = 1,
        standardize: bool = False,
        dropout: float = 0.0,
    ) -> None:
        if stride < 1 or not 0 <= dropout < 1:
            raise SettingsError("an encoder level needs a stride from 1, and a dropout below 1")
        if not all(-encoder.depth <= layer <= encoder.depth for layer in frame_layers):
            raise SettingsError(
                f"frame_layers is {list(frame_layers)}, but {encoder.depth} layers are kept"
            )
        if not freeze:
            encoder.float()  # small gradient steps would be rounded away at half precision
        reader = (UnitReader if units else LayerReader)(encoder, frame_layers, normalize)
        super().__init__(
            FrozenEncoder(reader) if freeze else Waveform(),
            width=len(frame_layers) * encoder.width,
            statistics_width=reader.statistics_width,
        )
        self.tuned = None if freeze else reader
        self.stride, self.dropout = stride, dropout
        self.standardizer = Standardizer(self.width) if standardize else None

    def observe(self, features: Sequences) -> None:
        if self.standardizer is not None:
            self.standardizer.observe(self._encode(features))

    def statistics(self, features: Sequences) -> Tensor:
        return self._encode(features).statistics

    def forward(self, features: Sequences) -> Sequences:
        encoded = self._encode(features)
        frames = encoded.frames if self.standardizer is None else self.standardizer(encoded.frames)
        if self.training and self.dropout:
            frames = frames * dropout(torch.ones_like(frames[:, :1]), self.dropout)
        return encoded.with_frames(frames)

    def _encode(self, features: Sequences) -> Sequences:
        if self.tuned is not None:
            # On a CPU, work on padding costs more than sharing a pass saves.
            features = self.tuned(features, share_pass=features.frames.is_cuda)
        return features.with_frames(features.frames[:, :: self.stride], self.stride)


class LayerReader(Plugin, nn.Module):
    """Runs an encoder, and pools each layer as it comes: its mean and deviation over time."""

    def __init__(self, encoder: Encoder, frame_layers: Sequence[int], normalize: bool) -> None:
        super().__init__()
        self.encoder = encoder
        self.frame_layers = list(frame_layers)
        self.normalize = normalize
        self.statistics_width = 2 * (1 + encoder.depth) * encoder.width

    def forward(self, waveforms: Sequences, share_pass: bool = True) -> Sequences:
        if waveforms.has_padding and not (share_pass and isinstance(self.encoder, MaskedEncoder)):
            alone = (self.read(Sequences.stack([clip])) for clip in waveforms.unstack())
            return Sequences.stack([clip.unstack()[0] for clip in alone])
        return self.read(waveforms)

    def read(self, waveforms: Sequences) -> Sequences:
        return self._pool(*self._states(waveforms))

    def _states(self, waveforms: Sequences) -> tuple[Iterable[Tensor], Tensor]:
        if isinstance(self.encoder, MaskedEncoder):
            states, lengths = self.encoder.padded_states(waveforms)
        else:
            states = self.encoder.hidden_states(waveforms.frames)
            lengths = Sequences.unpadded(states[:, 0]).lengths
        return states.unbind(1) if isinstance(states, Tensor) else states, lengths

    def _pool(self, states: Iterable[Tensor], lengths: Tensor) -> Sequences:
        kept = [layer % (1 + self.encoder.depth) for layer in self.frame_layers]
        frames, statistics = {}, []
        for layer, state in enumerate(states):
            with full_precision(state):
                state = state.float()
                state = layer_norm(state, state.shape[-1:]) if self.normalize else state
                mean = _mean_over_time(state, lengths)
                variance = _mean_over_time((state - mean[:, None]).square(), lengths)
            statistics += [mean, (variance + 1e-8).sqrt()]
            if layer in kept:
                frames[layer] = state
        joined = torch.cat([frames[layer] for layer in kept], dim=-1)
        return Sequences(joined, lengths, torch.cat(statistics, dim=-1))


class UnitReader(LayerReader):
    """Adds the mean activation of each feed-forward unit to the statistics."""

    def __init__(self, encoder: Encoder, frame_layers: Sequence[int], normalize: bool) -> None:
        super().__init__(encoder, frame_layers, normalize)
        for layer in encoder.unit_readers():
            hook_units(layer)
            self.statistics_width += layer.in_features

    def read(self, waveforms: Sequences) -> Sequences:
        units: list[Tensor] = []
        with on_units(units.append):  # an encoder that returns all its layers at once runs here
            states, lengths = self._states(waveforms)
        means = [_mean_over_time(layer, lengths) for layer in units]
        with on_units(lambda layer: means.append(_mean_over_time(layer, lengths))):
            pooled = self._pool(states, lengths)
        return replace(pooled, statistics=torch.cat([pooled.statistics, *means], dim=-1))


class FrozenEncoder(BatchExtractor):
    """An encoder that is not trained, as an extractor whose output is cached."""

    mixed_precision = True

    def __init__(self, reader: LayerReader) -> None:
        super().__init__()
        self.reader = reader.requires_grad_(False).eval()

    def forward_batch(self, waveforms: Sequences) -> Sequences:
        return self.reader(waveforms)

    def cache_key(self) -> Any:
        return [super().cache_key(), weights_digest(self)]


def _mean_over_time(frames: Tensor, lengths: Tensor) -> Tensor:
    """[batch, time, width] to [batch, width], over the real frames and in fp32."""
    with full_precision(frames):
        averaging = Sequences(frames, lengths, frames.new_empty(0)).averaging()
        return (averaging @ frames.float())[:, 0]
