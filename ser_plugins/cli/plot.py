"""A timeline as a picture: the waveform, and under it a lane for each emotion and rating."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ser_plugins.audio import stream_audio
from ser_plugins.audio.envelope import envelope
from ser_plugins.inference.annotations import channels_of
from ser_plugins.inference.timeline import Stretch
from ser_plugins.serving.colours import label_colours

_INK, _FAINT = "#3b4252", "#d5d9e0"
_WAVE = 1.3  # Half the waveform's height, in lanes.
_MINUTES_FROM = 600  # Seconds.

Scales = Mapping[str, Sequence[float]]


def plot_timeline(
    path: Path, stretches: Sequence[Stretch], labels: Sequence[str], scales: Scales | None = None
) -> Figure:
    """A panel for each channel. A bar's height is a probability, or a place on a rating's scale."""
    channels, scales = channels_of(stretches), scales or {}
    height = 0.7 + len(channels) * (1.1 + 0.3 * (len(labels) + len(scales)))
    figure = Figure(figsize=(10, height), dpi=130, layout="constrained")
    panels = figure.subplots(len(channels), sharex=True, squeeze=False)[:, 0]
    outlines = [envelope(stream_audio(path, channel=channel)) for channel in channels]
    unit = 60 if outlines[0][1] > _MINUTES_FROM else 1
    name = path.name.encode(errors="replace").decode()
    for axes, channel, (peaks, seconds) in zip(panels, channels, outlines, strict=True):
        own = [stretch for stretch in stretches if stretch.channel == channel]
        _draw(axes, own, labels, scales, peaks, seconds, unit)
        title = f"{name}, channel {channel}" if channel else name
        axes.set_title(title, loc="left", color=_INK, fontsize=11, parse_math=False)
    panels[-1].set_xlabel("minutes" if unit == 60 else "seconds", color=_INK)
    for warning in filter(None, (stretch.warning for stretch in stretches)):
        figure.supxlabel(f"Warning: {warning}", color=_INK, fontsize=9, parse_math=False, wrap=True)
    return figure


def _draw(
    axes: Axes,
    stretches: Sequence[Stretch],
    labels: Sequence[str],
    scales: Scales,
    peaks: np.ndarray,
    seconds: float,
    unit: float,
) -> None:
    colours = label_colours(labels)
    times = np.linspace(0, seconds, len(peaks))
    wave = times / unit, 1.1 + _WAVE * (1 - peaks), 1.1 + _WAVE * (1 + peaks)
    axes.fill_between(*wave, color=_FAINT, linewidth=0.5)
    for label, colour in colours.items():
        spoken = np.zeros(len(times), bool)
        for stretch in stretches:
            if stretch.label == label:
                spoken |= (stretch.start <= times) & (times <= stretch.end)
        axes.fill_between(*wave, where=spoken.tolist(), color=colour, linewidth=0.5)

    edges = [0, *(edge / unit for stretch in stretches for edge in (stretch.start, stretch.end))]
    lanes = {label: [s.scores[label] for s in stretches] for label in labels}
    for name, (low, high) in scales.items():
        heights = [(s.ratings[name] - low) / (high - low) for s in stretches]
        lanes[f"{name}, {low:.3g} to {high:.3g}"] = heights
    for lane, (title, heights) in enumerate(lanes.items()):
        tops = [top for height in heights for top in (-lane, 0.85 * height - lane)]
        axes.axhline(-lane, color=_FAINT, linewidth=0.8, zorder=0)
        axes.stairs(tops, edges, baseline=-lane, fill=True, color=colours.get(title, _INK))

    axes.set_yticks(0.35 - np.arange(len(lanes)), [*lanes], parse_math=False)
    axes.set(xlim=(0, seconds / unit), ylim=(0.9 - len(lanes), 1.2 + 2 * _WAVE))
    axes.tick_params(left=False, color=_FAINT, labelcolor=_INK)
    axes.spines[:].set_visible(False)
