"""Building a Hugging Face network from a checkpoint, or offline from a saved configuration."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from transformers import AutoConfig, logging

from ser_plugins.errors import ModelError


def plain_config(config: Any) -> dict[str, Any]:
    """The architecture's own settings, without paths, label maps or library options."""
    values = config.to_dict()
    return {"model_type": config.model_type} | {
        name: values[name] for name in _architecture_settings(type(config)) if name in values
    }


def restore_config(saved: Mapping[str, Any], model_types: tuple[str, ...]) -> Any:
    """The inverse of `plain_config`.

    Other keys are dropped: some, such as an attention kernel's name, make transformers fetch code.
    """
    model_type = saved.get("model_type")
    if model_type not in model_types:
        raise ModelError(f"the encoder is a {model_type}, not one of {', '.join(model_types)}")
    names = _architecture_settings(type(AutoConfig.for_model(model_type)))
    return AutoConfig.for_model(model_type, **{key: saved[key] for key in names if key in saved})


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Name the checkpoint in any failure, and mute the report on the layers that are cut off."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise ModelError(f"cannot load the encoder {source!r}: {reason}") from error
    finally:
        logging.set_verbosity(verbosity)


def _architecture_settings(config_class: type) -> list[str]:
    shared = inspect.signature(config_class.__mro__[1]).parameters
    return [name for name in inspect.signature(config_class).parameters if name not in shared]
