"""MELD, the Multimodal EmotionLines Dataset. Its speakers recur across its official splits."""

import re
from collections.abc import Iterator
from pathlib import Path

from ser_plugins.audio import find_audio
from ser_plugins.corpora.corpus import NamedFiles, find_above
from ser_plugins.corpora.records import Clip, Entry, Fault, LeftOut
from ser_plugins.corpora.sheets import read_columns
from ser_plugins.corpora.vocabulary import split_of, standard_label
from ser_plugins.errors import DataError

_SPLITS = {
    "train_splits": "train",
    "dev_splits_complete": "dev",
    "output_repeated_splits_test": "test",
}
_COLUMNS = ("Dialogue_ID", "Utterance_ID", "Speaker", "Emotion")
# 132 test clips come twice. The file with this prefix is the one cut to the table's times.
_RECUT = "final_videos_test"


class MELD(NamedFiles):
    name = "meld"
    licence = "MELD's own terms"
    known_faults = 2
    pattern = rf"(?P<folder>{'|'.join(_SPLITS)})/(?P<recut>{_RECUT})?(?P<clip>dia\d+_utt\d+)"

    def __init__(self) -> None:
        self._unmatched: dict[Path, dict[str, dict[str, str]]] = {}  # By table, then by clip.
        self._recut: set[tuple[str, str]] = set()

    def read(self, folder: Path) -> Iterator[Entry]:
        self._unmatched.clear()
        names = filter(None, map(self._match, find_audio(folder)))
        self._recut = {(name["folder"], name["clip"]) for name in names if name["recut"]}
        yield from super().read(folder)
        for table, rows in self._unmatched.items():
            yield from (Fault(table, f"the audio of {clip} is missing") for clip in rows)

    def entry(self, path: Path, name: re.Match[str]) -> Entry:
        if not name["recut"] and (name["folder"], name["clip"]) in self._recut:
            return LeftOut(path, f"replaced by its corrected cut, named {_RECUT}…")
        split = _SPLITS[name["folder"].lower()]
        row = self._rows(path, f"{split}_sent_emo.csv").pop(name["clip"], None)
        if row is None:
            return LeftOut(path, "no label")
        return Clip(path, standard_label(row["Emotion"]), row["Speaker"], split=split_of(split))

    def _rows(self, path: Path, name: str) -> dict[str, dict[str, str]]:
        table = find_above(path, name)
        if table is None:
            raise DataError(f"{path.parent}: MELD's labels are missing: put {name} beside it")
        if table not in self._unmatched:
            self._unmatched[table] = {
                "dia{Dialogue_ID}_utt{Utterance_ID}".format_map(row): row
                for row in read_columns(table, _COLUMNS)
            }
        return self._unmatched[table]
