"""Expert 3: CRNN features and openSMILE functionals of each piece, into a BLSTM and attention."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import SettingsError
from ser_plugins.experts.augmentation import Augmentation
from ser_plugins.experts.base import Expert, Objective
from ser_plugins.experts.functionals import Functionals
from ser_plugins.experts.layers import Convolutions, RnnEncoder, Scaler
from ser_plugins.experts.pieces import ExpertSpectrogram, Pieces, by_clip, mean_by_clip
from ser_plugins.levels import Extractor, Sequences
from ser_plugins.levels.standardizer import Standardizer
from ser_plugins.model import Batch, Output
from ser_plugins.plugins import Plugin


class Crnn(Plugin, nn.Module):
    """Turns each piece into `width` values: convolutions, a BLSTM, attention and two layers.

    Args:
        recurrent: Without the BLSTM and its attention, it is the paper's plain CNN.
        layers: Of the BLSTM.
        slopes: Two of an image's planes are the spectrogram's slopes. Otherwise it is grey.
        group_norm: Normalise after each pooling.
    """

    def __init__(
        self,
        filters: Sequence[int],
        hidden: int,
        dense: int,
        width: int,
        dropout: float,
        recurrent: bool = True,
        layers: int = 1,
        slopes: bool = True,
        group_norm: bool = True,
    ) -> None:
        super().__init__()
        self.recurrent, self.layers = recurrent, layers
        self.filters, self.hidden, self.width, self.dropout = filters, hidden, width, dropout
        self.convolutions = Convolutions(filters, slopes, group_norm)
        self.dense = nn.Sequential(nn.Linear(2 * hidden, dense), nn.ReLU(), nn.Linear(dense, width))

    def connect(self, bins: int, classes: int) -> None:
        """Build the layers whose sizes come from the expert: the BLSTM and the CRNN's own head."""
        step_width = self.filters[-1] * math.ceil(bins / 2 ** len(self.filters))
        self.reader = (
            RnnEncoder(nn.LSTM, step_width, self.hidden, self.layers, self.dropout)
            if self.recurrent
            else _MeanOverTime(step_width, 2 * self.hidden)
        )
        self.head = nn.Linear(self.width, classes)

    def forward(self, pieces: Tensor) -> Tensor:
        steps = self.convolutions(pieces).permute(0, 2, 3, 1).flatten(2)
        return self.dense(self.reader(Sequences.unpadded(steps)))


class _MeanOverTime(nn.Sequential):
    def __init__(self, step_width: int, width: int) -> None:
        super().__init__(nn.Linear(step_width, width), nn.ReLU())

    def forward(self, steps: Sequences) -> Tensor:
        return super().forward(steps.frames.mean(1))


@dataclass(frozen=True)
class _Output(Output):
    crnn_logits: Tensor | None = None


class MultiLevelCrnn(Expert):
    """Concatenates `crnn` and `functionals` for each piece, either of which may be None.

    Args:
        functionals: For each of openSMILE's feature sets, the names to take, or None for all.
        noise: The deviation of the noise that training adds to the standardised functionals.
        crnn_loss: The weight of a second loss, on the CRNN's own prediction.
        warm_start_epochs: For this many epochs only the CRNN trains, and it makes the predictions.
        averaging: The decay of the moving average of the weights.
        clip_outliers: Limit the standardised functionals to five deviations.
    """

    warm_start_left: Tensor  # in epochs; it is over once this is negative

    def __init__(
        self,
        labels: Sequence[str],
        conditioner: Conditioner,
        spectrogram: ExpertSpectrogram,
        pieces: Pieces,
        objective: Objective,
        augmentation: Augmentation,
        crnn: Crnn | None,
        functionals: Mapping[str, Sequence[str] | None] | None,
        noise: float,
        hidden: int,
        layers: int,
        dropout: float,
        pooling: str,
        dense: int,
        crnn_loss: float,
        warm_start_epochs: int,
        averaging: float,
        clip_outliers: bool = True,
    ) -> None:
        super().__init__(labels, conditioner, spectrogram, pieces, objective, dense, averaging)
        if not (crnn or functionals):
            raise SettingsError("expert 3 needs its crnn, its functionals or both")
        self.augmentation = augmentation
        self.standardizer = Standardizer(spectrogram.width)
        self.functionals = Functionals(pieces, functionals) if functionals else None
        width = self.functionals.width if self.functionals else 0
        self.scaler = Scaler(width, noise, clip_outliers)
        if crnn:
            crnn.connect(spectrogram.width, len(labels))
            width += crnn.width
        reader = RnnEncoder(nn.LSTM, width, hidden, layers, dropout, pooling)
        self.layers = _Layers(crnn, reader, dense, len(labels))
        self.crnn_loss, self.warm_start_epochs = crnn_loss, warm_start_epochs
        self.register_buffer("warm_start_left", torch.tensor(-1))

    def extractors(self) -> dict[str, Extractor]:
        functionals = {"functionals": self.functionals} if self.functionals else {}
        return {**super().extractors(), **functionals}

    def prepare(self, batches: Iterable[Batch], size: int) -> None:
        if self.warm_start_epochs:
            self.begin_epoch(0)
        for batch in batches:
            self.standardizer.observe(batch.features["spectrogram"])
            if self.functionals:
                self.scaler.observe(batch.features["functionals"])

    def begin_epoch(self, epoch: int) -> None:
        self.warm_start_left.fill_(self.warm_start_epochs - epoch)

    def forward(self, features: Mapping[str, Sequences], speakers: Tensor | None = None) -> Output:
        pieces, counts = self.pieces.cut(features["spectrogram"], jitter=self.training)
        images = self.standardizer(self.augmentation(pieces, counts))
        functionals = None
        if self.functionals:
            functionals = self.scaler(features["functionals"].frames[features["functionals"].mask])
        output = self.layers(images, functionals, counts)
        if output.crnn_logits is None:
            return output
        return replace(
            output, logits=output.logits.where(self.warm_start_left < 0, output.crnn_logits)
        )

    def loss(self, output: Output, batch: Batch) -> Tensor:
        loss = super().loss(output, batch)
        if isinstance(output, _Output) and output.crnn_logits is not None:
            loss = loss + self.crnn_loss * self.objective(output.crnn_logits, batch)
        return loss


class _Layers(nn.Module):
    def __init__(self, crnn: Crnn | None, reader: RnnEncoder, dense: int, classes: int) -> None:
        super().__init__()
        self.crnn, self.reader = crnn, reader
        self.dense = nn.Sequential(nn.Linear(reader.width, dense), nn.ReLU())
        self.head = nn.Linear(dense, classes)

    def forward(self, images: Tensor, functionals: Tensor | None, counts: list[int]) -> _Output:
        parts, crnn_logits = [] if functionals is None else [functionals], None
        if self.crnn:
            local = self.crnn(images)
            crnn_logits = self.crnn.head(mean_by_clip(local, counts))
            parts.insert(0, local)
        embedding = self.dense(self.reader(by_clip(torch.cat(parts, dim=-1), counts)))
        return _Output(self.head(embedding), embedding, crnn_logits=crnn_logits)
