"""IEMOCAP, from the University of Southern California, which licenses it by agreement."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType

from ser_plugins.corpora.corpus import NamedFiles, find_above
from ser_plugins.corpora.records import DISPUTED, Clip, Entry, Fault, LeftOut
from ser_plugins.corpora.targets import finite_number
from ser_plugins.corpora.vocabulary import gender_of, standard_label
from ser_plugins.errors import DataError

# A label line, and the raters' lines below it.
_EVALUATION = re.compile(
    r"^\[[^\]]*\]\t(?P<utterance>\S+)\t(?P<code>\w+)\t(?P<means>.*)(?P<raters>(\n[CA]-.*)*)",
    re.MULTILINE,
)
_VOTE = re.compile(r"^C-E\d+:\t([^\t\n]*)", re.MULTILINE)  # C-F and C-M are the actors' own.
_RATINGS = ("valence", "arousal", "dominance")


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
        self._evaluations: dict[Path, dict[str, re.Match[str]]] = {}  # By file and utterance.

    def read(self, folder: Path) -> Iterator[Entry]:
        self._evaluations.clear()
        entries = list(super().read(folder))
        yield from entries
        present = {entry.path.stem for entry in entries}
        for table, evaluations in self._evaluations.items():
            for utterance in sorted(evaluations.keys() - present):
                yield Fault(table, f"the audio of {utterance} is missing")

    def entry(self, path: Path, name: re.Match[str]) -> Entry:
        if self.improvised_only and name["kind"] == "script":
            return LeftOut(path, "scripted")
        found = self._dialog(path, name["dialog"]).get(path.stem)
        if found is None:
            return Fault(path, "its dialog's label file does not list it")
        label = "" if found["code"] == "xxx" else standard_label(found["code"])
        if not label and self.reads_labels_only:
            return LeftOut(path, DISPUTED)
        means = zip(
            _RATINGS, map(finite_number, found["means"].strip("[] ").split(",")), strict=False
        )
        words = re.findall(r"\w+", " ".join(_VOTE.findall(found["raters"])))
        return Clip(
            path,
            label,
            name["session"] + name["sex"],
            gender_of(name["sex"]),
            ratings={rating: mean for rating, mean in means if mean is not None},
            votes=Counter(map(standard_label, words)) if self.raters_votes else {},
        )

    def _dialog(self, path: Path, dialog: str) -> dict[str, re.Match[str]]:
        name = f"dialog/EmoEvaluation/{dialog}.txt"
        table = find_above(path, name)
        if table is None:
            raise DataError(f"{path}: IEMOCAP's labels are missing: its session has no {name}")
        if table not in self._evaluations:
            self._evaluations[table] = {
                found["utterance"]: found
                for found in _EVALUATION.finditer(table.read_text(encoding="latin-1"))
            }
        return self._evaluations[table]
