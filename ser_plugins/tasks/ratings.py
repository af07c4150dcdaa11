"""Ratings on a numeric scale, such as arousal and valence."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError
from ser_plugins.evaluation.ratings import figures_of, moments
from ser_plugins.tasks.base import Task

Scales = Mapping[str, Sequence[float]]  # each rating's lowest and highest value


class Ratings(Task):
    """Trained on 1 - CCC. Targets and outputs run from -1 to 1 over each rating's scale.

    A target has NaN for each rating that its clip lacks.
    """

    def __init__(self, scales: Scales) -> None:
        super().__init__("ratings", len(scales))
        self.scales = {name: [float(low), float(high)] for name, (low, high) in scales.items()}

    def target(self, clip: Clip) -> list[float] | None:
        if not clip.ratings.keys() & self.scales.keys():
            return None
        return [
            2 * (clip.ratings.get(name, math.nan) - low) / (high - low) - 1
            for name, (low, high) in self.scales.items()
        ]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        known = ~targets.isnan()
        shares, targets = known / known.sum(0).clamp(min=1), targets.nan_to_num()
        centred = [values - (shares * values).sum(0) for values in (outputs, targets)]
        covariance = (shares * centred[0] * centred[1]).sum(0)
        squared_error = (shares * (outputs - targets).square()).sum(0)
        return 1 - (2 * covariance / (squared_error + 2 * covariance + 1e-6)).mean()

    def predict(self, outputs: Tensor) -> Tensor:
        """The ratings on the data's own scale, and within it."""
        low, high = torch.tensor([*self.scales.values()], device=outputs.device).unbind(1)
        return low + (high - low) * (outputs.clamp(-1, 1) + 1) / 2

    def score(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """Each rating's CCC. `predictions` are on the data's scale, as `predict` gives them."""
        columns = zip(self.scales.items(), predictions.T, targets.T, strict=True)
        return {
            name: figures_of(moments(predicted, np.interp(rated, (-1, 1), scale)).sum(0))[0]
            for (name, scale), predicted, rated in columns
        }


def rating_scales(clips: Sequence[Clip], names: Sequence[str]) -> Scales:
    """The range of each rating among these clips."""
    scales = {}
    for name in names:
        values = {clip.ratings[name] for clip in clips if name in clip.ratings}
        if len(values) < 2:
            raise DataError(
                f"a fold's training clips have under two values of {name}: "
                "more speakers need that rating"
            )
        scales[name] = [min(values), max(values)]
    return scales
