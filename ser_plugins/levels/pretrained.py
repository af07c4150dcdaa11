"""Building a Hugging Face network from a checkpoint, or offline from a saved configuration."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, logging

from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.hub_errors import hub_errors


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


def plain_config(config: Any) -> dict[str, Any]:
    """The architecture's own settings, without paths, label maps or library options."""
    values = config.to_dict()
    return {"model_type": config.model_type} | {
        name: values[name] for name in _architecture_settings(type(config)) if name in values
    }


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


def load_pretrained(source: str | None, config: Any) -> Any:
    """The network with its weights. One that the checkpoint lacks is an error, not a warning."""
    with loading(source):
        # With its kernels on, transformers fetches and runs code from the hub once on a GPU.
        model, report = AutoModel.from_pretrained(
            source, config=config, dtype=torch.float32, output_loading_info=True, use_kernels=False
        )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"the encoder {source!r} has no tensor {missing[0]}")
    return model


def _architecture_settings(config_class: type) -> list[str]:
    shared = inspect.signature(config_class.__mro__[1]).parameters
    return [name for name in inspect.signature(config_class).parameters if name not in shared]
