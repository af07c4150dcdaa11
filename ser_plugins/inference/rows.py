"""Results as plain data: nested for JSON, and flat for CSV and data frames."""

from collections.abc import Iterable, Iterator
from typing import Any

from ser_plugins.inference import BadRecording, Prediction
from ser_plugins.inference.summary import Summary

Row = dict[str, Any]
Result = Prediction | Summary | BadRecording

PLACES = ("start", "end", "channel", "speaker")
STRONGEST = ("label", "start", "end", "probability")
_PREFIXES = {"scores": "p_", "shares": "share_", "strongest": "strongest_", "ratings": "rating_"}


def as_rows(results: Iterable[Result | Iterable[Result]]) -> Iterator[Row]:
    """A flat row for each result, with the names of `--format csv`, as for `pandas.DataFrame`.

    It takes what `predict_many`, `timeline`, `timelines` or `summarize` yields.
    """
    for result in results:
        if isinstance(result, Iterable):
            yield from as_rows(result)
            continue
        places = [name for name in PLACES if getattr(result, name, None) is not None]
        row = flat_row(nested_row(result, places, members=True))
        yield row | {note: row.pop(note, None) for note in ("error", "warning")}


def nested_row(result: Result, places: Iterable[str] = (), members: bool = False) -> Row:
    """A line of `--format jsonl`. `places` are those of `PLACES` to show."""
    if isinstance(result, BadRecording):
        return {"path": result.path, "error": str(result)}
    row = {"path": result.path} | {name: getattr(result, name, None) for name in places}
    if isinstance(result, Summary):
        row |= {"seconds": result.seconds, "shares": result.shares, "strongest": None}
        if moment := result.strongest:
            values = moment.label, moment.start, moment.end, max(moment.scores.values())
            row["strongest"] = dict(zip(STRONGEST, values, strict=True))
        row["unfamiliar_share"] = result.unfamiliar_share
    else:
        row |= _verdict(result) | {"unfamiliar": result.unfamiliar}
        if members:
            row["members"] = {name: _verdict(opinion) for name, opinion in result.members.items()}
    row |= {"ratings": result.ratings} if result.ratings else {}
    return row | ({"warning": result.warning} if result.warning else {})


def flat_row(row: Row) -> Row:
    cells: Row = {}
    for name, value in row.items():
        if name in _PREFIXES:
            cells |= {f"{_PREFIXES[name]}{key}": cell for key, cell in (value or {}).items()}
        elif name == "members":
            for member, opinion in value.items():
                cells |= {f"{member}.{column}": cell for column, cell in flat_row(opinion).items()}
        else:
            cells[name] = value
    return cells


def _verdict(prediction: Prediction) -> Row:
    return {"label": prediction.label, "scores": prediction.scores}
