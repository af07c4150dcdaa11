"""Each row of a table against its baseline row, by the paired test of `ser compare`."""

from collections.abc import Sequence

from ser_plugins.errors import DataError
from ser_plugins.evaluation.comparison import Difference, compare
from ser_plugins.studies.design import Table
from ser_plugins.studies.results import Result


def against_baseline(
    table: Table, results: Sequence[Result]
) -> tuple[list[Difference | None], list[str]]:
    """Each result's difference in UA, if it has one, and the sentences that explain them."""
    differences: list[Difference | None] = [None] * len(results)
    if table.by_class:
        return differences, []
    variants = table.baselines or [table.rows[0].variant]
    candidates = [result for result in results if result.row.variant in variants]
    notes = []
    for place, result in enumerate(results):
        alike = [other for other in candidates if other.folds == result.folds] or candidates
        baseline = max(alike, key=lambda other: other.measured[None]["ua"])
        if baseline is result:
            continue
        try:
            found = compare(baseline.predictions, result.predictions)
        except DataError:
            notes.append(f"{result.title} has other test clips than the baseline.")
            continue
        differences[place] = found.figures["ua"]
        notes += [f"The baseline is “{baseline.title}”, paired by {found.paired_by}.", *found.notes]
    if sum(map(bool, differences)) > 1:
        notes.append("The p-values are not corrected for the number of rows.")
    return differences, list(dict.fromkeys(notes))
