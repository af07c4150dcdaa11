"""Writing CSV and Markdown, with text escaped so that it is not read as a formula or markup."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any, TextIO

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(stream: TextIO, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Write a header, then each row as it arrives. Open a file with `newline=""`.

    Text that would be read as a formula gets a leading apostrophe. A missing value is empty.
    """
    writer = csv.writer(stream)
    writer.writerow(map(_cell, columns))
    for row in rows:
        writer.writerow(_cell(row.get(column)) for column in columns)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(markdown_text, line))} |" for line in lines)


def markdown_text(text: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"[\\`*_~$&<>\[\]|]", r"\\\g<0>", " ".join(text.split()))


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, Number):
        return value
    text = str(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
