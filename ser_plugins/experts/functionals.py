"""openSMILE's functionals of each piece of a clip. openSMILE is the `experts` extra."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.errors import SettingsError
from ser_plugins.experts.pieces import Pieces
from ser_plugins.levels import Extractor, Features

LARGEST = torch.finfo(torch.float16).max  # the feature cache stores fp16
LOUDEST = 1 - 2**-15  # openSMILE takes 16-bit samples, and lets louder ones wrap around


class Functionals(Extractor):
    """[pieces, width]: the chosen functionals, side by side.

    Args:
        features: For each of openSMILE's feature sets, the names to take, or None for all.
    """

    caveat = (
        "This model uses openSMILE, whose licence allows research only "
        "and covers models built on its features."
    )
    export_obstacle = "it uses openSMILE, a separate program that an ONNX graph cannot call"

    def __init__(self, pieces: Pieces, features: Mapping[str, Sequence[str] | None]) -> None:
        super().__init__()
        self.pieces = pieces
        self.sets = [_open_set(name, wanted) for name, wanted in features.items()]
        self.width = sum(len(columns) for _, columns in self.sets)

    def forward(self, waveform: Tensor) -> Features:
        pieces = self.pieces.cut_waveform(waveform).clamp(-1, LOUDEST).cpu().numpy()
        values = [
            np.stack([smile(piece, SAMPLE_RATE)[0, columns, 0] for piece in pieces])
            for smile, columns in self.sets
        ]
        frames = torch.tensor(np.hstack(values), device=waveform.device)
        return Features(frames.nan_to_num().clamp(-LARGEST, LARGEST))


def _open_set(name: str, wanted: Sequence[str] | None) -> tuple[Any, list[int]]:
    """An extractor for one feature set, and the columns of the wanted features."""
    try:
        import opensmile
    except ImportError as error:
        raise SettingsError(
            "expert 3 needs openSMILE, which is the experts extra: "
            'pip install ".[experts]" in the checkout'
        ) from error

    # By name only: any other text would be read as the path of a configuration to run.
    sets = opensmile.FeatureSet.__members__
    if name not in sets:
        raise SettingsError(f"openSMILE has no feature set {name!r}: choose from {', '.join(sets)}")
    smile = opensmile.Smile(sets[name], opensmile.FeatureLevel.Functionals)
    columns = {feature: column for column, feature in enumerate(smile.feature_names)}
    if unknown := [feature for feature in wanted or [] if feature not in columns]:
        raise SettingsError(f"openSMILE's {name} has no feature {unknown[0]!r}")
    return smile, [columns[feature] for feature in wanted or columns]
