"""MSP-Podcast, from Carlos Busso's laboratory, which licenses it by agreement."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ser_plugins.corpora.corpus import NamedFiles, find_above
from ser_plugins.corpora.records import DISPUTED, Clip, Entry, Fault, LeftOut
from ser_plugins.corpora.sheets import read_columns, read_tables
from ser_plugins.corpora.targets import finite_number
from ser_plugins.corpora.vocabulary import gender_of, speaker_of, split_in_table, standard_label
from ser_plugins.errors import DataError

_CLASSES = {
    **{"A": "angry", "C": "contempt", "D": "disgust", "F": "fearful"},
    **{"H": "happy", "N": "neutral", "S": "sad", "U": "surprised"},
}
_RATINGS = {"arousal": "EmoAct", "valence": "EmoVal", "dominance": "EmoDom"}
_COLUMNS = ("FileName", "EmoClass", *_RATINGS.values(), "SpkrID", "Gender", "Split_Set")
# Early releases spell it with a c.
_TABLES = [f"{f}labels_con{s}ensus.csv" for f in ("Labels/", "labels/", "") for s in "sc"]


class MSPPodcast(NamedFiles):
    """By default its eight primary emotions, in its own partitions."""

    name = "msp_podcast"
    licence = "the MSP-Podcast academic licence"
    standard_labels = tuple(_CLASSES.values())
    pattern = r"(MSP-PODCAST_\w+)"

    def __init__(self) -> None:
        self._unmatched: dict[Path, dict[str, dict[str, str]]] = {}  # By table, then by clip.
        self._votes: dict[str, Counter[str]] = {}
        self._table_above = cache(_table_above)

    def recognises(self, path: Path) -> bool:
        """Without its table, its files are a user's own selection, perhaps in label folders."""
        return super().recognises(path) and self._table_above(path.parent) is not None

    def read(self, folder: Path) -> Iterator[Entry]:
        self._unmatched.clear()
        yield from super().read(folder)
        for table, rows in self._unmatched.items():
            yield from (Fault(table, f"the audio of {clip} is missing") for clip in rows)

    def entry(self, path: Path, name: re.Match[str]) -> Entry:
        row = self._rows(path).pop(path.stem, None)
        if row is None:
            return LeftOut(path, "no label")  # Those of Test3 are not released.
        label = (_CLASSES | {"O": "other"}).get(row["EmoClass"], "")  # X is no agreement.
        if not label and self.reads_labels_only:
            return LeftOut(path, DISPUTED)
        ratings = {name: finite_number(row[column]) for name, column in _RATINGS.items()}
        return Clip(
            path,
            label,
            speaker_of(row["SpkrID"]),
            gender_of(row["Gender"]),
            split=split_in_table(row["Split_Set"]),
            ratings={name: value for name, value in ratings.items() if value is not None},
            votes=self._votes.get(path.stem, {}) if self.raters_votes else {},
        )

    def _rows(self, path: Path) -> dict[str, dict[str, str]]:
        table = self._table_above(path.parent)
        if table is None:
            raise DataError(f"{path.parent}: MSP-Podcast's labels are missing: add {_TABLES[0]}")
        if table not in self._unmatched:
            rows = read_columns(table, _COLUMNS)
            self._unmatched[table] = {Path(row["FileName"]).stem: row for row in rows}
            if self.raters_votes:
                self._votes |= _read_votes(table.with_name("labels_detailed.csv"))
        return self._unmatched[table]


def _table_above(folder: Path) -> Path | None:
    return next(filter(None, (find_above(folder / "clip", name) for name in _TABLES)), None)


def _read_votes(file: Path) -> dict[str, Counter[str]]:
    """Each rater's primary emotion: a column of its own, or the second field of `EmoDetail`."""
    (table, *_), _ = read_tables(file, {"FileName": ["FileName"]})
    column = "EmoDetail" if "EmoDetail" in table.header else "EmoClass_Major"
    if column not in table.header or "FileName" not in table.header:
        raise DataError(f"{file}: expected the columns FileName, and EmoClass_Major or EmoDetail")
    votes = defaultdict[str, Counter[str]](Counter)
    names, cells = (table.column(table.header.index(name)) for name in ("FileName", column))
    for name, cell in zip(names, cells, strict=True):
        primary = cell.partition(";")[2].partition(";")[0] if column == "EmoDetail" else cell
        if label := standard_label(primary):  # Free text, such as Other-Curious, is `other`.
            votes[name.removesuffix(".wav")][label if label in _CLASSES.values() else "other"] += 1
    return votes
