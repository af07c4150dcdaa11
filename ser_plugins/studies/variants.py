"""From a variant's overrides to its hparams."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ser_plugins.errors import SettingsError
from ser_plugins.options import Options
from ser_plugins.studies.design import Model
from ser_plugins.training.hparams import SETTINGS, Hparams, built_in_hparams, with_one_epoch_count


class Template:
    """A model of a study, with those of the user's options that its hparams file knows."""

    def __init__(self, model: Model, beside: Path, options: Options) -> None:
        self.path = built_in_hparams().get(model.hparams) or beside / model.hparams
        self.folds = model.folds
        self.known = {*Hparams(self.path).values, *SETTINGS}
        own = {name: value for name, value in options.items() if name in self.known}
        self.options = with_one_epoch_count(model.overrides) | with_one_epoch_count(own)

    def vary(self, overrides: Mapping[str, Any]) -> Hparams:
        """A dotted name reaches inside an entry, and null there removes that part."""
        overrides = with_one_epoch_count(overrides)
        options = self.options | {k: value for k, value in overrides.items() if "." not in k}
        if inner := {name: value for name, value in overrides.items() if "." in name}:
            document = YAML().load(self._load(options).text)
            for name, value in inner.items():
                entry, _, key = name.partition(".")
                options[entry] = _change(document.get(entry), key, value, name)
        return self._load(options)

    def _load(self, options: Mapping[str, Any]) -> Hparams:
        typed = {name: "null" if value is None else value for name, value in options.items()}
        return Hparams(self.path, typed, shared_options=True)


def _change(entry: Any, key: str, value: Any, name: str) -> Any:
    try:
        place = int(key) if isinstance(entry, list) else key
        if value is None:
            del entry[place]
        else:
            entry[place] = value
    except (LookupError, TypeError, ValueError):
        raise SettingsError(f"a variant changes {name}, which its hparams do not have") from None
    return entry
