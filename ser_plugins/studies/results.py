"""A table's rows as measured, each beside what the paper reports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ser_plugins.evaluation.breakdown import by_class
from ser_plugins.evaluation.metrics import final_score
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.studies.design import Row, Table
from ser_plugins.studies.runs import Run

CLASS_FIGURES = ["precision", "recall", "f1"]


@dataclass(frozen=True)
class Result:
    """Figures are fractions. They are keyed by label in a `by_class` table, and else by None."""

    row: Row
    folds: int
    predictions: Predictions
    measured: dict[str | None, dict[str, Any]]
    published: dict[str | None, dict[str, float]]
    caveats: list[str]  # why the two are not comparable

    @property
    def title(self) -> str:
        return f"{self.row.name} ({self.folds} folds)" if self.folds > 1 else self.row.name


def figures_of(table: Table) -> Sequence[str]:
    return CLASS_FIGURES if table.by_class else table.figures


def measure(table: Table, row: Row, run: Run, caveats: list[str] | None) -> Result:
    """`caveats` apply to the whole study. None means that nothing was published on this data."""
    predictions = _by_arousal(run) if table.by_arousal else run.finish()
    measured: dict[str | None, dict[str, Any]] = (
        {scores.label: scores._asdict() for scores in by_class(predictions)}
        if table.by_class
        else {None: final_score(predictions)}
    )
    folds = len(run.folds)
    if caveats is None or not row.published:
        return Result(row, folds, predictions, measured, {}, [])
    their_folds = folds if folds in row.published else max(row.published)
    reasons = [*caveats, row.incomparable]
    if their_folds != folds:
        reasons.append(f"the published figure is from {their_folds} folds")
    theirs = row.published[their_folds]
    parts = theirs.items() if isinstance(theirs, dict) else [(None, theirs)]
    published = {
        part: {name: value / 100 for name, value in zip(figures_of(table), values, strict=False)}
        for part, values in parts
    }
    return Result(row, folds, predictions, measured, published, [*filter(None, reasons)])


def _by_arousal(run: Run) -> Predictions:
    """Expert 1's first stage: the probabilities of a group's emotions add up to the group's."""
    from ser_plugins.experts.arousal import arousal_groups  # imports torch

    predictions, values, names = run.finish().labelled, run.hparams.values, ["low", "high"]
    groups = arousal_groups(predictions.labels, values["high_arousal"], values["low_arousal"])
    pairs = zip(predictions.clips, predictions.targets, strict=True)
    clips = [replace(clip, label=names[groups[target]]) for clip, target in pairs]
    return Predictions(names, clips, predictions.probabilities @ np.eye(2)[groups])
