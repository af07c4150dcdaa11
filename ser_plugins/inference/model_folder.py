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
from ser_plugins.inference import provenance
from ser_plugins.inference.location import DESCRIPTION, WEIGHTS, check_about, check_names
from ser_plugins.levels.precision import compute_in_fp32
from ser_plugins.levels.pretrained import HubCheckpoint, PretrainedEncoder, empty_encoders
from ser_plugins.levels.weights import checksum, save_tensors
from ser_plugins.model import Recognizer
from ser_plugins.plugins import build, describe
from ser_plugins.storage import atomic, read_json, write_json

FORMAT = 3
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


def save_model(
    folder: Path, recognizer: Recognizer, about: dict[str, Any], refer_to_encoders: bool = False
) -> None:
    """Other files in the folder stay. The encoders' names and any caveats are added to `about`.

    Args:
        refer_to_encoders: Leave the frozen encoders' weights out, to be fetched from the hub.
    """
    about = about | {"encoders": provenance.encoder_names(recognizer)}
    if caveats := [part.caveat for part in recognizer.all_extractors() if part.caveat]:
        about = about | {"notes": list(dict.fromkeys([*about.get("notes", []), *caveats]))}
    if refer_to_encoders:
        provenance.check_referable(recognizer)
    provenance.share_frozen_weights(recognizer)
    state, checkpoints, digests = recognizer.state_dict(keep_vars=True), {}, {}
    for path, (encoder, checkpoint) in provenance.hub_encoders(recognizer).items():
        checkpoints[path] = checkpoint._asdict()
        if refer_to_encoders:
            digests[path] = provenance.parameters_digest(encoder)
            # Fetching them now proves that the model can be loaded without them.
            for name in provenance.fetch_weights(encoder, checkpoint, digests[path], {}):
                del state[f"{path}.{name}"]
    weights, aliases = _without_repeats(state)
    if damaged := _not_finite(weights, weights):
        raise ModelError(f"the model is not saved: {damaged} holds NaN")
    description = {
        "format": FORMAT,
        "about": about,
        "model": describe(recognizer),
        "checksum": checksum(weights),
        "hub_checkpoints": checkpoints,
        "referred_digests": digests,
        "aliases": aliases,
    }
    with atomic(folder) as draft:
        write_json(draft / DESCRIPTION, description)
        save_tensors(draft / WEIGHTS, weights)
        shutil.copymode(draft / DESCRIPTION, draft / WEIGHTS)  # safetensors makes it owner-only
        (draft / STUB).write_text(STUB_TEXT, encoding="utf-8")


def load_model(folder: Path, **hub_options: Any) -> SavedModel:
    return load_files(folder / DESCRIPTION, folder / WEIGHTS, **hub_options)


def load_files(description_file: Path, weights_file: Path, **hub_options: Any) -> SavedModel:
    """Build registered plugins only, and insist on every tensor, as it was saved.

    Args:
        hub_options: For `hf_hub_download`, if the model refers to its encoders.
    """
    try:
        description = _read_description(description_file)
        check_about(description["about"])
        with empty_encoders():
            recognizer = build(description["model"])
        if not isinstance(recognizer, Recognizer):
            raise ValueError("its description is not that of a model")
        _check_labels(recognizer)
        stored = load_file(weights_file, backend="pread")  # so that the file does not stay mapped
        if damaged := _not_finite(stored, recognizer.state_dict()):
            raise ValueError(f"{WEIGHTS} is damaged: {damaged} is not finite")
        load_weights(recognizer, stored | _left_out(recognizer, stored, description, hub_options))
        if not any(tensor.any() for tensor in stored.values()):
            raise ValueError(f"{WEIGHTS} is damaged: it holds only zeros")
        if description["checksum"] not in (None, checksum(stored)):
            raise ValueError(f"{WEIGHTS} is damaged, or another model's: its checksum differs")
        recognizer.saved_encoder_names = description["about"].get("encoders", [])
        return SavedModel(recognizer.eval(), description["about"])
    except UNREADABLE as error:
        reason = " ".join(str(error).split())
        raise ModelError(f"cannot load the model in {description_file.parent}: {reason}") from error


def _read_description(path: Path) -> dict[str, Any]:
    """model.json, of any format, with all of today's entries. This is the only migration.

    A plugin's setting that an earlier model lacks takes its default, which must keep that
    model's behaviour.
    """
    saved = read_json(path)
    if saved["format"] > FORMAT:
        raise ModelError(f"{path} was saved by a newer ser-plugins: upgrade it")
    return {"checksum": None, "hub_checkpoints": {}, "referred_digests": {}, "aliases": {}} | saved


def _without_repeats(state: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Each tensor under its first name, and each further name with that first one."""
    first = {id(tensor): name for name, tensor in reversed(state.items())}
    aliases = {name: first[id(t)] for name, t in state.items() if first[id(t)] != name}
    return {n: t.detach().cpu().contiguous() for n, t in state.items() if n not in aliases}, aliases


def _left_out(
    recognizer: Recognizer,
    stored: dict[str, Tensor],
    description: dict[str, Any],
    hub_options: dict[str, Any],
) -> dict[str, Tensor]:
    """The tensors that the file holds under another name, and those of the encoders on the hub."""
    weights = {alias: stored[name] for alias, name in description["aliases"].items()}
    for path, entry in description["hub_checkpoints"].items():
        encoder: Any = recognizer.get_submodule(path)
        encoder.hub_checkpoint = HubCheckpoint(**entry)
        if digest := description["referred_digests"].get(path):
            fetched = provenance.fetch_weights(encoder, encoder.hub_checkpoint, digest, hub_options)
            weights |= {f"{path}.{name}": weight for name, weight in fetched.items()}
    return weights


def load_weights(recognizer: Recognizer, weights: dict[str, Tensor]) -> None:
    """The encoders, which were built empty, take their tensors as they are, without a copy."""
    empty = {name for name, tensor in recognizer.state_dict().items() if tensor.is_meta}
    taken = {name: weights[name].detach() for name in empty & weights.keys()}
    recognizer.load_state_dict(taken, strict=False, assign=True)
    recognizer.load_state_dict(weights)
    for part in recognizer.modules():
        if isinstance(part, PretrainedEncoder):
            compute_in_fp32(part)
    provenance.share_frozen_weights(recognizer)


def _check_labels(recognizer: Recognizer) -> None:
    for part in recognizer.modules():
        if isinstance(part, Recognizer):  # an ensemble's members too
            check_names(part.settings().get("labels", part.labels), "labels")
            if part.labels != recognizer.labels:
                raise ValueError("its members' labels differ")


def _not_finite(weights: dict[str, Tensor], start: dict[str, Tensor]) -> str | None:
    """The first tensor with a NaN, or with an infinity unless it has one from the `start`."""
    for name, tensor in weights.items():
        if tensor.sum().isfinite():  # far quicker than a test of each value
            continue
        may_be_infinite = name in start and not start[name].is_meta and start[name].isinf().any()
        if tensor.isnan().any() or (tensor.isinf().any() and not may_be_infinite):
            return name
    return None
