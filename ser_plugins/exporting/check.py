"""Whether an exported file answers as the model does, at lengths other than the traced one."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.audio.syllables import syllables
from ser_plugins.errors import ModelError
from ser_plugins.exporting.graph import whole_clip
from ser_plugins.inference.exported import ExportedModel, reason_for
from ser_plugins.model import NamedTensors, Network, Recognizer

SECONDS = (0.05, 0.83, 4.1)  # and one clip of several segments


class Reference(NamedTuple):
    """A waveform, and its outputs in PyTorch."""

    waveform: np.ndarray
    outputs: NamedTensors


@torch.no_grad()
def pytorch_references(recognizer: Recognizer) -> list[Reference]:
    networks = [part for part in recognizer.modules() if isinstance(part, Network)]
    longest = max((network.conditioner.segment_length for network in networks), default=0)
    results = []
    for seconds in [*SECONDS, 1.2 + longest / SAMPLE_RATE]:
        waveform = syllables(seconds, seed=0)
        results.append(Reference(waveform, recognizer.run(torch.tensor(waveform))))
    return results


def check(path: Path, recognizer: Recognizer, expected: list[Reference], tolerance: float) -> None:
    """All outputs are compared, since probabilities near 0 and 1 would hide a fault."""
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
    widths = recognizer.output_widths()
    for reference in expected:
        found = exported.run(reference.waveform)
        segments = {name: torch.tensor(found[name]) for name in widths}
        yield _side_by_side(segments), _side_by_side(reference.outputs)
        for name in widths.keys() & {"distance", "ratings"}:  # which the other values would hide
            yield found[name], reference.outputs[name].numpy()
        if not recognizer.labels:
            continue
        # Both decide from the export's outputs, since rounding may change a close vote.
        yield found["probabilities"], whole_clip(recognizer, segments)["probabilities"].numpy()
    if recognizer.can_enrol:
        # Random clips of varied emotions, since enrolment ignores clips that all have one.
        random, classes = np.random.default_rng(0), len(recognizer.labels)
        voice = {name: random.random((6, width), np.float32) for name, width in widths.items()}
        voice["posteriors"][:] = np.eye(classes)[np.arange(6) % classes] * 0.9 + 0.1 / classes
        tensors = {name: torch.tensor(rows) for name, rows in voice.items()}
        enrolled = recognizer.decide_enrolled(tensors, tensors)
        yield exported._probabilities(voice, voice), enrolled.numpy()


def _side_by_side(outputs: NamedTensors) -> np.ndarray:
    return torch.cat([*outputs.values()], dim=1).numpy()


def _relative_error(found: np.ndarray, wanted: np.ndarray) -> float:
    if found.shape != wanted.shape:
        return 1.0
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def _failure(what: str) -> ModelError:
    return ModelError(
        f"the export failed its check, so no file was written: {what}. "
        "A plugin that takes len() of a tensor, or branches on a length, cannot be exported"
    )
