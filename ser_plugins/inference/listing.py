"""Labelling many files, and printing the results as they come."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from ser_plugins.audio import find_audio
from ser_plugins.errors import AudioError
from ser_plugins.inference.result import Prediction
from ser_plugins.tables import write_csv

Row = dict[str, Any]


def collect_files(paths: Sequence[Path]) -> list[Path]:
    """The files as given, and the audio files inside the folders."""
    if not any(path.exists() for path in paths):
        raise AudioError(f"{paths[0]}: no such file or folder")
    files = []
    for path in paths:
        found = find_audio(path) if path.is_dir() else [path]
        if not found:
            raise AudioError(f"{path}: the folder holds no audio files")
        files += found
    return files


class Labelling:
    """Yields a row for each file. A bad file gives an error row, and the rest go on."""

    def __init__(
        self,
        predict: Callable[[Path], Prediction],
        files: Sequence[Path],
        members: Sequence[str] = (),
    ) -> None:
        self.predict, self.files, self.members = predict, files, members
        self.failures = 0

    def __iter__(self) -> Iterator[Row]:
        for path in self.files:
            try:
                yield {"path": str(path), **self._fields(self.predict(path))}
            except AudioError as error:
                self.failures += 1
                yield {"path": str(path), "error": str(error)}

    def _fields(self, prediction: Prediction) -> Row:
        opinions = {name: _verdict(opinion) for name, opinion in prediction.members.items()}
        return _verdict(prediction) | ({"members": opinions} if self.members else {})


def _verdict(prediction: Prediction) -> Row:
    return {"label": prediction.label, "scores": prediction.scores}


def print_table(rows: Iterable[Row], labels: list[str], stream: TextIO) -> None:
    width = max(len(label) for label in [*labels, "no speech"])
    for row in rows:
        if "error" in row:
            line = f"{'error':{width}}        {row['error']}"
        elif row["label"] is None:
            line = f"{'no speech':{width}}        {row['path']}"
        else:
            verdicts = [(row["path"], row)]
            verdicts += [(f"  {name}", opinion) for name, opinion in row.get("members", {}).items()]
            line = "\n".join(
                f"{verdict['label']:{width}}  {max(verdict['scores'].values()):4.0%}  {whose}"
                for whose, verdict in verdicts
            )
        print(line, file=stream, flush=True)


def print_csv(rows: Labelling, labels: list[str], stream: TextIO) -> None:
    verdict = ["label", *(f"p_{label}" for label in labels)]
    opinions = [f"{member}.{column}" for member in rows.members for column in verdict]
    write_csv(stream, map(_flatten, rows), ["path", *verdict, *opinions, "error"])


def _flatten(row: Row) -> Row:
    cells = row | {f"p_{label}": p for label, p in row.get("scores", {}).items()}
    for member, opinion in row.get("members", {}).items():
        cells |= {f"{member}.{column}": cell for column, cell in _flatten(opinion).items()}
    return cells


def print_jsonl(rows: Iterable[Row], labels: list[str], stream: TextIO) -> None:
    for row in rows:
        print(json.dumps(row), file=stream, flush=True)


PRINTERS: dict[str, Callable[[Labelling, list[str], TextIO], None]] = {
    "table": print_table,
    "csv": print_csv,
    "jsonl": print_jsonl,
}
