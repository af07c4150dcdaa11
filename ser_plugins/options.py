"""Command-line options of the form `--name value`, checked against a pydantic model."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError

from ser_plugins.errors import SettingsError

Options = Mapping[str, str | list[str] | bool]


def parse_options(words: Sequence[str]) -> Options:
    """Values stay text, exactly as typed. A bare flag is True; several values make a list."""
    given: dict[str, list[str]] = {}
    values = None
    for word in words:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            values = given.setdefault(name.replace("-", "_"), [])
            values += [value] if equals else []
        elif values is None:
            raise SettingsError(f"expected an option such as --data_folder, not {word!r}")
        else:
            values.append(word)
    return {name: found if found[1:] else next(iter(found), True) for name, found in given.items()}


def format_options(options: Mapping[str, Any]) -> str:
    """The inverse of `parse_options`.

    >>> format_options({"folds": 5, "labels": ["sad", "calm"], "calibrate": True})
    '--folds 5 --labels sad calm --calibrate'
    """
    words = []
    for name, value in options.items():
        values = [] if value is True else value if isinstance(value, list) else [value]
        words += [f"--{name}", *map(str, values)]
    return " ".join(words)


def refuse_unknown(options: Mapping[str, Any], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"did you mean --{close[0]}?" if close else "see --help"
            raise SettingsError(f"there is no option --{name}: {hint}")


def validate[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build `model` from `values`, ignoring unknown names. All errors are reported on one line."""
    for name, field in model.model_fields.items():
        if values.get(name) is True and field.annotation is not bool:
            raise SettingsError(f"--{name} needs a value")
    try:
        return model(**{name: values[name] for name in model.model_fields if name in values})
    except ValidationError as error:
        raise SettingsError("; ".join(map(_explain, error.errors()))) from None


def _explain(fault: Mapping[str, Any]) -> str:
    reason = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return reason
    option = f"--{fault['loc'][0]}"
    if fault["type"] == "missing":
        return f"{option} is needed"
    return f"{option} {fault['input']}: {reason}"
