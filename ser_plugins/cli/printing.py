"""Printing the results of `ser predict` as they come."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from ser_plugins.errors import AudioError
from ser_plugins.inference import Prediction
from ser_plugins.inference.annotations import clock
from ser_plugins.tables import write_csv

Row = dict[str, Any]
Result = tuple[Path, Prediction | AudioError]


class Listing:
    """Yields a row for each result. A bad file gives an error row, and the rest go on.

    Args:
        members: The ensemble members whose opinions are shown.
        places: The columns that locate a stretch in its file.
    """

    def __init__(
        self, results: Iterable[Result], members: Sequence[str] = (), places: Sequence[str] = ()
    ) -> None:
        self.results, self.members, self.places = results, members, places
        self.failures = self.unfamiliar = 0

    def __iter__(self) -> Iterator[Row]:
        for path, result in self.results:
            if isinstance(result, AudioError):
                self.failures += 1
                yield {"path": str(path), "error": str(result)}
            else:
                self.unfamiliar += result.unfamiliar
                place = {name: getattr(result, name) for name in self.places}
                yield {"path": str(path), **place, **self._fields(result)}

    def _fields(self, prediction: Prediction) -> Row:
        opinions = {name: _verdict(opinion) for name, opinion in prediction.members.items()}
        fields = _verdict(prediction) | {"unfamiliar": prediction.unfamiliar}
        fields |= {"members": opinions} if self.members else {}
        return fields | ({"warning": prediction.warning} if prediction.warning else {})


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
            verdicts = [(row["path"] + "  (unfamiliar)" * row["unfamiliar"], row)]
            verdicts += [(f"  {name}", opinion) for name, opinion in row.get("members", {}).items()]
            line = "\n".join(
                f"{_place(row)}{verdict['label']:{width}}  "
                f"{max(verdict['scores'].values()):4.0%}  {whose}"
                for whose, verdict in verdicts
            )
        if "warning" in row:
            line += f"\n{'warning':{width}}        {row['path']}: {row['warning']}"
        print(line, file=stream, flush=True)


def _place(row: Row) -> str:
    times = "".join(f"{clock(row[edge])}  " for edge in ("start", "end") if edge in row)
    return f"{times}channel {row['channel']}  " if "channel" in row else times


def print_csv(rows: Listing, labels: list[str], stream: TextIO) -> None:
    verdict = ["label", *(f"p_{label}" for label in labels)]
    opinions = [f"{member}.{column}" for member in rows.members for column in verdict]
    columns = ["path", *rows.places, *verdict, *opinions, "error", "warning", "unfamiliar"]
    write_csv(stream, map(_flatten, rows), columns)


def _flatten(row: Row) -> Row:
    cells = row | {f"p_{label}": p for label, p in row.get("scores", {}).items()}
    for member, opinion in row.get("members", {}).items():
        cells |= {f"{member}.{column}": cell for column, cell in _flatten(opinion).items()}
    return cells


def print_jsonl(rows: Iterable[Row], labels: list[str], stream: TextIO) -> None:
    for row in rows:
        print(json.dumps(row), file=stream, flush=True)


PRINTERS: dict[str, Callable[[Listing, list[str], TextIO], None]] = {
    "table": print_table,
    "csv": print_csv,
    "jsonl": print_jsonl,
}
