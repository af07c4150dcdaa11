"""Reading Audacity's label tracks: a start, an end and a text on each line, between tabs."""

import re
from collections.abc import Mapping
from pathlib import Path

from ser_plugins.corpora.annotations.segments import ALL_LABELS_COUNT, Reading, Segment, read_text
from ser_plugins.corpora.tiers import WARNING, Tier

COLUMNS = ()
_TIME = r" *(-?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?) *"  # Audacity reads either decimal mark.
_LINE = re.compile(rf"{_TIME}(?:\t{_TIME})?(?:\t([^\t]*)\s*)?")
# A table starts with a header, and none of its rows is just two times and a text.
_SIGN = re.compile(rf"\A\s*{_TIME}\t|^(\d+[.,]\d+\t){{2}}[^\t\n]*$", re.MULTILINE)
_WITH_TIER = re.compile(r"(.*?)\s*\[(.*)\](.*)")
_PREDICTED_RATINGS = re.compile(r" \([^()]+ -?\d+\.\d\d\)$")  # As `ser predict` adds to a label.


def recognises(file: Path) -> bool:
    is_text = file.suffix.lower() == ".txt"
    return is_text and bool(_SIGN.search(read_text(file, errors="replace")))


def read(file: Path, columns: Mapping[str, str]) -> Reading:
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        # A backslash starts the frequency range of the label above.
        if line.strip() and not line.startswith("\\"):
            yield _segment(f"line {number}", line)
    yield ALL_LABELS_COUNT


def _segment(origin: str, line: str) -> Segment:
    if not (fields := _LINE.fullmatch(line)):
        return Segment(origin, fault=f"{line[:80]!r} is not a start, an end and a label, with tabs")
    start, end = (float(time.replace(",", ".")) for time in (fields[1], fields[2] or fields[1]))
    label, tier = (fields[3] or "").strip(), Tier()
    if start == end and label.startswith(f"{WARNING}:"):
        return Segment(origin, left_out="a warning about the audio")
    if parts := _WITH_TIER.fullmatch(label):
        if parts[3] or (named := Tier.named(parts[2])) is None:
            fault = f"{label!r} does not end in a tier such as [speaker Ann, channel 2]"
            return Segment(origin, fault=fault)
        label, tier = parts[1], named
    return Segment(origin, _PREDICTED_RATINGS.sub("", label), start, end, tier)
