"""A measured table as Markdown."""

from collections.abc import Iterator, Sequence

from ser_plugins.studies.baselines import against_baseline
from ser_plugins.studies.design import Table
from ser_plugins.studies.results import Result, figures_of
from ser_plugins.tables import markdown_table, markdown_text

TITLES = {
    "wa": "WA",
    "ua": "UA",
    "macro_f1": "Macro F1",
    "gender_ua": "Gender UA",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}
PAIRED = ("UA over baseline", "Its 95% interval", "p")
NONE = "–"


def tabulate(table: Table, results: Sequence[Result], caption: Sequence[str]) -> str:
    """The title, the table, `caption`, and why each marked figure is not comparable."""
    reasons = list(dict.fromkeys(reason for result in results for reason in result.caveats))
    differences, notes = against_baseline(table, results)
    paired = [each.cells() if each else [NONE] * len(PAIRED) for each in differences]
    rows = [
        dict(_cells(table, results, result, label, reasons, cells if any(differences) else []))
        for result, cells in zip(results, paired, strict=True)
        for label in result.measured
    ]
    sentences = [*caption, *filter(None, [table.note]), *notes]
    paragraphs = [
        f"### {markdown_text(table.title)}",
        markdown_table(list(rows[0]), [list(row.values()) for row in rows]),
        markdown_text(" ".join(sentences)),
        *(markdown_text(f"({n}) Not comparable: {why}.") for n, why in enumerate(reasons, 1)),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _cells(
    table: Table,
    results: Sequence[Result],
    result: Result,
    label: str | None,
    reasons: list[str],
    paired: list[str],
) -> Iterator[tuple[str, str]]:
    """One line's cells, each with its column's title."""
    measured, published = result.measured[label], result.published.get(label, {})
    yield "Variant", result.row.name
    yield "Folds", str(result.folds)
    if label is not None:
        yield "Label", label
    for figure in figures_of(table):
        yield TITLES[figure], _percent(measured.get(figure))
        if figure == "ua":
            yield "95% interval", " to ".join(map(_percent, measured["intervals"]["ua"]))
    yield from zip(PAIRED, paired, strict=False)
    if any(other.published for other in results):
        numbers = ", ".join(str(reasons.index(reason) + 1) for reason in result.caveats)
        marks = numbers and f" ({numbers})"
        for figure in figures_of(table):
            text = f"{100 * published[figure]:g}{marks}" if figure in published else NONE
            yield f"Published {TITLES[figure]}", text


def _percent(fraction: float | None) -> str:
    return NONE if fraction is None else f"{100 * fraction:.1f}"
