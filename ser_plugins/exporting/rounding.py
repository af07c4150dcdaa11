"""Rounding a matrix to 8 bits so that its products with calibration frames change least."""

from typing import NamedTuple

import numpy as np
import torch

DAMPING = 0.02  # of the mean variance: how far real frames may differ from the calibration ones
BLOCK = 64  # rows whose errors are passed on together
# AVX2 adds each two neighbouring products in 16 bits, so two weights must not sum past 128.
# The usual remedy, 7-bit weights, doubles the error.
PAIR_LIMIT = 128


class Rounded(NamedTuple):
    """`frames @ matrix` is close to `(frames * gains) @ weights * weight_steps`."""

    gains: np.ndarray  # for each channel of a frame
    weights: np.ndarray
    weight_steps: np.ndarray  # for each column


def round_matrix(matrix: np.ndarray, frames: np.ndarray) -> Rounded:
    """[channels, columns], given calibration [frames, channels]."""
    # The layers that follow normalise each frame, so a quiet one counts as much as a loud one.
    frames = frames / _rms(frames, axis=1, floor=0)[:, None]
    # As in SmoothQuant, half of a channel's scale, in log terms, moves into its weights.
    gains = np.sqrt(_rms(matrix, axis=1, floor=0.01) / _rms(frames, axis=0, floor=0.1))
    matrix, frames = matrix / gains[:, None], frames * gains
    pairs = np.add.reduceat(matrix, np.arange(0, len(matrix), 2))
    steps = np.abs(np.vstack([matrix, pairs])).max(0).clip(min=1e-20) / 127
    return Rounded(gains, _round_row_by_row(matrix / steps, frames), steps)


def _rms(values: np.ndarray, axis: int, floor: float) -> np.ndarray:
    rms = np.sqrt(np.square(values).mean(axis))
    return rms + floor * rms.mean() + 1e-12


def _round_row_by_row(levels: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """As in GPTQ, the rows that are yet to be rounded make up for each row's error.

    Plain rounding errs the same way on every frame, which the probe's means cannot average out.
    """
    feedback, rounded = _error_feedback(frames), np.empty(levels.shape, np.float32)
    for start in range(0, len(levels), BLOCK):
        end = min(start + BLOCK, len(levels))
        errors = np.empty_like(levels[start:end])
        for row in range(start, end):
            wanted = levels[row] - feedback[start:row, row] @ errors[: row - start]
            partner = rounded[row - 1] if row % 2 else 0
            within_pair = wanted.round().clip(-PAIR_LIMIT - partner, PAIR_LIMIT - partner)
            rounded[row] = within_pair.clip(-127, 127)
            errors[row - start] = wanted - rounded[row]
        levels[end:] -= feedback[start:end, end:].T @ errors
    return rounded.astype(np.int8)


def _error_feedback(frames: np.ndarray) -> np.ndarray:
    """[row, later row]: how much of a row's rounding error the later row corrects."""
    moments = torch.tensor(frames.T @ frames)
    moments.diagonal().add_(DAMPING * moments.diagonal().mean() + 1e-20)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(moments))
    factor = torch.linalg.cholesky(inverse, upper=True)
    return (factor / factor.diagonal()[:, None]).numpy()
