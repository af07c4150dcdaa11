"""The audio that each row of a manifest names, for commands that need no labels."""

import sys
from pathlib import Path

from ser_plugins.corpora import Clip, DataOptions, read_unlabelled
from ser_plugins.inference import BadRecording, Excerpt
from ser_plugins.options import validate


def read_rows(
    manifest: Path, columns: list[str] | None, folder: Path | None
) -> list[tuple[str, Excerpt | BadRecording]]:
    """Where each row is, and its audio or its fault. Every row is kept, in order."""
    given = validate(DataOptions, {"columns": columns}).columns
    rows, remarks = read_unlabelled(manifest, given, folder)
    print(*remarks, sep="\n", file=sys.stderr)
    return [
        (row.origin, Excerpt(row.path, row.start, row.end, row.channel))
        if isinstance(row, Clip)
        else (row.origin, BadRecording(str(row), str(row.path)))
        for row in rows
    ]
