"""What the three experts share: their front end and their loss."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import SettingsError
from ser_plugins.experts.pieces import ExpertSpectrogram, Pieces
from ser_plugins.levels import Extractor
from ser_plugins.model import Batch, Network, Output
from ser_plugins.plugins import Plugin


class Objective(Plugin):
    """A class-weighted loss: `cross_entropy`, or `squared_error` on the probabilities."""

    def __init__(self, kind: str = "cross_entropy", label_smoothing: float = 0.0) -> None:
        if kind not in ("cross_entropy", "squared_error"):
            raise SettingsError(f"the loss is {kind!r}: choose cross_entropy or squared_error")
        self.kind, self.label_smoothing = kind, label_smoothing

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        classes, logits = logits.shape[-1], batch.mask_logits(logits)
        targets = one_hot(batch.emotions, classes) * (1 - self.label_smoothing)
        targets = targets + self.label_smoothing * normalize(batch.label_mask.float(), p=1)
        if self.kind == "cross_entropy":
            losses = cross_entropy(logits, targets, reduction="none")
        else:
            losses = (logits.softmax(-1) - targets).square().sum(-1)
        return (losses * batch.weights).mean()


class Expert(Network):
    """A network that reads a clip as pieces of its spectrogram."""

    def __init__(
        self,
        labels: Sequence[str],
        conditioner: Conditioner,
        spectrogram: ExpertSpectrogram,
        pieces: Pieces,
        objective: Objective,
        width: int,
        averaging: float,
    ) -> None:
        if not 0 <= averaging < 1:
            raise SettingsError(f"--averaging {averaging}: give a decay from 0 up to 1")
        super().__init__(labels, conditioner, width)
        self.spectrogram, self.pieces, self.objective = spectrogram, pieces, objective
        self.averaging = averaging

    def extractors(self) -> dict[str, Extractor]:
        return {"spectrogram": self.spectrogram}

    def loss(self, output: Output, batch: Batch) -> Tensor:
        return self.objective(output.logits, batch)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        """Earlier versions saved the latest weights beside their average, which is the model."""
        copies = (f"{prefix}layers.latest.", f"{prefix}layers.average.")
        for name in [name for name in state if name.startswith(copies)]:
            weight = state.pop(name)
            if "layers.average.module." in name:
                state[name.replace("layers.average.module.", "layers.")] = weight
        super()._load_from_state_dict(state, prefix, *rest)
