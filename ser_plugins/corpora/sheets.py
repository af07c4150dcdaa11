"""Reading tables, as text, from CSV, TSV, xlsx, JSON, Parquet and data folders."""

import csv
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ser_plugins.audio.files import SUFFIXES, find_audio
from ser_plugins.corpora import arrow
from ser_plugins.corpora.kaldi import kaldi_folders, kaldi_lines
from ser_plugins.corpora.vocabulary import plain
from ser_plugins.errors import DataError, NoLabelsError

WORKBOOKS, JSON_FILES = (".xlsx", ".xlsm"), (".json", ".jsonl", ".ndjson")
_HEADER_WITHIN = 30  # Rows.
_SWALLOWED_ROW = re.compile(rf"[\r\n].*({'|'.join(map(re.escape, SUFFIXES))})\b", re.IGNORECASE)
# How a spreadsheet, and our own CSV, mark a value as text: '03, '-x or ="03".
_MARKED_AS_TEXT = re.compile(r"'([\d.,]+|[-=+@].*)|=\"(.*)\"")
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\u200b\ufeff]")  # A terminal's colours, and padding.
_UNCALCULATED = "#FORMULA NEVER CALCULATED!"  # It reads as a spreadsheet's other errors do.

# Each column's own name, then patterns for its others, which match a `plain` header.
# The first of these that any cell of the header fits decides.
Columns = Mapping[str, Sequence[str]]
_Lines = Iterator[tuple[str, list[str]]]  # Where each line is, and its cells.


class Row(NamedTuple):
    origin: str
    cells: list[str]  # At least one for each of the header's.
    flaw: str | None  # Why its cells cannot be trusted.


class Table(NamedTuple):
    name: str  # For messages.
    sheet: str | None
    header: list[str]
    rows: list[Row]

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.rows]


class _Reading(NamedTuple):
    lines: _Lines
    sheet: str | None = None
    hidden: bool = False


def read_tables(path: Path, required: Columns) -> tuple[list[Table], list[str]]:
    """The rows below each header, which is the first line that has the required columns.

    A workbook gives a table for each visible sheet, and a sentence on each sheet that is not read.
    """
    tables, unread, nearest = [], [], list[str]()
    try:
        for lines, sheet, hidden in _readings(path):
            name = (
                f"{path}, {'part' if path.is_dir() else 'sheet'} {sheet!r}" if sheet else str(path)
            )
            if hidden:
                unread.append(f"{name}: Not read, because it is hidden.")
                continue
            top = _down_to_header(lines, required)
            if top and not _missing(top[-1], required):
                tables.append(Table(name, sheet, top[-1], list(_rows(lines, top[-1]))))
                if not sheet:
                    break
            elif any(map(any, top)):
                best = min(top, key=lambda line: _distance(line, required))
                nearest = min(nearest, best, key=lambda line: _distance(line, required))
                if sheet:
                    lack = _missing(best, required)[0]
                    unread.append(f"{name}: Not read, because it has no {lack} column.")
    except UnicodeDecodeError:
        raise DataError(f"{path}: is not UTF-8 text: save it as CSV UTF-8, or as xlsx") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:  # From openpyxl.
        raise DataError(f"{path}: is not an xlsx workbook, is damaged or has a password") from error
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}") from error
    if tables:
        return tables, unread
    if not nearest:
        raise DataError(f"{path}: {'its visible sheets are' if unread else 'the file is'} empty")
    column = _missing(nearest, required)[0]
    raise missing_column(str(path), nearest, column, required[column])


def is_table_folder(folder: Path) -> bool:
    """Whether it holds Kaldi's files or a Hugging Face dataset, and not audio with a table."""
    if not folder.is_dir():
        return False
    is_saved = any((folder / name).is_file() for name in ("state.json", "dataset_dict.json"))
    return bool(
        kaldi_folders(folder)
        or (arrow.arrow_shards(folder) and (is_saved or not find_audio(folder)))
    )


def read_columns(path: Path, names: Sequence[str]) -> list[dict[str, str]]:
    """The rows of a corpus's own table, whose columns are known."""
    (table, *_), _ = read_tables(path, {name: [name] for name in names})
    positions = {name: matching(table.header, [name])[0] for name in names}
    return [{name: row.cells[at] for name, at in positions.items()} for row in table.rows]


def find_column(table: str, header: list[str], column: str, names: Sequence[str]) -> int | None:
    found = matching(header, names)
    if len(found) > 1:
        label_mask = " or ".join(repr(header[position]) for position in found)
        raise DataError(
            f"{table}: the {column} could be {label_mask}: "
            f"rename one, or choose with --columns {column}=NAME"
        )
    return found[0] if found else None


def missing_column(table: str, header: list[str], column: str, names: Sequence[str]) -> DataError:
    is_unlabelled = column == "label" and len(names) > 1  # and not a name that the user gave
    return (NoLabelsError if is_unlabelled else DataError)(
        f"{table}: no {column} column ({names[0]!r}) among {str(header)[:200]}: "
        f"give it a header row, or name the column with --columns {column}=NAME"
        + is_unlabelled
        * " (ratings need --tasks NAME, and counts of votes --columns votes=A+B)"
    )


def matching(header: list[str], names: Sequence[str]) -> list[int]:
    """Where the header fits the first name that it fits. `a+b` and `a*` fit loosely, as a hint."""
    keys = [plain(cell) for cell in header]
    several = "|".join(".*".join(map(plain, name.split("*"))) for name in names[0].split("+"))
    for pattern in (plain(names[0]), several, *names[1:]):
        if found := [at for at, key in enumerate(keys) if re.fullmatch(pattern, key)]:
            return found
    return []


def _missing(header: list[str], required: Columns) -> list[str]:
    return [column for column, names in required.items() if not matching(header, names)]


def _distance(line: list[str], required: Columns) -> tuple[int, int]:
    """How unlike a header a line is."""
    return len(_missing(line, required)), -sum(map(bool, line))


def _down_to_header(lines: _Lines, required: Columns) -> list[list[str]]:
    top = []
    for _, cells in islice(lines, _HEADER_WITHIN):
        top.append(cells)
        if not _missing(cells, required):
            break
    return top


def _rows(lines: _Lines, header: list[str]) -> Iterator[Row]:
    for origin, cells in lines:
        if any(cells) and cells != header:
            yield Row(origin, cells + [""] * (len(header) - len(cells)), _flaw(cells, header))


def _flaw(cells: list[str], header: list[str]) -> str | None:
    if any(map(_SWALLOWED_ROW.search, cells)):
        return "a value runs on into the next rows: is a quote left open?"
    if any(cells[len(header) :]):
        return "has more cells than the header: quote any value that holds the separator"
    return None


def _readings(path: Path) -> Iterator[_Reading]:
    """The tables that a file may hold: one for each sheet, or for each separator."""
    suffix = path.suffix.lower()
    if folders := kaldi_folders(path):
        yield from (_Reading(kaldi_lines(f), f.name if folders[1:] else None) for f in folders)
    elif path.is_dir():
        for split, files in arrow.arrow_shards(path).items():
            yield _Reading(_arrow_lines(files), split)
    elif suffix in arrow.SUFFIXES:
        yield _Reading(_arrow_lines([path]))
    elif suffix in WORKBOOKS:
        yield from _worksheets(path)
    elif suffix in JSON_FILES:
        yield _Reading(_json_lines(path))
    elif suffix in (".xls", ".ods", ".numbers"):
        raise DataError(f"{path}: this format is not read: save it as xlsx or CSV")
    else:
        yield from (_Reading(_csv_lines(path, separator)) for separator in ",;\t|")


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) < 2 and not any(isinstance(v, dict) for v in value):
        value = value[0] if value else None
    if isinstance(value, dict | list):
        return json.dumps(value, default=str)
    text = "" if value is None else INVISIBLE.sub("", str(value)).strip()
    marked = _MARKED_AS_TEXT.fullmatch(text)
    return (marked[1] or marked[2]) if marked else text


def _arrow_lines(files: list[Path]) -> _Lines:
    return ((origin, list(map(_text, cells))) for origin, cells in arrow.arrow_lines(files))


def _csv_lines(path: Path, separator: str) -> _Lines:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        number = 1
        try:
            for cells in reader:
                yield f"{path.name}, line {number}", list(map(_text, cells))
                number = reader.line_num + 1
        except csv.Error as error:
            raise DataError(f"{path}, line {number}: is a quote left open? ({error})") from None


def _worksheets(path: Path) -> Iterator[_Reading]:
    import openpyxl

    # Only a workbook that is loaded whole knows its merged cells.
    load = partial(openpyxl.load_workbook, path, keep_links=False)
    results = cache(partial(load, data_only=True))  # Of its formulas.
    for sheet in load().worksheets:
        lines = _sheet_lines(path, sheet, results)
        yield _Reading(lines, sheet.title, sheet.sheet_state != "visible")


def _sheet_lines(path: Path, sheet: Any, results: Callable[[], Any]) -> _Lines:
    values = {}
    # `iter_rows` would create every cell up to the last formatted one, which may be millions.
    for at, cell in sheet._cells.items():
        if cell.data_type == "f":
            result = results()[sheet.title].cell(*at)
            is_absent = result.value is None and result.data_type == "n"
            values[at] = _UNCALCULATED if is_absent else _text(result.value)
        elif cell.value is not None:
            values[at] = _text(cell.value)
    width = max((column for _, column in values), default=0)
    numbers = sorted({row for row, _ in values})
    for merged in sheet.merged_cells.ranges:  # A cell that spans rows is each row's value.
        value = values.get((merged.min_row, merged.min_col), "")
        values.update(dict.fromkeys(merged.left, value))
    for number in numbers:
        cells = [values.get((number, column), "") for column in range(1, width + 1)]
        yield f"{path.name}, sheet {sheet.title!r}, row {number}", cells


def _json_lines(path: Path) -> _Lines:
    records = _json_records(path)
    for origin, record in records.items():
        if not isinstance(record, dict):
            raise DataError(f"{path}, {origin}: expected an object with a path and a label")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    yield "", header
    for origin, record in records.items():
        yield f"{path.name}, {origin}", [_text(record.get(key)) for key in header]


def _json_records(path: Path) -> dict[str, Any]:
    """One value on each line, one list, or SpeechBrain's one object with a value for each id."""
    text = path.read_text(encoding="utf-8-sig")
    records, position, line = {}, 0, 1
    decoder, gap = json.JSONDecoder(), re.compile(r"\S")
    try:
        while found := gap.search(text, position):
            record, end = decoder.raw_decode(text, found.start())
            line += text.count("\n", position, end)
            records[f"line {line}"], position = record, end
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {error.lineno}: is not valid JSON: {error.msg}") from None
    match list(records.values()):
        case [list(items)]:
            return {f"entry {number}": item for number, item in enumerate(items, start=1)}
        case [dict(items)] if all(isinstance(item, dict) for item in items.values()):
            return {f"entry {name}": item for name, item in items.items()}
    return records
