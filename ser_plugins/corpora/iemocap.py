"""IEMOCAP, from the University of Southern California, which licenses it by agreement."""

import re
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType

from ser_plugins.corpora.corpus import NamedFiles, find_above
from ser_plugins.corpora.records import Clip, Entry, Fault, LeftOut
from ser_plugins.corpora.vocabulary import gender_of, standard_label
from ser_plugins.errors import DataError

_LABEL_LINE = re.compile(r"^\[[^\]]*\]\t(\S+)\t(\w+)\t", re.MULTILINE)


class IEMOCAP(NamedFiles):
    """By default the four-class benchmark, in which `excited` counts as `happy`."""

    name = "iemocap"
    licence = "the IEMOCAP release agreement"
    standard_folds = tuple((f"Ses0{session}F", f"Ses0{session}M") for session in range(1, 6))
    standard_labels = ("angry", "happy", "neutral", "sad")
    standard_merges = MappingProxyType({"excited": "happy"})
    # The speaker's letter is the last one: the dialog's letter says who wore the markers.
    pattern = (
        r"(?P<dialog>(?P<session>Ses0[1-5])[FM]_(?P<kind>impro|script)\w+)_(?P<sex>[FM])(\d{3})"
    )

    def __init__(self, improvised_only: bool = False) -> None:
        self.improvised_only = improvised_only
        self.size = None if improvised_only else 7532  # Those on whose label the raters agree.
        self._codes: dict[Path, dict[str, str]] = {}  # By label file, then by utterance.

    def read(self, folder: Path) -> Iterator[Entry]:
        self._codes.clear()
        entries = list(super().read(folder))
        yield from entries
        present = {entry.path.stem for entry in entries}
        for table, codes in self._codes.items():
            for utterance in sorted(codes.keys() - present):
                yield Fault(table, f"the audio of {utterance} is missing")

    def entry(self, path: Path, name: re.Match[str]) -> Entry:
        if self.improvised_only and name["kind"] == "script":
            return LeftOut(path, "scripted")
        code = self._dialog_codes(path, name["dialog"]).get(path.stem)
        if code is None:
            return Fault(path, "its dialog's label file does not list it")
        if code == "xxx":
            return LeftOut(path, "its raters did not agree")
        speaker = name["session"] + name["sex"]
        return Clip(path, standard_label(code), speaker, gender_of(name["sex"]))

    def _dialog_codes(self, path: Path, dialog: str) -> dict[str, str]:
        name = f"dialog/EmoEvaluation/{dialog}.txt"
        table = find_above(path, name)
        if table is None:
            raise DataError(f"{path}: IEMOCAP's labels are missing: its session has no {name}")
        if table not in self._codes:
            self._codes[table] = dict(_LABEL_LINE.findall(table.read_text(encoding="latin-1")))
        return self._codes[table]
