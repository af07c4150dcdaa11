"""A timeline as subtitles, or as a file for an annotation tool. All are UTF-8 text."""

import html
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from praatio.utilities.textgrid_io import getTextgridAsStr

from ser_plugins.corpora.tiers import EMOTION, WARNING, Tier
from ser_plugins.inference import describe_ratings
from ser_plugins.inference.timeline import Stretch


def clock(seconds: float) -> str:
    """
    >>> clock(3661.5)
    '01:01:01.500'
    """
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def webvtt(stretches: Iterable[Stretch]) -> str:
    """A cue for each stretch, whose voice is its speaker and channel, and a note for a warning."""
    cues = ["WEBVTT\n"]
    for stretch in stretches:
        tier = _tier(stretch)
        voice = f"<v {html.escape(tier.name, quote=False)}>" if any(tier) else ""
        text = html.escape(_text(stretch), quote=False)
        cues.append(f"{clock(stretch.start)} --> {clock(stretch.end)}\n{voice}{text}\n")
        if stretch.warning:
            cues.append(f"NOTE Warning: {html.escape(_one_line(stretch.warning), quote=False)}\n")
    return "\n".join(cues)


def textgrid(stretches: Sequence[Stretch], seconds: float = 0.0) -> str:
    """An interval tier for each speaker and channel, for each rating, and for a warning."""
    seconds = max([seconds, *(stretch.end for stretch in stretches)])
    intervals = {
        name: sorted(
            (s.start, s.end, _one_line(s.label)) for s in stretches if _tier(s).name == name
        )
        for name in _tier_names(stretches) or [EMOTION]
        if all(stretch.label for stretch in stretches)  # a model of ratings alone gives none
    }
    for stretch in sorted(stretches, key=lambda stretch: stretch.start):
        for name, value in stretch.ratings.items():
            tier = intervals.setdefault(f"{name}{_whose(stretch)}", [])
            tier.append((stretch.start, stretch.end, f"{value:.2f}"))
    if warning := _warning(stretches):
        intervals[WARNING] = [(0, seconds, warning)]
    span = {"xmin": 0, "xmax": seconds}
    tiers = [
        {"class": "IntervalTier", "name": name, "entries": entries, **span}
        for name, entries in intervals.items()
    ]
    return getTextgridAsStr({"tiers": tiers, **span}, "long_textgrid", includeBlankSpaces=True)


def audacity(stretches: Sequence[Stretch]) -> str:
    """A region label for each stretch, as in `angry [speaker Ann]`. A warning is a point label.

    The ratings follow the label, as in `angry (arousal 4.10)`.
    """
    labels = [(0.0, 0.0, f"{WARNING}: {warning}")] if (warning := _warning(stretches)) else []
    for stretch in stretches:
        labels.append((stretch.start, stretch.end, _text(stretch) + _whose(stretch)))
    return "".join(f"{start:.6f}\t{end:.6f}\t{text}\n" for start, end, text in labels)


def label_studio(recording: Path, stretches: Sequence[Stretch], seconds: float) -> str:
    """A list of one task, whose prediction has a region for each stretch."""
    results = []
    for number, stretch in enumerate(stretches, start=1):
        labels = {"label": stretch.label, "tier": any(_tier(stretch)) and _tier(stretch).name}
        values: list[tuple[str, str, object]] = [
            *((control, "labels", [label]) for control, label in labels.items() if label),
            *((name, "number", rating) for name, rating in stretch.ratings.items()),
        ]
        results += [  # Results with one id are one region.
            {
                "id": f"region{number}",
                "from_name": control,
                "to_name": "audio",
                "type": kind,
                "original_length": seconds,
                "value": {"start": stretch.start, "end": stretch.end, kind: value},
            }
            for control, kind, value in values
        ]
    data = {
        "audio": _local_files_url(recording),
        "tiers": [{"value": name} for name in _tier_names(stretches) if name != EMOTION],
        WARNING: _warning(stretches),
    }
    task = {"data": data, "predictions": [{"model_version": "ser", "result": results}]}
    return json.dumps([task], indent=2, ensure_ascii=False) + "\n"


class AnnotationFormat(NamedTuple):
    """`write(recording, stretches, seconds)` gives the text of one recording's file."""

    suffix: str
    write: Callable[[Path, Sequence[Stretch], float], str]


FORMATS: dict[str, AnnotationFormat] = {
    "vtt": AnnotationFormat(".vtt", lambda recording, stretches, seconds: webvtt(stretches)),
    "textgrid": AnnotationFormat(
        ".TextGrid", lambda recording, stretches, seconds: textgrid(stretches, seconds)
    ),
    "audacity": AnnotationFormat(".txt", lambda recording, stretches, seconds: audacity(stretches)),
    "labelstudio": AnnotationFormat(".json", label_studio),
}


def channels_of(stretches: Iterable[Stretch]) -> list[int | None]:
    """The channels with speech, in order, or the mix."""
    return [*sorted({stretch.channel for stretch in stretches if stretch.channel})] or [None]


def _tier(stretch: Stretch) -> Tier:
    return Tier(stretch.speaker, stretch.channel)


def _whose(stretch: Stretch) -> str:
    return f" [{_tier(stretch).name}]" if any(_tier(stretch)) else ""


def _text(stretch: Stretch) -> str:
    ratings = describe_ratings(stretch.ratings)
    has_both = stretch.label and ratings
    return _one_line(f"{stretch.label} ({ratings})" if has_both else stretch.label or ratings)


def _tier_names(stretches: Iterable[Stretch]) -> list[str]:
    tiers = sorted(map(_tier, stretches), key=lambda tier: (tier.channel or 0, tier.speaker or ""))
    return list(dict.fromkeys(tier.name for tier in tiers))


def _warning(stretches: Iterable[Stretch]) -> str:
    return _one_line(next((stretch.warning for stretch in stretches if stretch.warning), None))


def _local_files_url(recording: Path) -> str:
    """The document root is the working directory, or the file system's for a file outside it."""
    path = Path(os.path.normpath(recording.absolute()))  # A link is served under its own name.
    root = Path.cwd() if path.is_relative_to(Path.cwd()) else path.anchor
    return f"/data/local-files/?d={quote(os.fsencode(path.relative_to(root).as_posix()))}"


def _one_line(label: str | None) -> str:
    return " ".join((label or "").split())
