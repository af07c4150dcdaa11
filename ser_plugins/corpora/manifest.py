"""A user's own clips, listed in a table."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ser_plugins.audio import sample_rate_of
from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.records import Clip, Entry, Fault, LeftOut
from ser_plugins.corpora.sheets import Row, read_sheet
from ser_plugins.corpora.vocabulary import caseless, gender_of, plain, split_of
from ser_plugins.errors import AudioError, DataError

# Each column's usual names. Letter case, spaces and punctuation in a header do not count.
COLUMNS = {
    "path": "path file filename filepath wav wav_file wav_path "
    "audio audio_file audio_path audio_filepath",
    "label": "label labels emotion emotions emo emotion_label class category",
    "speaker": "speaker speaker_id speaker_name spk spk_id actor actor_id subject subject_id "
    "participant participant_id client_id",
    "gender": "gender sex",
    "start": "start start_time start_s start_sec begin onset offset",
    "end": "end end_time end_s end_sec stop stop_time",
    "duration": "duration",
    "split": "split set subset partition",
}
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null"}
_DATA_ROOT = re.compile(r"^(\{data_(root|folder)\}|\$data_(root|folder))/")  # SpeechBrain's.
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)\s*s?")


class Manifest(Corpus):
    """`columns` gives the header of any column that goes by none of its usual names."""

    def __init__(self, file: str, columns: Mapping[str, str] | None = None) -> None:
        self.file = Path(file)
        self.name = self.file.stem
        self.columns = dict(columns or {})

    def fetch(self) -> Path:
        return self.file.parent

    def read(self, folder: Path) -> Iterator[Entry]:
        rows = self._rows()
        is_split = any(row.cells.get("split") for row in rows)
        for row in rows:
            path = self.file
            try:
                cells = {key: text for key, text in row.cells.items() if _is_value(text)}
                cells |= _speechbrain_stretch(cells.get("path", ""), folder)
                path = _locate(cells.get("path"), folder)
                yield _entry(path, row._replace(cells=cells), is_split)
            except (AudioError, DataError) as fault:
                yield Fault(path, str(fault), row.origin)

    def _rows(self) -> list[Row]:
        optional = COLUMNS.keys() - {"path", "label", *self.columns}
        rows = read_sheet(self.file, {column: self._names(column) for column in COLUMNS}, optional)
        found = rows[0].cells if rows else {}
        if "start" in found and "end" not in found and "duration" not in found:
            raise DataError(f"{self.file}: has a start but no end: give --columns end=NAME")
        if "end" in found and "start" not in found:
            raise DataError(f"{self.file}: has an end but no start: give --columns start=NAME")
        return rows

    def _names(self, column: str) -> list[str]:
        if column in self.columns:
            return [self.columns[column]]
        taken = set(map(plain, self.columns.values()))
        return [name for name in COLUMNS[column].split() if plain(name) not in taken]


def _is_value(text: str) -> bool:
    return text.lower() not in _NO_VALUE


def _entry(path: Path, row: Row, is_split: bool) -> Entry:
    cells = row.cells
    if row.flaw:
        raise DataError(row.flaw)
    if "label" not in cells:
        return LeftOut(path, "no label")
    split = split_of(cells.get("split", ""))
    if is_split and not split:
        raise DataError(f"the split {cells.get('split', '')!r} is not train, valid or test")
    start, end = _seconds(cells, "start"), _seconds(cells, "end")
    if start is not None and end is None and (duration := _seconds(cells, "duration")):
        end = start + duration
    gender = gender_of(cells.get("gender", ""))
    return Clip(
        path, cells["label"], cells.get("speaker"), gender, start, end, split, origin=row.origin
    )


def _locate(text: str | None, folder: Path) -> Path:
    if not text:
        raise DataError("the path is empty")
    if "://" in text:
        raise DataError(f"{text} is a URL: download it, and list the file")
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise DataError(f"{text} is on a Windows drive: make it relative to the manifest")
    return folder / _DATA_ROOT.sub("", text.replace("\\", "/"))


def _seconds(cells: Mapping[str, str], column: str) -> float | None:
    if column not in cells:
        return None
    time = _TIME.fullmatch(caseless(cells[column]).replace(",", "."))
    if time is None:
        raise DataError(f"the {column} {cells[column]!r} is not a time such as 75.5 or 1:15.5")
    hours, minutes, seconds = (float(part or 0) for part in time.groups())
    return 3600 * hours + 60 * minutes + seconds


def _speechbrain_stretch(text: str, folder: Path) -> dict[str, str]:
    """The cells that SpeechBrain's `{"file": …, "start": …, "stop": …}`, in samples, stands for."""
    if not text.startswith('{"'):
        return {}
    try:
        stretch = json.loads(text)
        rate = sample_rate_of(_locate(stretch["file"], folder))
        start, stop = stretch.get("start", 0) / rate, stretch.get("stop", 0) / rate
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{text} is neither a path nor a file with a start and a stop") from None
    return {"path": stretch["file"], "start": str(start)} | ({"end": str(stop)} if stop else {})
