"""Whether an exported file answers as the model does, at lengths other than the traced one."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.errors import ModelError
from ser_plugins.audio.syllables import syllables
from ser_plugins.inference.exported import ExportedModel, reason_for
from ser_plugins.model import Network, Recognizer

SECONDS = (0.05, 0.83, 4.1)  # and one clip of several segments


class Reference(NamedTuple):
    """A waveform, and its embeddings in PyTorch."""

    waveform: np.ndarray
    embeddings: np.ndarray


@torch.no_grad()
def pytorch_references(recognizer: Recognizer) -> list[Reference]:
    networks = [part for part in recognizer.modules() if isinstance(part, Network)]
    longest = max((network.conditioner.segment_length for network in networks), default=0)
    results = []
    for seconds in [*SECONDS, 1.2 + longest / SAMPLE_RATE]:
        waveform = syllables(seconds, seed=0)
        rows = recognizer.embed(torch.tensor(waveform))
        results.append(Reference(waveform, rows.numpy()))
    return results


def check(path: Path, recognizer: Recognizer, expected: list[Reference], tolerance: float) -> None:
    """Embeddings are compared too, since probabilities near 0 and 1 would hide a fault."""
    try:
        errors = [
            _relative_error(*pair) for pair in _pairs(ExportedModel(path), recognizer, expected)
        ]
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise _failure(f"it does not run: {reason_for(error.__cause__ or error)}") from error
    if not np.max(errors) <= tolerance:
        raise _failure(f"it differs from PyTorch by {np.max(errors):.2%}")


@torch.no_grad()
def _pairs(
    exported: ExportedModel, recognizer: Recognizer, expected: list[Reference]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for reference in expected:
        probabilities, embeddings = exported.run(reference.waveform)
        yield embeddings, reference.embeddings
        # Both decide from the export's embeddings, since rounding may change a close vote.
        yield probabilities, recognizer.decide(torch.tensor(embeddings).mean(0)).numpy()
    if recognizer.can_enrol:
        # Random clips of varied emotions, since enrolment ignores clips that all have one.
        voice = np.random.default_rng(0).random((6, recognizer.embedding_width), np.float32)
        classes = len(recognizer.labels)
        voice[:, -classes:] = np.eye(classes)[np.arange(6) % classes] * 0.9 + 0.1 / classes
        enrolled = recognizer.decide_enrolled(torch.tensor(voice[0]), torch.tensor(voice))
        yield exported._probabilities({"embeddings": voice[:1]}, voice)[0], enrolled.numpy()


def _relative_error(found: np.ndarray, wanted: np.ndarray) -> float:
    if found.shape != wanted.shape:
        return 1.0
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def _failure(what: str) -> ModelError:
    return ModelError(
        f"the export failed its check, so no file was written: {what}. "
        "A plugin that takes len() of a tensor, or branches on a length, cannot be exported"
    )
