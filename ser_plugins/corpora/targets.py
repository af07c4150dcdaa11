"""The columns of a manifest that hold what is predicted: labels, votes and ratings."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from ser_plugins.corpora.columns import COLUMNS, RATER, match_columns, required_columns
from ser_plugins.corpora.records import LABEL
from ser_plugins.corpora.sheets import Columns, Table, find_column, missing_column
from ser_plugins.corpora.vocabulary import EMOTION_WORDS, caseless, is_emotion, is_missing, plain
from ser_plugins.errors import DataError

_NUMBERED_RATER = rf"({RATER}|r|a)(\d+)"
_RATERS_LABEL = rf"(label|emotion)?({RATER})(\d+|[a-z])(label|emotion)?"
_NESTED = re.compile(r"""[\[{]\s*[{"']""")  # JSON, or Python's way to print a list.


def required_targets(given: Mapping[str, str], tasks: Sequence[str]) -> Columns:
    """What a header must hold. Of several tasks, a table may lack all but one."""
    required = dict(required_columns(given))
    if tuple(tasks) == (LABEL,) and not given.keys() & {LABEL, "votes"}:
        required[LABEL] = (*COLUMNS[LABEL], _RATERS_LABEL, "|".join(EMOTION_WORDS))
    return required


class Targets:
    """Reads each row's label, votes and ratings. `positions` are the columns of each."""

    def __init__(self, table: Table, given: Mapping[str, str], tasks: Sequence[str]) -> None:
        self.table = table
        found = {task: self._rating_columns(task, given) for task in tasks if task != LABEL}
        self.ratings = {task: columns for task, columns in found.items() if columns}
        self.positions = self._label_columns(given) if LABEL in tasks else {}
        self.positions |= self.ratings
        if tasks and not self.positions:
            names = COLUMNS.get(tasks[0], tasks[:1])
            raise missing_column(table.name, table.header, tasks[0], names)
        labels = self.positions.get(LABEL, [])
        self.has_signs = any("+" in table.column(at) for at in labels)  # Then `-` is a class.
        self._counted = _label_names(table, self.positions.get("votes", []), given.get("votes", ""))

    def label_and_votes(self, cells: Sequence[str]) -> tuple[str, Mapping[str, float]]:
        """One column gives a label, and several give votes."""
        votes = defaultdict[str, float](float)
        for at, name in self._counted.items():
            if (count := self._number(cells, at, "count") or 0) < 0:
                raise DataError(f"the count {cells[at]} in {self.table.header[at]!r} is negative")
            votes[name] += count
        columns = self.positions.get(LABEL, [])
        for at in columns:
            if _NESTED.match(cells[at]):
                raise DataError(
                    "the label is a list or an object: give each row one label, as text"
                )
            if not is_missing(cells[at]) or (cells[at] == "-" and self.has_signs):
                votes[cells[at]] += 1
        if len(columns) == 1:
            return next(iter(votes), ""), {}
        return "", {label: count for label, count in votes.items() if count}

    def mean_ratings(self, cells: Sequence[str]) -> Iterator[tuple[str, float]]:
        for name, columns in self.ratings.items():
            numbers = [self._number(cells, at, "rating") for at in columns]
            if given := [number for number in numbers if number is not None]:
                yield name, fmean(given)

    def _number(self, cells: Sequence[str], at: int, kind: str) -> float | None:
        if is_missing(cells[at]):
            return None
        if (number := finite_number(cells[at])) is None:
            raise DataError(
                f"the {kind} {cells[at]!r} in {self.table.header[at]!r} is not a finite number "
                "such as 3.5 (leave the cell empty if it is unknown)"
            )
        return number

    def _rating_columns(self, task: str, given: Mapping[str, str]) -> list[int]:
        name = plain(task)
        if task in given:
            columns = match_columns(self.table, task, given[task])
        elif (at := find_column(self.table.name, self.table.header, task, [task])) is not None:
            columns = [at]
        else:
            columns = self._named(f"{_NUMBERED_RATER}{name}|{name}{_NUMBERED_RATER}")
        for at in columns:
            if (cells := self._filled(at)) and all(finite_number(cell) is None for cell in cells):
                raise DataError(
                    f"{self.table.name}: the column {self.table.header[at]!r} holds text, such as "
                    f"{cells[0]!r}, and a rating is a number. For classes, give --tasks label "
                    "and --columns label=NAME"
                )
        return columns

    def _label_columns(self, given: Mapping[str, str]) -> dict[str, list[int]]:
        for column in ("votes", LABEL):
            if column in given:
                return {column: match_columns(self.table, column, given[column])}
        at = find_column(self.table.name, self.table.header, LABEL, COLUMNS[LABEL])
        if at is not None:
            return {LABEL: [at]}
        if not self.ratings and len(raters := self._named(_RATERS_LABEL)) > 1:
            cells = [cell for at in raters for cell in self._filled(at)]
            if any(finite_number(cell) is None for cell in cells):  # Numbers may be ratings.
                return {LABEL: raters}
        emotions = [at for at, name in enumerate(self.table.header) if is_emotion(name)]
        emotions = [at for at in emotions if [at] not in self.ratings.values()]
        return {"votes": emotions} if len(emotions) > 1 and self._are_votes(emotions) else {}

    def _are_votes(self, columns: list[int]) -> bool:
        """Shares have a fixed sum, and counts are whole and often 0, unlike intensities."""
        rows = [[finite_number(row.cells[at]) or 0.0 for at in columns] for row in self.table.rows]
        numbers = {number for row in rows for number in row}
        are_counts = 0 in numbers and len(numbers) > 1 and all(n.is_integer() for n in numbers)
        return are_counts or any(
            all(math.isclose(sum(row), whole, rel_tol=0.05) for row in rows if any(row))
            for whole in (1, 100)
        )

    def _named(self, pattern: str) -> list[int]:
        names = map(plain, self.table.header)
        return [at for at, name in enumerate(names) if re.fullmatch(pattern, name)]

    def _filled(self, at: int) -> list[str]:
        return [cell for cell in self.table.column(at) if not is_missing(cell)]


def _label_names(table: Table, columns: list[int], given: str) -> dict[int, str]:
    """Each counted label is its column's name or, with `votes=n_*`, what the star stands for."""
    before, star, after = given.partition("*") if "+" not in given else ("", "", "")
    cut = slice(len(before), -len(after) or None) if star else slice(None)
    return {at: table.header[at][cut] or table.header[at] for at in columns}


def finite_number(text: str) -> float | None:
    try:
        number = float(caseless(text).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None
