"""CREMA-D, the Crowd-sourced Emotional Multimodal Actors Dataset."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ser_plugins.corpora.corpus import NamedFiles, find_above
from ser_plugins.corpora.records import Clip, Entry, Fault, Gender
from ser_plugins.corpora.sheets import read_columns
from ser_plugins.corpora.targets import finite_number
from ser_plugins.corpora.vocabulary import gender_of, standard_label
from ser_plugins.errors import DataError

_VOTES = "processedResults/tabulatedVotes.csv"
_CLASSES = {"A": "angry", "D": "disgust", "F": "fearful", "H": "happy", "N": "neutral", "S": "sad"}


class CremaD(NamedFiles):
    name = "crema_d"
    licence = "ODbL 1.0"
    size = 7442
    pattern = r"(?P<actor>1\d{3})_([A-Z]{3})_(?P<emotion>ANG|DIS|FEA|HAP|NEU|SAD)_(LO|MD|HI|X)X?"

    def entry(self, path: Path, name: re.Match[str]) -> Clip:
        return Clip(path, standard_label(name["emotion"]), name["actor"])

    def read(self, folder: Path) -> Iterator[Entry]:
        genders, heard = None, None
        for entry in super().read(folder):
            if isinstance(entry, Clip):
                genders = _genders(entry.path) if genders is None else genders
                entry = replace(entry, gender=genders.get(entry.speaker or ""))
                if not self.reads_labels_only:
                    heard = _voice_ratings(entry.path) if heard is None else heard
                    entry = self._rated(entry, heard.get(_take(entry.path.stem)))
            yield entry

    def _rated(self, clip: Clip, row: dict[str, str] | None) -> Entry:
        if row is None:
            return Fault(clip.path, f"{_VOTES} does not list it")
        counts = {label: finite_number(row[letter]) for letter, label in _CLASSES.items()}
        intensity = finite_number(row["meanEmoResp"])
        return replace(
            clip,
            ratings={} if intensity is None else {"intensity": intensity},
            votes={label: n for label, n in counts.items() if n and self.raters_votes},
        )


def _take(name: str) -> str:
    return name.upper().rstrip("X")  # One file's name ends in X, where the table may have XX.


def _voice_ratings(clip: Path) -> dict[str, dict[str, str]]:
    """The rows of raters who only heard the voice. Their unnamed numbers start with 1."""
    if (table := find_above(clip, _VOTES)) is None:
        raise DataError(f"{clip.parent}: CREMA-D's ratings are missing: put {_VOTES} beside it")
    rows = read_columns(table, ["", "fileName", "meanEmoResp", *_CLASSES])
    return {_take(row["fileName"]): row for row in rows if row[""].startswith("1")}


def _genders(clip: Path) -> dict[str, Gender | None]:
    table = find_above(clip, "VideoDemographics.csv")
    rows = read_columns(table, ["ActorID", "Sex"]) if table else []
    return {row["ActorID"]: gender_of(row["Sex"]) for row in rows}
