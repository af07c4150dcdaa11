"""Checks of the labels and the `about` that a saved or exported model holds."""

from typing import Any


def check_names(names: Any, kind: str) -> None:
    """Raise a ValueError unless these labels or members are a list of distinct texts."""
    if not _is_texts(names) or not all(name.strip() for name in names):
        raise ValueError(f"its {kind} are not a list of texts")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"its {kind} name {repeated[0]!r} twice")


def check_about(about: Any) -> None:
    """Raise a ValueError unless this can be a model's `about`, in which no entry is required."""
    if not isinstance(about, dict):
        raise ValueError("its `about` is not a JSON object")
    check_names(about.get("labels", []), "labels")
    if not isinstance(enough := about.get("enough_seconds", 1), int | float) or enough <= 0:
        raise ValueError("its `enough_seconds` is not a positive number")
    for name in ("notes", "encoders"):
        if not _is_texts(about.get(name, [])):
            raise ValueError(f"its {name} are not a list of texts")


def _is_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
