"""`ser compare`."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ser_plugins.evaluation.comparison import Comparison, Difference

TITLES = {"ua": "UA", "wa": "WA", "macro_f1": "Macro F1", "ece": "ECE", "log_loss": "Log loss"}
TITLES |= {"ccc": "CCC", "pearson": "Pearson's r", "mae": "MAE"}
UNPAIRED = ("gender_ua", "mean_corpus_ua", "divergence")
IN_PERCENT = ("ua", "wa", "macro_f1", "ece", "recall", "gender_ua", "mean_corpus_ua")

logger = logging.getLogger(__name__)


def compare(
    run_a: Annotated[Path, typer.Argument(help="The baseline: a run's or an evaluation's folder.")],
    run_b: Annotated[Path, typer.Argument(help="The folder to compare with it.")],
    by_recording: Annotated[
        bool,
        typer.Option(
            "--by_recording", help="Pair by recording: the result holds for these speakers only."
        ),
    ] = False,
) -> None:
    """Test whether two results on the same clips differ."""
    from ser_plugins.evaluation import comparison
    from ser_plugins.evaluation.stored import read_outputs

    (a, metrics_a), (b, metrics_b) = read_outputs(run_a), read_outputs(run_b)
    found = comparison.compare(a, b, by_speaker=not by_recording)
    print(f"A: {run_a}\nB: {run_b}", *_lines(found), sep="\n", flush=True)
    for note in (*found.notes, *_run_notes({"A": metrics_a, "B": metrics_b})):
        logger.warning("Note: %s", note)


def _lines(found: "Comparison") -> Iterator[str]:
    yield f"{found.clips:,} test clips, paired by {found.paired_by} ({found.units:,})\n"
    rows = [["", "A", "B", "B - A", "95% interval", "p"]]
    rows += [[TITLES[name], *_cells(each, name)] for name, each in found.figures.items()]
    rows += [[f"Recall of {label}", *_cells(each)] for label, each in found.recalls.items()]
    for name, own in found.ratings.items():
        rows += [[f"{TITLES[kind]} of {name}", *_cells(each, kind)] for kind, each in own.items()]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for title, *cells in rows:
        yield "  ".join([title.ljust(first), *map(str.rjust, cells, widths)])
    moved = ", ".join(
        f"{label} ({100 * found.recalls[label].change:+.1f})" for label in found.moved
    )
    if found.recalls:
        yield f"\nClasses that moved, at a false discovery rate of 5%: {moved or 'none'}"


def _cells(difference: "Difference", figure: str = "recall") -> list[str]:
    scale, digits = _format_of(figure)
    scores = [f"{scale * score:.{digits}f}" for score in (difference.a, difference.b)]
    return [*scores, *difference.cells(scale, digits)]


def _format_of(figure: str) -> tuple[int, int]:
    """Its scale and its decimals."""
    return (100, 1) if figure in IN_PERCENT else (1, 3)


def _run_notes(metrics: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """What else may explain a difference, and the figures that predictions.csv cannot give."""
    for side, own in metrics.items():
        if own.get("degrade"):
            yield f"{side} was scored with --degrade {own['degrade']}."
        if own.get("trained_on"):
            yield f"{side}'s model was trained on {own['trained_on']:,} of these clips."
        elif own.get("speaker_independent") is False:
            yield f"{side}'s test is not speaker-independent."
    for name in UNPAIRED:
        if all(name in own for own in metrics.values()):
            scale, n = _format_of(name)
            a, b = (scale * own[name] for own in metrics.values())
            change = f"{b - a:+.{n}f}"
            yield f"{name} is {a:.{n}f} in A and {b:.{n}f} in B ({change}), which is not tested."
