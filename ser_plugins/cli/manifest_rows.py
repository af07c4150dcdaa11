"""The audio that each row of a manifest names, for `ser predict --manifest`."""

import sys
from itertools import islice
from pathlib import Path

from ser_plugins.corpora import Clip, DataOptions
from ser_plugins.corpora.columns import (
    COLUMNS,
    NO_COLUMN,
    describe_columns,
    required_columns,
    share_columns,
)
from ser_plugins.corpora.manifest import _RowReader
from ser_plugins.corpora.sheets import Table, read_tables
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.inference import BadRecording, Excerpt
from ser_plugins.options import validate

_READ = ("path", "start", "end", "duration", "channel")
_PLACEHOLDER = "to be predicted"


def read_rows(
    manifest: Path, columns: list[str] | None, folder: Path | None
) -> list[tuple[str, Excerpt | BadRecording]]:
    """Where each row is, and its audio or its fault. Every row is kept, in order."""
    (given,) = share_columns([manifest], validate(DataOptions, {"columns": columns}).columns)
    if unused := [column for column in given if column not in _READ]:
        raise SettingsError(f"--columns {unused[0]}: ser predict reads only {', '.join(_READ)}")
    if folder and not folder.is_dir():
        raise SettingsError(f"--data_folder {folder}: no such folder")
    required = {c: names for c, names in required_columns(given).items() if c in _READ}
    tables, remarks = read_tables(manifest, required)
    given |= {column: NO_COLUMN for column in COLUMNS if column not in _READ}
    readers = [_RowReader(_labelled(t), given | {"label": _PLACEHOLDER}, None) for t in tables]
    counts_from_0 = any(reader.counts_from_0 for reader in readers)

    rows: list[tuple[str, Excerpt | BadRecording]] = []
    for table, reader in zip(tables, readers, strict=True):
        reader.counts_from_0 = counts_from_0
        used = describe_columns(table, {c: at for c, at in reader.positions.items() if c in _READ})
        remarks.append(" ".join([f"{table.name}:", used, *islice(reader.remarks(), 1, None)]))
        for row in reader.table.rows:
            entry = reader.entry(row, folder or manifest.parent, manifest)
            if isinstance(entry, Clip):
                rows.append(
                    (row.origin, Excerpt(entry.path, entry.start, entry.end, entry.channel))
                )
            else:
                rows.append((row.origin, BadRecording(str(entry), str(entry.path))))
    if not rows:
        raise DataError(f"{manifest}: has no rows")
    print(*remarks, sep="\n", file=sys.stderr)
    return rows


def _labelled(table: Table) -> Table:
    """The table with a label in every row, since the reader leaves out a row with none."""
    width = len(table.header)
    rows = [row._replace(cells=[*row.cells[:width], _PLACEHOLDER]) for row in table.rows]
    return table._replace(header=[*table.header, _PLACEHOLDER], rows=rows)
