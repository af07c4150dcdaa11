"""Expert 2: each piece's principal components, summarised, through a BiGRU and attention."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import SettingsError
from ser_plugins.experts.augmentation import Augmentation
from ser_plugins.experts.base import Expert, Objective
from ser_plugins.experts.layers import RnnEncoder, Scaler
from ser_plugins.experts.pieces import ExpertSpectrogram, Pieces, by_clip
from ser_plugins.levels import Sequences
from ser_plugins.model import Batch, Output

FITTED_FRAMES = 200_000  # about 100 minutes of the shuffled training set are enough for the PCA

# Each reduces [pieces, time, components] to [pieces, components].
SUMMARIES: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda frames: frames.mean(1),
    "deviation": lambda frames: frames.std(1),
    "change": lambda frames: (frames[:, 1:] - frames[:, :-1]).std(1),
}


class AttentionGru(Expert):
    """Reads one vector for each piece: a summary of its frames' principal components.

    Args:
        components: How many principal components to keep.
        summaries: Any of `mean`, `deviation` and `change` (the deviation of the steps from
            frame to frame). The paper has the mean alone.
        noise: The deviation of the noise that training adds to the standardised summaries.
        averaging: The decay of the moving average of the weights.
        clip_outliers: Limit the standardised summaries to five deviations.
    """

    def __init__(
        self,
        labels: Sequence[str],
        conditioner: Conditioner,
        spectrogram: ExpertSpectrogram,
        pieces: Pieces,
        objective: Objective,
        augmentation: Augmentation,
        components: int,
        summaries: Sequence[str],
        noise: float,
        hidden: int,
        layers: int,
        bidirectional: bool,
        dropout: float,
        pooling: str,
        averaging: float,
        clip_outliers: bool = True,
    ) -> None:
        if not summaries or not set(summaries) <= SUMMARIES.keys():
            raise SettingsError(f"--summaries takes one or more of {', '.join(SUMMARIES)}")
        pca, width = Pca(spectrogram.width, components), components * len(summaries)
        rnn = RnnEncoder(nn.GRU, width, hidden, layers, dropout, pooling, bidirectional)
        super().__init__(labels, conditioner, spectrogram, pieces, objective, rnn.width, averaging)
        self.augmentation, self.pca, self.summaries = augmentation, pca, summaries
        self.scaler = Scaler(width, noise, clip_outliers)
        self.layers = nn.ModuleDict({"reader": rnn, "head": nn.Linear(rnn.width, len(labels))})

    def prepare(self, batches: Iterable[Batch], size: int) -> None:
        sample: list[Sequences] = []
        for batch in batches:
            sample.append(batch.features["spectrogram"])
            if sum(int(part.lengths.sum()) for part in sample) >= FITTED_FRAMES:
                break
        self.pca.fit(torch.cat([part.frames[part.mask] for part in sample]))
        for part in sample:
            self.scaler.observe(self._summarize(part))

    def forward(self, features: Mapping[str, Sequences], speakers: Tensor | None = None) -> Output:
        summaries = self._summarize(features["spectrogram"])
        embedding = self.layers["reader"](summaries.with_frames(self.scaler(summaries.frames)))
        return Output(self.layers["head"](embedding), embedding)

    def _summarize(self, spectrograms: Sequences) -> Sequences:
        pieces, counts = self.pieces.cut(spectrograms, jitter=self.training)
        components = self.pca(self.augmentation(pieces, counts))
        rows = torch.cat([SUMMARIES[name](components) for name in self.summaries], dim=-1)
        return by_clip(rows, counts)


class Pca(nn.Module):
    """Projects frames on their leading principal axes."""

    mean: Tensor
    axes: Tensor

    def __init__(self, width: int, components: int) -> None:
        super().__init__()
        if not 0 < components <= width:
            raise SettingsError(f"--components {components}: the spectrogram has 1 to {width}")
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("axes", torch.zeros(width, components))

    def fit(self, frames: Tensor) -> None:
        # scikit-learn's PCA finds the same axes, but flips 9 of 20 on a fifth of EmoDB. That would
        # change what a seed trains, and save no code: the axes must be buffers either way.
        ascending = torch.linalg.eigh(frames.T.cov().double()).eigenvectors
        self.mean.copy_(frames.mean(0))
        self.axes.copy_(ascending.flip(1)[:, : self.axes.shape[1]])

    def forward(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) @ self.axes
