"""Encoders from Hugging Face: built from a checkpoint, or offline from a saved configuration."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModel, logging

from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.hub_errors import hub_errors
from ser_plugins.levels.encoder import MaskedEncoder

CHECKPOINT_FILE = "model.safetensors"

saved_state_follows: ContextVar[bool] = ContextVar("saved state follows", default=False)


class HubCheckpoint(NamedTuple):
    """A repository on the hub that has a `CHECKPOINT_FILE`, and the commit that was read."""

    name: str
    revision: str


class PretrainedEncoder(MaskedEncoder):
    """An encoder from transformers. Its settings hold its architecture in place of its source."""

    config: Any
    hub_checkpoint: HubCheckpoint | None = None

    def settings(self) -> dict[str, Any]:
        values = self.config.to_dict()
        names = [name for name in _architecture_settings(type(self.config)) if name in values]
        config = {"model_type": self.config.model_type} | {name: values[name] for name in names}
        return super().settings() | {"source": None, "config": config}

    def make_network(self, source: str | None) -> Any:
        """The network of `self.config`, with the weights of `source` in their own precision."""
        if source is None:
            with torch.device("meta") if saved_state_follows.get() else nullcontext():
                return AutoModel.from_config(self.config, dtype=torch.float32)
        with loading(source):
            # With its kernels on, transformers fetches and runs code from the hub once on a GPU.
            network, report = AutoModel.from_pretrained(
                source,
                config=self.config,
                dtype="auto",
                output_loading_info=True,
                use_kernels=False,
            )
        if missing := sorted(report["missing_keys"]):
            raise ModelError(f"the encoder {source!r} has no tensor {missing[0]}")
        cached = None if Path(source).exists() else try_to_load_from_cache(source, CHECKPOINT_FILE)
        if isinstance(cached, str):  # .../snapshots/<commit>/model.safetensors
            self.hub_checkpoint = HubCheckpoint(source, Path(cached).parent.name)
        return network


@contextmanager
def empty_encoders() -> Iterator[None]:
    """An encoder gets no random weights and computes nothing, since saved tensors follow."""
    token = saved_state_follows.set(True)
    try:
        yield
    finally:
        saved_state_follows.reset(token)


def cut_config(
    source: str | None,
    saved: Mapping[str, Any] | None,
    model_types: tuple[str, ...],
    layers: int | None,
) -> Any:
    """The `saved` configuration, or else that of `source`, with only its first `layers`.

    Nothing but the architecture is taken over: other keys, such as the name of an attention
    kernel, can make transformers fetch and run code.
    """
    if saved is None:
        if source is None:
            raise SettingsError("an encoder needs a source: a hub name or a folder")
        with loading(source):
            saved = AutoConfig.from_pretrained(source, trust_remote_code=False).to_dict()
    model_type = saved.get("model_type")
    if model_type not in model_types:
        raise ModelError(f"the encoder is a {model_type}, not a {' or '.join(model_types)}")
    names = _architecture_settings(type(AutoConfig.for_model(model_type)))
    config = AutoConfig.for_model(model_type, **{key: saved[key] for key in names if key in saved})
    if layers is not None:
        if not 1 <= layers <= config.num_hidden_layers:
            raise SettingsError(f"cannot keep {layers} of {config.num_hidden_layers} layers")
        config.num_hidden_layers = layers
    return config


@contextmanager
def loading(source: str | None) -> Iterator[None]:
    """Name the checkpoint in any failure, and mute the report on the layers that are cut off."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    try:
        with hub_errors(f"the encoder {source!r}"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _architecture_settings(config_class: type) -> list[str]:
    shared = inspect.signature(config_class.__mro__[1]).parameters
    return [name for name in inspect.signature(config_class).parameters if name not in shared]
