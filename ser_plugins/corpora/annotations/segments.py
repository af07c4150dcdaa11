"""What the reader of each annotation format yields."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ser_plugins.corpora.sheets import INVISIBLE
from ser_plugins.corpora.tiers import Tier


class Segment(NamedTuple):
    """A labelled region, or a whole recording where it has no times."""

    origin: str  # Its place in its file, for messages.
    label: str = ""
    start: float | None = None
    end: float | None = None
    tier: Tier = Tier()
    url: str | None = None  # Of its recording. None means the one named like the file.
    left_out: str | None = None  # Why it is not used.
    fault: str | None = None  # Why it cannot be read.


Reading = Iterator[Segment | str]  # A string is a remark on how the file was read.

ALL_LABELS_COUNT = (
    "TextGrids and label tracks do not record what was checked, so every label in them is used, "
    "including any uncorrected one from `ser predict`."
)


def read_text(file: Path, errors: str = "strict") -> str:
    """Praat writes UTF-16, with a byte order mark, once a file has any non-ASCII character."""
    with file.open("rb") as stream:
        is_utf16 = stream.read(2) in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
    return INVISIBLE.sub("", file.read_text("utf-16" if is_utf16 else "utf-8", errors))
