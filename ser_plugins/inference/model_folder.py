"""The saved model: a plain-data description, safetensors weights, and a stub for SpeechBrain."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

import ser_plugins.ensemble
import ser_plugins.experts
import ser_plugins.fusion  # noqa: F401  (importing a plugin registers it)
from ser_plugins.errors import ModelError
from ser_plugins.inference.facts import check_about, check_names
from ser_plugins.inference.location import DESCRIPTION, WEIGHTS
from ser_plugins.inference.provenance import encoder_names
from ser_plugins.inference.tensor_files import checksum, save_tensors
from ser_plugins.model import Recognizer
from ser_plugins.plugins import build, describe
from ser_plugins.storage import atomic, read_json, write_json

FORMAT = 2  # 2 added settings and tensors, all optional, so 1 is read as it is
STUB = "hyperparams.yaml"
UNREADABLE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    SafetensorError,
)

STUB_TEXT = """\
# For SpeechBrain's own EncoderClassifier. ser_plugins.EmotionClassifier reads model.json instead.
pretrainer: !apply:ser_plugins.inference.stock.make_pretrainer []
modules: !ref <pretrainer.modules>
label_encoder: !ref <pretrainer.label_encoder>
audio_normalizer: !ref <pretrainer.audio_normalizer>
"""


@dataclass(frozen=True)
class SavedModel:
    recognizer: Recognizer
    about: dict[str, Any]  # the data, the scores and the caveats


def save_model(folder: Path, recognizer: Recognizer, about: dict[str, Any]) -> None:
    """The encoders' names and the extractors' caveats are added to `about`.

    Other files in the folder stay.
    """
    about = about | {"encoders": encoder_names(recognizer)}
    if caveats := [part.caveat for part in recognizer.all_extractors() if part.caveat]:
        about = about | {"notes": list(dict.fromkeys([*about.get("notes", []), *caveats]))}
    weights = {name: tensor.cpu().contiguous() for name, tensor in recognizer.state_dict().items()}
    if damaged := _not_finite(weights, weights):
        raise ModelError(f"the model is not saved: {damaged} holds NaN")
    description = {"format": FORMAT, "about": about, "model": describe(recognizer)}
    with atomic(folder) as draft:
        write_json(draft / DESCRIPTION, description | {"checksum": checksum(weights)})
        save_tensors(draft / WEIGHTS, weights)
        shutil.copymode(draft / DESCRIPTION, draft / WEIGHTS)  # safetensors makes it owner-only
        (draft / STUB).write_text(STUB_TEXT, encoding="utf-8")


def load_model(folder: Path) -> SavedModel:
    return load_files(folder / DESCRIPTION, folder / WEIGHTS)


def load_files(description_file: Path, weights_file: Path) -> SavedModel:
    """Build registered plugins only, and insist on every tensor, as it was saved."""
    try:
        description = read_json(description_file)
        if description["format"] > FORMAT:
            raise ModelError(f"{description_file} was saved by a newer ser-plugins: upgrade it")
        check_about(description["about"])
        recognizer = build(description["model"])
        if not isinstance(recognizer, Recognizer):
            raise ValueError("its description is not that of a model")
        _check_labels(recognizer)
        _load_weights(recognizer, load_file(weights_file), description.get("checksum"))
        recognizer.saved_encoder_names = description["about"].get("encoders", [])
        return SavedModel(recognizer.eval(), description["about"])
    except UNREADABLE as error:
        reason = " ".join(str(error).split())
        raise ModelError(f"cannot load the model in {description_file.parent}: {reason}") from error


def _check_labels(recognizer: Recognizer) -> None:
    for part in recognizer.modules():
        if isinstance(part, Recognizer):  # an ensemble's members too
            check_names(part.settings().get("labels", part.labels), "labels")
            if part.labels != recognizer.labels:
                raise ValueError("its members' labels differ")


def _load_weights(recognizer: Recognizer, weights: dict[str, Tensor], saved: str | None) -> None:
    """`saved` is their checksum, which earlier models lack."""
    if damaged := _not_finite(weights, recognizer.state_dict()):
        raise ValueError(f"{WEIGHTS} is damaged: {damaged} is not finite")
    recognizer.load_state_dict(weights)
    if not any(tensor.any() for tensor in weights.values()):
        raise ValueError(f"{WEIGHTS} is damaged: it holds only zeros")
    if saved not in (None, checksum(weights)):
        raise ValueError(f"{WEIGHTS} is damaged, or another model's: its checksum differs")


def _not_finite(weights: dict[str, Tensor], start: dict[str, Tensor]) -> str | None:
    """The first tensor with a NaN, or with an infinity unless it has one from the `start`."""
    for name, tensor in weights.items():
        if tensor.sum().isfinite():  # far quicker than a test of each value
            continue
        may_be_infinite = name in start and start[name].isinf().any()
        if tensor.isnan().any() or (tensor.isinf().any() and not may_be_infinite):
            return name
    return None
