"""A timeline as subtitles, or as a Praat annotation. Both are UTF-8 text."""

import html
from collections.abc import Iterable, Iterator, Sequence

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
    tiers = {
        f"channel {channel}" if channel else "emotion": list(
            _intervals((s for s in stretches if s.channel == channel), seconds)
        )
        for channel in channels_of(stretches)
    }
    if stretches and (warning := stretches[-1].warning):
        tiers["warning"] = [(0, seconds, _one_line(warning))]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_span(0, seconds)]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        tier = ['class = "IntervalTier"', f'name = "{name}"', *_span(0, seconds)]
        tier.append(f"intervals: size = {len(intervals)}")
        for index, (start, end, text) in enumerate(intervals, 1):
            quoted = text.replace('"', '""')
            tier += [f"intervals [{index}]:", *_indent([*_span(start, end), f'text = "{quoted}"'])]
        lines += _indent([f"item [{number}]:", *_indent(tier)])
    return "\n".join([*lines, ""])


def channels_of(stretches: Iterable[Stretch]) -> list[int | None]:
    """The channels with speech, in order, or the mix."""
    return [*sorted({stretch.channel for stretch in stretches if stretch.channel})] or [None]


def _intervals(stretches: Iterable[Stretch], seconds: float) -> Iterator[tuple[float, float, str]]:
    """A tier has no holes: a pause is an interval with no text."""
    reached = 0.0
    for stretch in stretches:
        if reached < stretch.start:
            yield reached, stretch.start, ""
        yield stretch.start, stretch.end, _one_line(stretch.label)
        reached = stretch.end
    if reached < seconds:
        yield reached, seconds, ""


def _span(start: float, end: float) -> list[str]:
    return [f"xmin = {start}", f"xmax = {end}"]


def _indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _one_line(label: str | None) -> str:
    return " ".join((label or "").split())
