"""Tables that lie beside the audio of a --data_folder, and may hold its true labels."""

import shlex
from pathlib import Path

from ser_plugins.corpora.manifest import Manifest
from ser_plugins.corpora.records import Clip
from ser_plugins.corpora.sheets import JSON_FILES, WORKBOOKS
from ser_plugins.corpora.vocabulary import is_emotion, standard_label
from ser_plugins.errors import DataError


def find_tables(folder: Path, files: list[Path]) -> list[Path]:
    """The tables at the top of a folder, or one level down."""
    suffixes = (".csv", ".tsv", *WORKBOOKS, *JSON_FILES)
    tables = [path for path in files if path.suffix.lower() in suffixes]
    beside_audio = {path.with_suffix("") for path in set(files) - set(tables)}
    return [
        path
        for path in tables
        if folder in path.parents[:2] and path.with_suffix("") not in beside_audio
    ]


def refuse_folders_as_labels(tables: list[Path], clips: list[Clip]) -> None:
    """Folders such as `samples` are no labels, where a table gives others."""
    names = {standard_label(clip.label) for clip in clips}
    if not names or any(map(is_emotion, names)):
        return
    listings = {table: _listed(table) for table in tables}
    if names & {standard_label(clip.label) for listed in listings.values() for clip in listed}:
        return
    for table, listed in sorted(listings.items(), key=lambda item: -len(item[1])):
        if listed or len(names) == 1:
            options = ["--manifest", str(table)]
            if listed and not listed[0].path.exists():
                options += ["--data_folder", str(clips[0].path.parent)]
            raise DataError(
                f"{table.parent}: its labels seem to be in {table.name}: give "
                f"{shlex.join(options)}, or --corpus folders if the folders' names are the labels"
            )


def _listed(table: Path) -> list[Clip]:
    try:
        entries = Manifest(str(table)).read(table.parent)
    except DataError:
        return []
    return [entry for entry in entries if isinstance(entry, Clip)]
