"""The two plugin interfaces between a waveform and a sequence of frames."""

from abc import ABC, abstractmethod
from typing import Any, Self

from torch import Tensor, nn

from ser_plugins.levels.sequences import Features, Sequences
from ser_plugins.plugins import Plugin, describe


class Extractor(Plugin, nn.Module, ABC):
    """The fixed part of a level. It sees one unpadded segment, and its output is cached."""

    caveat: str | None = None  # such as a licence; it goes into a saved model's notes
    export_obstacle: str | None = None  # why ONNX cannot hold this extractor
    mixed_precision = False  # whether `Network.extract_batch` may leave autocast on for it

    @abstractmethod
    def forward(self, waveform: Tensor) -> Features:
        """[samples] at 16 kHz to features."""

    def extract_batch(self, waveforms: Sequences) -> Sequences:
        """`forward` for each of a zero-padded batch."""
        return Sequences.stack([self(waveform.frames) for waveform in waveforms.unstack()])

    def cache_key(self) -> Any:
        """Plain data that changes whenever the output could."""
        return describe(self)

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, whatever the model around it does."""
        return super().train(False)


class BatchExtractor(Extractor):
    """An extractor that works on a whole batch at once, as a GPU needs."""

    @abstractmethod
    def forward_batch(self, waveforms: Sequences) -> Sequences:
        """Zero-padded [batch, samples] to features. Padding must not affect real frames."""

    def forward(self, waveform: Tensor) -> Features:
        return self.forward_batch(Sequences.of([waveform])).unstack()[0]

    def extract_batch(self, waveforms: Sequences) -> Sequences:
        # A subclass may override `forward`, with steps that `forward_batch` would leave out.
        if type(self).forward is not BatchExtractor.forward:
            return super().extract_batch(waveforms)
        return self.forward_batch(waveforms)


class Level(Plugin, nn.Module):
    """One view of the speech: a fixed extractor, then whatever layers a subclass trains.

    Args:
        extractor: The part whose output is cached.
        width: The size of an output frame.
        statistics_width: The size of the summary that this level offers to the probe.
    """

    def __init__(self, extractor: Extractor, width: int, statistics_width: int = 0) -> None:
        super().__init__()
        self.extractor = extractor
        self.width = width
        self.statistics_width = statistics_width

    def forward(self, features: Sequences) -> Sequences:
        """Extracted features to [batch, time, width]. Padding must not affect real frames."""
        return features

    def observe(self, features: Sequences) -> None:
        """See each training batch once before the first epoch, to fit a scaler for instance."""

    def statistics(self, features: Sequences) -> Tensor:
        """The statistics that `forward` would return, without its other work."""
        return features.statistics


class Waveform(BatchExtractor):
    """The samples themselves, for a level that trains all of its layers."""

    def forward_batch(self, waveforms: Sequences) -> Sequences:
        return waveforms
