"""CREMA-D, the Crowd-sourced Emotional Multimodal Actors Dataset."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ser_plugins.corpora.corpus import NamedFiles, find_above
from ser_plugins.corpora.records import Clip, Entry, Gender
from ser_plugins.corpora.sheets import read_columns
from ser_plugins.corpora.vocabulary import gender_of, standard_label


class CremaD(NamedFiles):
    name = "crema_d"
    licence = "ODbL 1.0"
    size = 7442
    pattern = r"(?P<actor>1\d{3})_([A-Z]{3})_(?P<emotion>ANG|DIS|FEA|HAP|NEU|SAD)_(LO|MD|HI|X)X?"

    def entry(self, path: Path, name: re.Match[str]) -> Clip:
        return Clip(path, standard_label(name["emotion"]), name["actor"])

    def read(self, folder: Path) -> Iterator[Entry]:
        genders = None
        for entry in super().read(folder):
            if isinstance(entry, Clip):
                genders = _genders(entry.path) if genders is None else genders
                entry = replace(entry, gender=genders.get(entry.speaker or ""))
            yield entry


def _genders(clip: Path) -> dict[str, Gender | None]:
    table = find_above(clip, "VideoDemographics.csv")
    rows = read_columns(table, ["ActorID", "Sex"]) if table else []
    return {row["ActorID"]: gender_of(row["Sex"]) for row in rows}
