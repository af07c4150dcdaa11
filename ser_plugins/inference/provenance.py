"""A model's pretrained encoders: their sources, sharing them, and fetching them from the hub."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.hub_errors import hub_errors
from ser_plugins.levels import Encoder
from ser_plugins.levels.encoder import FrozenEncoder
from ser_plugins.levels.pretrained import (
    CHECKPOINT_FILE,
    HubCheckpoint,
    PretrainedEncoder,
    empty_encoders,
)
from ser_plugins.levels.weights import tensors_digest
from ser_plugins.model import Recognizer
from ser_plugins.plugins import Plugin


def encoder_names(module: nn.Module) -> list[str]:
    """The hub names of its encoders. One from a local folder has none, and no path is given.

    A loaded model's encoders have no source, so their names are in `saved_encoder_names`.
    """
    names: list[str] = []
    for part in module.modules():
        if isinstance(part, Recognizer):
            names += part.saved_encoder_names
        elif isinstance(part, Encoder):
            source = Plugin.settings(part).get("source")  # as given: its own settings drop it
            names += [source] if source and not Path(source).exists() else []
    return list(dict.fromkeys(names))


def frozen_encoders(model: nn.Module) -> dict[str, Encoder]:
    """Each frozen encoder, by its path among the model's modules."""
    return {
        f"{path}.reader.encoder": part.reader.encoder
        for path, part in model.named_modules(remove_duplicate=False)
        if isinstance(part, FrozenEncoder)
    }


def share_frozen_weights(*models: nn.Module) -> None:
    """Keep one copy of each weight that their frozen encoders have in common."""
    seen: dict[tuple[Any, ...], list[nn.Parameter]] = defaultdict(list)
    for encoder in (encoder for model in models for encoder in frozen_encoders(model).values()):
        for name, weight in list(encoder.named_parameters()):
            candidates = seen[name, weight.dtype, weight.device]
            same = next((w for w in candidates if w is weight or torch.equal(w, weight)), None)
            if same is None:
                candidates.append(weight)
            else:
                owner, _, attribute = name.rpartition(".")
                encoder.get_submodule(owner).register_parameter(attribute, same)


def hub_encoders(model: nn.Module) -> dict[str, tuple[PretrainedEncoder, HubCheckpoint]]:
    """The frozen encoders that a saved model can refer to, by their paths."""
    return {
        path: (encoder, encoder.hub_checkpoint)
        for path, encoder in frozen_encoders(model).items()
        if isinstance(encoder, PretrainedEncoder) and encoder.hub_checkpoint
    }


def check_referable(*models: nn.Module) -> None:
    """Refuse `--refer_to_encoders` unless it would leave every frozen encoder out of the model."""
    together = nn.ModuleList(models)
    if not 0 < len(hub_encoders(together)) == len(frozen_encoders(together)):
        raise SettingsError(
            "--refer_to_encoders needs frozen encoders that were loaded by their hub names, "
            f"from repositories with a {CHECKPOINT_FILE}"
        )


def fetch_weights(
    encoder: PretrainedEncoder,
    checkpoint: HubCheckpoint,
    digest: str,
    hub_options: Mapping[str, Any],
) -> dict[str, Tensor]:
    """The encoder's parameters as the checkpoint has them. A cached one needs no network."""
    name, revision = checkpoint
    with hub_errors(f"the encoder {name}@{revision}"):
        file = Path(hf_hub_download(name, CHECKPOINT_FILE, revision=revision, **hub_options))
    with empty_encoders():
        fetched = type(encoder)(**encoder.settings() | {"source": str(file.parent)})
    if parameters_digest(fetched) != digest:
        raise ModelError(
            f"{name}@{revision} is not the encoder that the model was trained on. "
            f"If its download is damaged, delete {file.resolve()}"
        )
    return dict(fetched.named_parameters())


def parameters_digest(encoder: nn.Module) -> str:
    """Without the buffers: a mel filter bank's last digits depend on the CPU that computes it."""
    return tensors_digest(weight for _, weight in sorted(encoder.named_parameters()))
