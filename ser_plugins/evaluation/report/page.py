"""Gathering what the report's templates show."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ser_plugins.corpora import LeftOut
from ser_plugins.evaluation import breakdown
from ser_plugins.evaluation.caveats import licence_notes
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.evaluation.report.axes import Axis, learning_curves

ROWS = 30  # of any table that grows with the data
MISTAKES = 15
THRESHOLDS = np.array([0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])

_templates = Environment(
    loader=PackageLoader(__name__, ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}"
_templates.filters["n"] = "{:,}".format
_templates.globals |= {"Axis": Axis, "ROWS": ROWS}


def render_report(
    predictions: Predictions,
    metrics: Mapping[str, Any],
    left_out: Sequence[LeftOut],
    model: Mapping[str, Any],
) -> str:
    """`metrics` is what metrics.json holds, and `model` the saved model's `about`."""
    speakers = breakdown.by_group(predictions, "speaker")
    steps = np.quantile(predictions.confidences, np.linspace(0, 0.98, 50), method="lower")
    root = _shared_folder([*(c.path for c in predictions.clips), *(f.path for f in left_out)])
    reasons = defaultdict(list)
    for path, reason in left_out:
        reasons[reason].append(path)
    return _templates.get_template("report.html").render(
        metrics=metrics,
        model=model,
        notes=list(dict.fromkeys([*licence_notes(model), *metrics["notes"]])),
        labels=predictions.labels,
        confusion=breakdown.confusion(predictions).tolist(),
        classes=breakdown.by_class(predictions),
        speakers=speakers,
        speaker_spread=np.histogram([s.ua for s in speakers], np.arange(11) / 10)[0].tolist(),
        genders=sorted(breakdown.by_group(predictions, "gender")),
        corpora_in_test_order=list(dict.fromkeys(clip.corpus for clip in predictions.clips)),
        bins=breakdown.reliability(predictions),
        coverage=breakdown.coverage(predictions, np.unique(steps)),
        thresholds=breakdown.coverage(predictions, THRESHOLDS),
        mistakes=breakdown.mistakes(predictions, MISTAKES),
        errors=int((~predictions.correct).sum()),
        curves=learning_curves(metrics.get("folds", [])[:ROWS]),
        left_out=sorted(reasons.items(), key=lambda pair: -len(pair[1])),
        short=lambda path: str(path).removeprefix(root),
    )


def render_unlabelled_report(metrics: Mapping[str, Any]) -> str:
    """For a model that was adapted without labels, and so has no scores."""
    notes = list(dict.fromkeys([*licence_notes(metrics), *metrics["notes"]]))
    return _templates.get_template("unlabelled.html").render(metrics=metrics, notes=notes)


def _shared_folder(paths: Sequence[Path]) -> str:
    """The folder that all the paths share. The report omits it, for privacy and for space."""
    names = list(map(str, paths))
    first, last = min(names), max(names)  # what these two share, all do
    folders = (f"{folder}{os.sep}" for folder in Path(first).parents)
    return next(filter(last.startswith, folders), "")
