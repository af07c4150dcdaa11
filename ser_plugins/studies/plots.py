"""A measured table as a picture: each row's UA, or in a table by class its confusion matrix."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay

from ser_plugins.storage import atomic
from ser_plugins.studies.design import Table
from ser_plugins.studies.results import Result

STYLE: Any = {"text.parse_math": False, "figure.constrained_layout.use": True, "savefig.dpi": 150}


def plot(table: Table, results: Sequence[Result], data: str, path: Path) -> None:
    with rc_context(STYLE), atomic(path) as draft:
        figure = _confusions(results) if table.by_class else _scores(table, results)
        figure.suptitle(f"{table.title}, on {data}", wrap=True)
        figure.savefig(draft)


def _scores(table: Table, results: Sequence[Result]) -> Figure:
    figure = Figure((8, 1.6 + 0.35 * len(results)))
    axes = figure.subplots()
    for place, result in enumerate(results):
        measured = result.measured[None]
        points = [("UA, with its 95% interval", measured["ua"], "C0o")]
        if "gender_ua" in table.figures:
            points.append(("Gender UA", measured.get("gender_ua"), "C2s"))
        theirs = result.published.get(None, {}).get("ua")
        if result.caveats:
            points.append(("Published UA, not comparable", theirs, "C7x"))
        else:
            points.append(("Published UA", theirs, "C1D"))
        axes.hlines(place, *(100 * bound for bound in measured["intervals"]["ua"]), color="C0")
        for name, value, style in points:
            if value is not None:
                axes.plot(100 * value, place, style, label=name)
    names = [result.title for result in results]
    axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5), xlabel="%")
    axes.grid(alpha=0.3)
    kinds = {str(line.get_label()): line for line in axes.lines}
    figure.legend(kinds.values(), kinds, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _confusions(results: Sequence[Result]) -> Figure:
    labels = results[0].predictions.labels
    side = 2.5 + 0.4 * len(labels)
    figure = Figure((side * len(results), side))
    for axes, result in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results, strict=True
    ):
        ConfusionMatrixDisplay.from_predictions(
            result.predictions.labelled.targets,
            result.predictions.labelled.predicted,
            labels=range(len(labels)),
            display_labels=labels,
            normalize="true",
            values_format=".0%",
            xticks_rotation=45,
            cmap="Blues",
            colorbar=False,
            im_kw={"vmin": 0, "vmax": 1},
            ax=axes,
        )
        axes.set_title(result.title)
    return figure
