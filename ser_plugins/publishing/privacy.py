"""Removing the names of local files and folders from a model's description."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ser_plugins.errors import ModelError
from ser_plugins.publishing.public_corpora import public_corpora
from ser_plugins.training.hparams import built_in_hparams

PRIVATE_DATA, CUSTOM = "private data", "custom"
# An entry of `about` is published only if it is listed here, so a new one is private by default.
PUBLIC_FACTS = {
    *("ua", "wa", "macro_f1", "ece", "log_loss", "gender_ua", "intervals", "protocol", "degrade"),
    *("licence", "clips", "labels", "synthetic", "speaker_independent", "encoders"),
    "mean_corpus_ua",
    "enough_seconds",  # the model's probabilities depend on it
}
_FACTS_BY_CORPUS = ("licences", "by_corpus")  # published for the public corpora alone
_HUB_NAME = re.compile(r"\w[\w.-]*/(?!.*\.[a-z]{2,}$)\w[\w.-]*")  # but not folder/file.ext
# Where a note names a corpus, or labels that the model lacks, which may be any folder's name.
_NAMES_IN_NOTE = re.compile(
    r"(?<=labelled clips) of .*(?=, and the whole corpus)|(?<=lacks their label): .*(?=\.)",
    re.DOTALL,
)


def public_facts(facts: Mapping[str, Any], data_name: str | None = None) -> dict[str, Any]:
    """A model's `about`, or an evaluation's metrics, with only built-in names left in."""
    known = {corpus.name for corpus in public_corpora(facts)}
    known |= {"demo"} if facts.get("synthetic") else set()
    parts = facts.get("data", "").split("+")
    names = [part if part in known else data_name or PRIVATE_DATA for part in parts]
    notes = facts.get("notes", [])
    public = {name: value for name, value in facts.items() if name in PUBLIC_FACTS}
    for entry in filter(facts.__contains__, _FACTS_BY_CORPUS):
        public[entry] = {name: value for name, value in facts[entry].items() if name in known}
    if parent := facts.get("parent"):
        parents = (part if part in known else PRIVATE_DATA for part in parent["data"].split("+"))
        public["parent"] = {"data": "+".join(dict.fromkeys(parents))}
    return public | {
        "hparams": _public_hparams(facts.get("hparams", "")),
        "data": "+".join(dict.fromkeys(names)),
        "notes": notes if set(parts) <= known else [_NAMES_IN_NOTE.sub("", n) for n in notes],
    }


def public_model(model: Any) -> Any:
    """A model's plugins, with an ensemble's members no longer named after hparams files."""
    if model["plugin"] != "ser_plugins.Ensemble":
        return model
    members = {}
    for number, (name, member) in enumerate(model["settings"]["members"].items(), start=1):
        is_built_in = _public_hparams(re.sub(r"#\d+$", "", name)) != CUSTOM
        members[name if is_built_in else f"{CUSTOM}#{number}"] = public_model(member)
    return model | {"settings": model["settings"] | {"members": members}}


def refuse_paths(description: Mapping[str, Any]) -> None:
    """A path among a plugin's settings would be published, and be of no use to anyone else."""
    labels = description["about"].get("labels", [])
    for setting, text in walk(description):
        if not isinstance(text, str) or text in labels or setting in ("notes", "licence", "data"):
            continue
        if re.search(r"[/\\]", text) and (not _HUB_NAME.fullmatch(text) or Path(text).exists()):
            raise ModelError(
                f"the model's setting `{setting}` looks like a local path, {text}, which must not "
                "be published: have the plugin's `settings` leave it out"
            )


def walk(data: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every single value in nested plain data, with the nearest key above it."""
    if isinstance(data, Mapping):
        for name, item in data.items():
            yield from walk(item, name)
    elif isinstance(data, list):
        for item in data:
            yield from walk(item, key)
    else:
        yield key, data


def _public_hparams(name: str) -> str:
    return name if name in built_in_hparams() else CUSTOM
