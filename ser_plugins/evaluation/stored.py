"""Reading back the results that a training run or an evaluation wrote."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError
from ser_plugins.evaluation.outputs import FORMAT, METRICS, PREDICTIONS
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.storage import read_json


def read_outputs(folder: Path) -> tuple[Predictions, dict[str, Any]]:
    """A folder's test predictions and its metrics. It needs neither the audio nor the model."""
    for name in (PREDICTIONS, METRICS):
        if not (folder / name).is_file():
            raise DataError(
                f"{folder} holds no {name}: give the output folder of a finished run or evaluation"
            )
    try:
        metrics = dict(read_json(folder / METRICS))
        if metrics.get("format", FORMAT) > FORMAT:
            raise DataError(f"{folder} was written by a newer ser-plugins: upgrade it")
        return _read_predictions(folder), metrics
    except (ValueError, LookupError, TypeError, csv.Error) as error:
        raise DataError(f"the results in {folder} cannot be read: {error!r}") from error


def _read_predictions(folder: Path) -> Predictions:
    with (folder / PREDICTIONS).open(newline="", encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    labels = [name.removeprefix("p_") for name in rows[0] if name.startswith("p_")]
    # A label that looks like a formula is written after an apostrophe.
    places = {f"{mark}{label}": place for mark in ("'", "") for place, label in enumerate(labels)}
    probabilities = np.array([[float(row[f"p_{label}"]) for label in labels] for row in rows])
    if labels and not np.allclose(probabilities.sum(1), 1, atol=0.01):
        raise ValueError("its probabilities do not add up to 1")
    if labels:  # Rounding can make a tie, which the stored answer breaks.
        probabilities[np.arange(len(rows)), [places[row["predicted"]] for row in rows]] += 1e-9
    digests = _read_digests(folder, max(int(row["fold"]) for row in rows))
    if len(digests) != len(rows):
        digests = [""] * len(rows)
    clips = [
        _clip(row, row["label"] and labels[places[row["label"]]], digest)
        for row, digest in zip(rows, digests, strict=True)
    ]
    names = [name.removeprefix("rated_") for name in rows[0] if name.startswith("rated_")]
    ratings = {name: np.array([float(row[f"predicted_{name}"]) for row in rows]) for name in names}
    return Predictions(labels, clips, probabilities, ratings=ratings)


def _read_digests(folder: Path, folds: int) -> list[str]:
    """The test clips' digests, which only a training run stores."""
    paths = (folder / "folds" / f"{number}.json" for number in range(1, folds + 1))
    tests = (read_json(path)["test"] for path in paths if path.is_file())
    return [digest for test in tests for digest in test["digests"]]


def _clip(row: Mapping[str, str], label: str, digest: str) -> Clip:
    start, end = (float(row[name]) if row.get(name) else None for name in ("start", "end"))
    rated = {name: cell for name, cell in row.items() if name.startswith("rated_") and cell}
    return Clip(
        Path(row["path"]),
        label,
        row["speaker"] or None,
        start=start,
        end=end,
        channel=int(row["channel"]) if row.get("channel") else None,
        corpus=row.get("corpus", ""),
        digest=digest,
        ratings={name.removeprefix("rated_"): float(cell) for name, cell in rated.items()},
    )
