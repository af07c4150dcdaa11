"""A user's own clips, listed in a table."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ser_plugins.audio import sample_rate_of
from ser_plugins.audio.files import SUFFIXES
from ser_plugins.corpora.check import MAX_CLIP_SECONDS
from ser_plugins.corpora.columns import (
    COLUMNS,
    NO_COLUMN,
    choose_columns,
    describe_columns,
    share_columns,
)
from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.kaldi import RECORDINGS
from ser_plugins.corpora.patterns import NamePattern
from ser_plugins.corpora.raters import labels_of
from ser_plugins.corpora.records import DISPUTED, LABEL, Clip, Entry, Fault, LeftOut
from ser_plugins.corpora.sheets import Columns, Row, Table, matching, read_tables
from ser_plugins.corpora.targets import Targets, required_targets
from ser_plugins.corpora.times import seconds_of
from ser_plugins.corpora.vocabulary import (
    channel_of,
    gender_of,
    is_empty,
    is_missing,
    is_mix,
    number_of,
    plain,
    speaker_of,
    split_in_table,
    splits_named,
)
from ser_plugins.errors import AudioError, DataError, SettingsError

_DATA_ROOT = re.compile(r"^(\{data_(root|folder)\}|\$data_(root|folder))/")  # SpeechBrain's.
_WHERE = ("path", "start", "end", "duration", "channel")
SHORTEST_STRETCH = 0.02  # Seconds. Anything shorter comes of a wrong unit or separator.
_MOST_NUMBERED_CLASSES, _MOST_WITH_FRACTIONS = 40, 10


class Manifest(Corpus):
    """A table of clips.

    Args:
        columns: The header of any column that goes by none of its usual names.
        split: That of its rows, unless the table gives one.
        tasks: `label`, and the names of ratings. With none, every row is a clip with no label.
        pattern: Reads further columns from the file names.
    """

    def __init__(
        self,
        file: str,
        columns: Mapping[str, str] | None = None,
        split: str | None = None,
        tasks: Sequence[str] = (LABEL,),
        pattern: str | None = None,
    ) -> None:
        self.file = Path(file)
        is_folder = self.file.is_dir() or self.file.name == RECORDINGS
        self.name = self.fetch().resolve().name if is_folder else self.file.stem
        self.pattern = NamePattern(pattern) if pattern else None
        self.columns = dict(columns or {})
        self.split = split
        self.tasks = tuple(tasks)
        self.has_raters = False  # Whether a column names each row's rater.
        self._remarks: list[str] = []

    def fetch(self) -> Path:
        return self.file if self.file.is_dir() else self.file.parent

    def remarks(self) -> list[str]:
        return self._remarks

    def rows(self, folder: Path) -> list[Entry]:
        """An entry for each row, with paths that start from the folder."""
        named = {f: f"{f} in file name" for f in self.pattern.fields} if self.pattern else {}
        required = required_targets(self.columns, () if LABEL in named else self.tasks)
        tables, unread = read_tables(self.file, required)
        if self.pattern:
            tables = [_with_name_columns(t, required, self.pattern, named) for t in tables]
        splits = [s or self.split for s in splits_named([table.sheet or "" for table in tables])]
        readers = [
            _RowReader(table, named | self.columns, split, self.tasks)
            for table, split in zip(tables, splits, strict=True)
        ]
        self.has_raters = any("rater" in reader.positions for reader in readers)
        counts_from_0 = any(reader.counts_from_0 for reader in readers)
        entries, self._remarks = list[Entry](), []
        for table, reader in zip(tables, readers, strict=True):
            reader.counts_from_0 = counts_from_0  # Every sheet counts its channels alike.
            self._remarks.append(f"{table.name}: {' '.join(reader.remarks())}")
            entries += [reader.entry(row, folder, self.file) for row in table.rows]
        self._remarks += unread
        licences = {licence for reader in readers for licence in reader.licences}
        self.licence = "; ".join(sorted(licences)) or None
        return entries

    def read(self, folder: Path) -> list[Entry]:
        entries = self.rows(folder)
        self._refuse_ratings([entry for entry in entries if isinstance(entry, Clip)])
        if folder != self.fetch().absolute() and not any(folder in e.path.parents for e in entries):
            self._remarks.append(
                f"{folder}: Not used, since the paths in {self.file} do not start there. "
                "To read it as well, name its --corpus, such as folders."
            )
        return entries

    def _refuse_ratings(self, clips: list[Clip]) -> None:
        labels = {label for clip in clips for label in labels_of(clip)}
        numbers = {number for label in labels if (number := number_of(label)) is not None}
        has_fractions = any(number != int(number) for number in numbers)
        if len(numbers) > (_MOST_WITH_FRACTIONS if has_fractions else _MOST_NUMBERED_CLASSES):
            raise DataError(
                f"{self.file}: its labels are {len(numbers):,} different numbers, which look like "
                "ratings: predict them with --tasks and the name of their column"
            )


def _with_name_columns(
    table: Table, required: Columns, pattern: NamePattern, names: Mapping[str, str]
) -> Table:
    """The table with a column for each of the pattern's fields."""
    at, rows = matching(table.header, required["path"])[0], []
    for row in table.rows:
        found = pattern.match(row.cells[at]) or {}
        cells = [*row.cells[: len(table.header)], *(found.get(field, "") for field in names)]
        rows.append(Row(row.origin, cells, row.flaw or (None if found else pattern.misfit)))
    return table._replace(header=[*table.header, *names.values()], rows=rows)


def read_unlabelled(
    file: Path, columns: Mapping[str, Sequence[str]] | None = None, folder: Path | None = None
) -> tuple[list[Clip | Fault], list[str]]:
    """A clip with no label, or a fault, for every row in order, and how the table was read."""
    (given,) = share_columns([file], columns or {})
    if unused := [column for column in given if column not in _WHERE]:
        raise SettingsError(f"--columns {unused[0]}: this command reads only {', '.join(_WHERE)}")
    if folder and not folder.is_dir():
        raise SettingsError(f"--data_folder {folder}: no such folder")
    ignored = {column: NO_COLUMN for column in COLUMNS if column not in _WHERE}
    manifest = Manifest(str(file), given | ignored, tasks=())
    rows = [
        row for row in manifest.rows(folder or manifest.fetch()) if not isinstance(row, LeftOut)
    ]
    if not rows:
        raise DataError(f"{file}: has no rows")
    return rows, manifest.remarks()


class _RowReader:
    """Turns a table's rows into clips. What a value means may depend on the rest of its column."""

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, str],
        named_split: str | None,
        tasks: Sequence[str],
    ) -> None:
        self.table = table
        self.targets = Targets(table, columns, tasks)
        taken = [at for several in self.targets.positions.values() for at in several]
        self.positions = choose_columns(table, columns, taken)
        self.headers = {column: table.header[at] for column, at in self.positions.items()}
        self.splits = {split for split in self._values("split") if not is_missing(split)}
        self.licences = {terms for terms in self._values("licence") if not is_missing(terms)}
        has_own_split = self.splits or columns.get("split") == NO_COLUMN
        self.named_split = None if has_own_split else named_split
        self.in_samples = self._counts_samples()
        if self.in_samples:
            self.headers |= {"start": "start (samples)", "end": "stop (samples)"}
        self.counts_from_0 = 0 in map(channel_of, self._values("channel"))

    def remarks(self) -> Iterator[str]:
        positions = {column: [at] for column, at in self.positions.items()}
        yield describe_columns(self.table, positions | self.targets.positions)
        if "channel" in self.positions:
            yield f"Channels count from {0 if self.counts_from_0 else 1}."
        if self.in_samples:
            yield "Start and stop count samples, as in SpeechBrain's recipes."
        if self.named_split:
            yield f"Its rows are the {self.named_split} split."
        tests = {plain(s): s for s in sorted(self.splits) if split_in_table(s) == "test"}
        if len(tests) > 1:
            yield f"{' and '.join(tests.values())} are one test set."

    def entry(self, row: Row, folder: Path, manifest: Path) -> Entry:
        cells = defaultdict(str, {column: row.cells[at] for column, at in self.positions.items()})
        path = manifest
        try:
            cells.update(_speechbrain_stretch(cells["path"]))
            path = _locate(cells["path"], folder)
            if row.flaw:
                raise DataError(row.flaw)
            return self._clip(path, cells, row)
        except (AudioError, DataError) as fault:
            return Fault(path, str(fault).removeprefix(f"{path}: "), row.origin)

    def _values(self, column: str) -> set[str]:
        at = self.positions.get(column)
        return set() if at is None else set(self.table.column(at))

    def _counts_samples(self) -> bool:
        """SpeechBrain's recipes give `start` and `stop` in samples, or some in seconds."""
        if [self.headers.get(c) for c in ("path", "start", "end")] != ["wav", "start", "stop"]:
            return False
        edges = (self.table.column(self.positions[edge]) for edge in ("start", "end"))
        return all(
            start.isdecimal() and stop.isdecimal() and int(stop) - int(start) > MAX_CLIP_SECONDS
            for start, stop in zip(*edges, strict=True)
        )

    def _clip(self, path: Path, cells: Mapping[str, str], row: Row) -> Entry:
        label, votes = self.targets.label_and_votes(row.cells)
        ratings = dict(self.targets.mean_ratings(row.cells))
        reason = f"no {' or '.join(self.targets.positions)}"
        if (
            label == "X"
            and plain(self.table.header[self.targets.positions[LABEL][0]]) == "emoclass"
        ):
            label, reason = "", DISPUTED  # MSP-Podcast's code.
        if self.targets.positions and not (label or votes or ratings):
            return LeftOut(path, reason)
        split = split_in_table(cells["split"]) or self.named_split
        if self.splits and not split:
            raise DataError(f"the split {cells['split']!r} is not train, valid or test")
        return Clip(
            path,
            label,
            speaker_of(cells["speaker"]),
            gender_of(cells["gender"]),
            *self._stretch(path, cells),
            split,
            origin=row.origin,
            channel=self._channel(cells["channel"]),
            ratings=ratings,
            votes=votes,
        )

    def _stretch(self, path: Path, cells: Mapping[str, str]) -> tuple[float | None, float | None]:
        start, end = self._seconds(path, cells, "start"), self._seconds(path, cells, "end")
        if end is None and (duration := self._seconds(path, cells, "duration")) is not None:
            if not duration:
                raise DataError("the duration is 0")
            end = None if start is None else start + duration
        if end is not None and 0 < end - (start or 0) < SHORTEST_STRETCH:
            raise DataError(
                f"the stretch from {start or 0:g} s to {end:g} s is too short for speech: "
                "check the unit, and write numbers without a thousands separator"
            )
        return start, end

    def _seconds(self, path: Path, cells: Mapping[str, str], column: str) -> float | None:
        text = cells[column]
        if is_empty(text) or text == "None":
            return None
        seconds = seconds_of(text, self.headers.get(column, ""), lambda: sample_rate_of(path))
        if seconds is None:
            raise DataError(
                f"the {self.headers[column]} {text!r} is not a time such as 75.5 or 1:15.5, "
                "in seconds, milliseconds or samples"
            )
        return seconds

    def _channel(self, text: str) -> int | None:
        if is_empty(text) or is_mix(text):
            return None
        if (channel := channel_of(text)) is None:
            raise DataError(
                f"the channel {text!r} is not a number, left or right, or A or B "
                f"(--columns channel={NO_COLUMN} ignores the column)"
            )
        return channel + (self.counts_from_0 and not plain(text).isalpha())


def _locate(text: str, folder: Path) -> Path:
    if is_missing(text):
        raise DataError(f"the path is {text or 'empty'}")
    if text.endswith("|"):
        raise DataError(f"{text} is a command, which is never run: list the audio file itself")
    if "://" in text:
        raise DataError(f"{text} is a URL: download it, and list the file")
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise DataError(f"{text} is on a Windows drive: make it relative to the manifest")
    path = folder / _DATA_ROOT.sub("", text.replace("\\", "/"))
    if path.suffix.lower() in SUFFIXES:
        return path
    names = (f"{path}{form}" for suffix in ("", *SUFFIXES) for form in (suffix, suffix.upper()))
    return Path(next(filter(os.path.isfile, names), path))


def _speechbrain_stretch(text: str) -> dict[str, str]:
    """The cells that SpeechBrain's `{"file": …, "start": …, "stop": …}`, in samples, stands for."""
    if not text.startswith('{"'):
        return {}
    try:
        stretch = json.loads(text)
        start, stop = (int(stretch.get(edge) or 0) for edge in ("start", "stop"))
        path = (stretch.get("file") or stretch["path"]).strip()  # The second is Hugging Face's.
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        start = stop = -1
    if min(start, stop) < 0:
        raise DataError(f"{text} is neither a path nor a file with a start and a stop")
    cells = {"path": path} | ({"start": f"{start} samples"} if "file" in stretch else {})
    return cells | ({"end": f"{stop} samples"} if stop not in (0, start) else {})
