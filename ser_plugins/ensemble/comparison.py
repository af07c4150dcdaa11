"""The scores of the members and the rules, and how many of each member's errors they avoid."""

from collections.abc import Iterator, Mapping
from typing import Any

from ser_plugins.evaluation.metrics import score
from ser_plugins.evaluation.predictions import Predictions


def compare(
    members: Mapping[str, Predictions], rules: Mapping[str, Predictions], rule: str
) -> dict[str, Any]:
    """Scores on the same clips. `corrects` counts each member's errors that a row got right."""
    right = {name: tested.labelled.correct for name, tested in members.items()}

    def against_members(tested: Predictions) -> dict[str, Any]:
        own = tested.labelled.correct
        corrects = {name: int((own & ~other).sum()) for name, other in right.items()}
        return score(tested) | {"errors": int((~own).sum()), "corrects": corrects}

    return {
        "rule": rule,
        "members": {name: against_members(tested) for name, tested in members.items()},
        "rules": {name: against_members(tested) for name, tested in rules.items()},
    }


def tabulate(comparison: Mapping[str, Any]) -> Iterator[str]:
    """The lines of a table, with a row for each member and each rule."""
    members, rules = comparison["members"], comparison["rules"]
    rows = [*members.items(), *rules.items()]
    width = max(len(name) for name, _ in rows)
    yield "Members and rules on the test clips, with how many of each member's errors they avoid:"
    yield "  ".join(
        [" " * width, *(f"{title:>6}" for title in ("UA", "WA", "F1", "errors")), *members]
    )
    for name, row in rows:
        figures = [f"{row[figure]:6.1%}" for figure in ("ua", "wa", "macro_f1")]
        counts = [f"{count:{len(other)}}" for other, count in row["corrects"].items()]
        yield "  ".join([name.ljust(width), *figures, f"{row['errors']:6}", *counts])
    yield f"The saved model's rule is {comparison['rule']}."
