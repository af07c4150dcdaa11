"""Notes on a score that follow from how the model was trained."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ser_plugins.corpora import Dataset

SAME_DATA = (
    "The model was trained on data of the same name. If it heard these speakers, "
    "the score is not speaker-independent."
)
_RESTRICTIONS = {
    "non-commercial": r"\bby[- ]nc\b|non[- ]?commercial",
    "share-alike": r"\bby[- ](nc[- ])?sa\b|share[- ]?alike",
}


def restrictions(licence: str) -> list[str]:
    """Those that a licence's name shows. One that shows none may still have some."""
    return [name for name, sign in _RESTRICTIONS.items() if re.search(sign, licence, re.I)]


def licence_notes(about: Mapping[str, Any]) -> list[str]:
    """The terms that come with the model's training data, or with a part such as openSMILE."""
    of_data = [
        f"The model was trained on data under {licence}, a {', '.join(terms)} licence: "
        f"treat the model, and any that is adapted from it, as {' and '.join(terms)} too."
        for licence in dict.fromkeys((about.get("licence") or "").split("; "))
        if (terms := restrictions(licence))
    ]
    return of_data + [note for note in about.get("notes", []) if " licence " in note]


def model_notes(
    about: Mapping[str, Any], dataset: Dataset, trained_on: int | None
) -> Iterator[str]:
    """For a model that is scored on other data than its run's. No note names the data."""
    yield _trained_on_note(trained_on, len(dataset.clips))
    if about.get("synthetic"):
        yield "The model was trained on synthetic audio."
    if set(about.get("data", "").split("+")) & set(dataset.name.split("+")):
        yield SAME_DATA


def _trained_on_note(count: int | None, total: int) -> str:
    if count is None:
        return (
            "It is unknown whether the model was trained on any of these clips: "
            "no record of its training audio was found."
        )
    if not count:
        return "None of these clips was found in the model's training audio."
    return (
        f"The model was trained on {count:,} of these {total:,} clips, or on copies of them, "
        "so the score overstates its accuracy on new audio."
    )
