"""Reading Praat's TextGrids, in their long and short text forms."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from ser_plugins.corpora.annotations.segments import ALL_LABELS_COUNT, Reading, Segment, read_text
from ser_plugins.corpora.tiers import EMOTION, Tier
from ser_plugins.errors import DataError

COLUMNS = ("label",)
# The number of tiers, and then the number of entries in each.
_SIZES = re.compile(r'(?:<exists>|"(?:Interval|Text)Tier"(?:.*\n){4})\D*(\d+)')


def recognises(file: Path) -> bool:
    return file.suffix.lower() == ".textgrid"


def read(file: Path, columns: Mapping[str, str]) -> Reading:
    tiers, wanted = _tiers(file), columns.get("label")
    is_labelled = False
    for found in tiers:
        tier = _tier(found["name"], wanted)
        if found["class"] != "IntervalTier":
            yield f"The tier {found['name']!r} is not read, since points have no length."
        elif tier is None:
            yield f"The tier {found['name']!r} is not read."
        else:
            is_labelled = True
            for number, (start, end, label) in enumerate(found["entries"], start=1):
                if label:  # An empty interval is a pause.
                    origin = f"tier {found['name']!r}, interval {number}"
                    yield Segment(origin, label, float(start), float(end), tier)
    if not is_labelled:
        raise DataError(
            f"has no interval tier named {wanted or 'emotion, speaker NAME or channel N'}, only "
            f"{[tier['name'] for tier in tiers]}: rename one, or give --columns label=TIER"
        )
    yield ALL_LABELS_COUNT


def _tier(name: str, wanted: str | None) -> Tier | None:
    if not wanted:
        return Tier.named(name)
    if name == wanted:
        return Tier.named(name) or Tier()
    return Tier.named(name.replace(wanted, EMOTION, 1)) if name.startswith(f"{wanted}@") else None


def _tiers(file: Path) -> list[dict[str, Any]]:
    with file.open("rb") as stream:
        if stream.read(8) == b"ooBinary":
            raise DataError("is a binary TextGrid: in Praat, choose Save as text file")
    text = read_text(file).strip() + "\n"  # praatio drops a last line that has no line end.
    try:
        tiers: list[dict[str, Any]] = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    except (PraatioException, ValueError, LookupError, AttributeError):
        raise DataError("is damaged, or is no TextGrid in the long or short text form") from None
    # praatio does not notice a file that is cut off.
    if [*map(int, _SIZES.findall(text))] != [len(tiers), *(len(t["entries"]) for t in tiers)]:
        raise DataError("does not hold the tiers and intervals that it declares: is it cut off?")
    return tiers
