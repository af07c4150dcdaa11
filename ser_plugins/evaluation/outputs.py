"""predictions.csv, report.html and metrics.json, as training and evaluation both write them."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ser_plugins.corpora import Dataset, Fold
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.evaluation.report import render_report, render_unlabelled_report
from ser_plugins.storage import TEXT, atomic, write_json, write_text
from ser_plugins.tables import write_csv

FORMAT = 1  # of metrics.json
PREDICTIONS, METRICS, REPORT = "predictions.csv", "metrics.json", "report.html"
RUN_RECORD = "run.json"  # marks the folder of a training run
REASONS = 10  # for leaving files out, that the log shows

logger = logging.getLogger(__name__)


def describe_data(dataset: Dataset, folds: Sequence[Fold]) -> dict[str, Any]:
    """What a reader needs to judge a score. It names no path and no speaker."""
    notes = [*dataset.notes, *(note for fold in folds for note in fold.notes)]
    # Without folds it is unknown: a saved model does not list its training speakers.
    independent = all(fold.speaker_independent for fold in folds) if folds else None
    return {
        "data": dataset.name,
        "licence": dataset.licence,
        "licences": dataset.licences,
        "clips": len(dataset.clips),
        "labels": dataset.labels,
        "synthetic": dataset.synthetic,
        "speaker_independent": independent,
        "notes": list(dict.fromkeys(notes)),
    }


def write_outputs(
    folder: Path,
    dataset: Dataset,
    folds: Sequence[Predictions],
    metrics: dict[str, Any],
    model: dict[str, Any],
) -> None:
    """`model` is the saved model's `about`. metrics.json comes last: it marks the end."""
    left_out = [{"path": str(item.path), "reason": item.reason} for item in dataset.left_out]
    for reason, count in Counter(item.reason for item in dataset.left_out).most_common(REASONS):
        logger.warning("Left out, %s: %d (%s lists them)", reason, count, METRICS)
    damaged = [{"path": str(c.path), "warning": c.warning} for c in dataset.clips if c.warning]
    if damaged:
        logger.warning("Damaged, and used in part: %d (%s lists them)", len(damaged), METRICS)
    page = render_report(Predictions.join(folds), metrics, dataset.left_out, model)
    files = {"left_out": left_out, "damaged": damaged}
    with atomic(folder, last=METRICS) as draft:
        _write_predictions(draft / PREDICTIONS, folds)
        write_text(draft / REPORT, page)
        write_json(draft / METRICS, {"format": FORMAT, **metrics, **files})


def write_unlabelled_outputs(
    folder: Path, rows: Sequence[dict[str, Any]], metrics: dict[str, Any]
) -> None:
    """The same three files, for clips that have answers and no labels."""
    with atomic(folder, last=METRICS) as draft:
        _write_table(draft / PREDICTIONS, rows, list(rows[0]))
        write_text(draft / REPORT, render_unlabelled_report(metrics))
        write_json(draft / METRICS, {"format": FORMAT, **metrics})


def _write_predictions(path: Path, folds: Sequence[Predictions]) -> None:
    labels = folds[0].labels
    scores = [f"p_{label}" for label in labels]
    clips = [clip for fold in folds for clip in fold.clips]
    optional = ["start", "end"] if any(clip.start or clip.end for clip in clips) else []
    optional += [name for name in ("channel", "warning") if any(getattr(c, name) for c in clips)]
    optional += ["corpus"] if len({clip.corpus for clip in clips}) > 1 else []
    unfamiliar = Predictions.join(folds).unfamiliar
    rows = (
        {
            "path": str(clip.path),
            "fold": number,
            "speaker": clip.speaker,
            "label": clip.label,
            "predicted": labels[probabilities.argmax()],
            **dict(zip(scores, probabilities.round(6).tolist(), strict=True)),
            **{name: getattr(clip, name) for name in optional},
        }
        for number, fold in enumerate(folds, start=1)
        for clip, probabilities in zip(fold.clips, fold.probabilities, strict=True)
    )
    columns = ["path", "fold", "speaker", "label", "predicted", *scores, *optional]
    if unfamiliar is not None:
        rows = (r | {"unfamiliar": flag} for r, flag in zip(rows, unfamiliar.tolist(), strict=True))
        columns.append("unfamiliar")
    _write_table(path, rows, columns)


def _write_table(path: Path, rows: Iterable[dict[str, Any]], columns: list[str]) -> None:
    with atomic(path) as draft, draft.open("w", newline="", **TEXT) as stream:
        write_csv(stream, rows, columns)
