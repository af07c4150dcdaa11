"""Reading named columns, as text, from CSV, TSV, xlsx, JSON Lines and JSON."""

import csv
import json
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ser_plugins.audio.files import SUFFIXES
from ser_plugins.corpora.vocabulary import plain
from ser_plugins.errors import DataError

_HEADER_WITHIN = 30  # Rows.
_SWALLOWED_ROW = re.compile(rf"[\r\n].*({'|'.join(map(re.escape, SUFFIXES))})\b", re.IGNORECASE)

Columns = Mapping[str, Sequence[str]]  # The names that each column goes by, its own name first.
_Lines = Iterator[tuple[str, list[str]]]  # Where each line is, and its cells.


class Row(NamedTuple):
    origin: str
    cells: dict[str, str]
    flaw: str | None  # Why its cells cannot be trusted.


def read_sheet(path: Path, columns: Columns, optional: Collection[str] = ()) -> list[Row]:
    """The rows below the header: the first line that has every column that is not optional."""
    required = [column for column in columns if column not in optional]
    nearest: list[str] = []
    try:
        for lines in _readings(path):
            for _, header in islice(lines, _HEADER_WITHIN):
                if not _missing(header, columns, required):
                    return list(_rows(lines, header, _positions(path, header, columns)))
                nearest = min(nearest, header, key=lambda h: _distance(h, columns))
    except UnicodeDecodeError:
        raise DataError(f"{path}: is not UTF-8 text: save it as CSV UTF-8, or as xlsx") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:  # From openpyxl.
        raise DataError(f"{path}: is not an xlsx workbook, is damaged or has a password") from error
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}") from error
    if not any(nearest):
        raise DataError(f"{path}: the file is empty")
    column = _missing(nearest, columns, required)[0]
    raise DataError(
        f"{path}: no {column} column ({columns[column][0]!r}) among {str(nearest)[:200]}: "
        f"give it a header row, or name the column with --columns {column}=NAME"
    )


def _matches(header: list[str], names: Sequence[str]) -> list[int]:
    """Where a column's own name stands in the header, or else its synonyms."""
    keys = [plain(cell) for cell in header]
    wanted = set(map(plain, names[:1])) & set(keys) or set(map(plain, names))
    return [position for position, key in enumerate(keys) if key in wanted]


def _missing(header: list[str], columns: Columns, wanted: Collection[str]) -> list[str]:
    return [column for column in wanted if not _matches(header, columns[column])]


def _distance(line: list[str], columns: Columns) -> tuple[int, int]:
    """How unlike a header a line is."""
    return len(_missing(line, columns, columns)), -sum(map(bool, line))


def _positions(path: Path, header: list[str], columns: Columns) -> dict[str, int]:
    positions = {}
    for column, names in columns.items():
        found = _matches(header, names)
        if len(found) > 1:
            rivals = " or ".join(repr(header[position]) for position in found)
            raise DataError(
                f"{path}: the {column} could be {rivals}: "
                f"rename one, or choose with --columns {column}=NAME"
            )
        if found:
            positions[column] = found[0]
    return positions


def _rows(lines: _Lines, header: list[str], positions: dict[str, int]) -> Iterator[Row]:
    for origin, cells in lines:
        if any(cells) and cells != header:
            padded = cells + [""] * len(header)
            named = {column: padded[position] for column, position in positions.items()}
            yield Row(origin, named, _flaw(cells, header))


def _flaw(cells: list[str], header: list[str]) -> str | None:
    if any(map(_SWALLOWED_ROW.search, cells)):
        return "a value runs on into the next rows: is a quote left open?"
    if any(cells[len(header) :]):
        return "has more cells than the header: quote any value that holds the separator"
    return None


def _readings(path: Path) -> Iterator[_Lines]:
    """The tables that a file may hold: one for each sheet, or for each separator."""
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            yield from _worksheets(path)
        case ".json" | ".jsonl" | ".ndjson":
            yield _json_lines(path)
        case ".xls" | ".ods" | ".numbers" | ".parquet":
            raise DataError(f"{path}: this format is not read: save it as xlsx or CSV")
        case _:
            yield from (_csv_lines(path, separator) for separator in ",;\t|")


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value)
    return "" if value is None else str(value).strip()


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


def _worksheets(path: Path) -> Iterator[_Lines]:
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            rows = enumerate(sheet.iter_rows(values_only=True), start=1)
            yield ((f"{path.name}, row {number}", list(map(_text, row))) for number, row in rows)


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
