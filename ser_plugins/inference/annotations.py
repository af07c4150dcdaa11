"""A timeline as subtitles, or as a Praat annotation. Both are UTF-8 text."""

import html
from collections.abc import Iterable, Sequence

from praatio.utilities.textgrid_io import getTextgridAsStr

from ser_plugins.inference.timeline import Stretch


def clock(seconds: float) -> str:
    """
    >>> clock(3661.5)
    '01:01:01.500'
    """
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def webvtt(stretches: Iterable[Stretch]) -> str:
    """A cue for each stretch, whose voice is its channel, and a note for a warning."""
    cues = ["WEBVTT\n"]
    for stretch in stretches:
        voice = f"<v channel {stretch.channel}>" if stretch.channel else ""
        text = html.escape(_one_line(stretch.label), quote=False)
        cues.append(f"{clock(stretch.start)} --> {clock(stretch.end)}\n{voice}{text}\n")
        if stretch.warning:
            cues.append(f"NOTE Warning: {html.escape(_one_line(stretch.warning), quote=False)}\n")
    return "\n".join(cues)


def textgrid(stretches: Sequence[Stretch], seconds: float = 0.0) -> str:
    """An interval tier for each channel with speech and for a warning, `seconds` long."""
    seconds = max([seconds, *(stretch.end for stretch in stretches)])
    intervals = {
        f"channel {channel}" if channel else "emotion": [
            (s.start, s.end, _one_line(s.label)) for s in stretches if s.channel == channel
        ]
        for channel in channels_of(stretches)
    }
    if stretches and (warning := stretches[-1].warning):
        intervals["warning"] = [(0, seconds, _one_line(warning))]
    span = {"xmin": 0, "xmax": seconds}
    tiers = [
        {"class": "IntervalTier", "name": name, "entries": entries, **span}
        for name, entries in intervals.items()
    ]
    return getTextgridAsStr({"tiers": tiers, **span}, "long_textgrid", includeBlankSpaces=True)


def channels_of(stretches: Iterable[Stretch]) -> list[int | None]:
    """The channels with speech, in order, or the mix."""
    return [*sorted({stretch.channel for stretch in stretches if stretch.channel})] or [None]


def _one_line(label: str | None) -> str:
    return " ".join((label or "").split())
