"""A survey of the data, for reading before training on it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import TYPE_CHECKING

from ser_plugins.audio import sample_rate_of
from ser_plugins.corpora.loading import nothing_found, survey
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.overlap import SharedAudio
from ser_plugins.corpora.records import Clip, Dataset, Fault

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_EXAMPLES = 10  # Files listed under a heading. Damaged and unreadable ones are all listed.


@dataclass(frozen=True)
class Inspection:
    dataset: Dataset
    faults: list[Fault]  # These would stop training.
    sample_rates: Counter[int]  # Files, by the rate at which they are stored.
    duplicates: list[list[Clip]]  # Kept clips that hold the same audio.
    speechless: list[Clip]
    clipped: list[Clip]
    remarks: list[str]  # How the input was taken: the columns used, the spellings joined.


def inspect_dataset(options: DataOptions) -> Inspection:
    """Run the check that training runs, and report bad files instead of raising."""
    dataset, findings, remarks = survey(options)
    return Inspection(
        dataset=dataset,
        faults=findings.faults,
        sample_rates=Counter(map(sample_rate_of, {clip.path for clip in dataset.clips})),
        duplicates=list(SharedAudio(dataset.clips).copies()),
        speechless=[clip for clip in dataset.clips if not clip.speech_seconds],
        clipped=[clip for clip in dataset.clips if clip.digest in findings.clipped],
        remarks=remarks,
    )


def print_inspection(inspection: Inspection, console: "Console | None" = None) -> None:
    from rich.console import Console
    from rich.text import Text

    console = console or Console()
    clips = inspection.dataset.clips
    console.print(Text("\n".join(_summary(inspection))), soft_wrap=True)
    if len({clip.corpus for clip in clips}) > 1:
        console.print(_counts(clips, "corpus"))
    for field in ("label", "speaker", "gender", "split"):
        if any(getattr(clip, field) for clip in clips):
            console.print(_counts(clips, field))
    for heading, lines in _findings(inspection):
        if lines:
            console.print(Text(f"\n{heading}", style="bold"))
            console.print(Text("\n".join(f"  {line}" for line in lines)), soft_wrap=True)


def _summary(inspection: Inspection) -> Iterator[str]:
    dataset = inspection.dataset
    durations = [clip.duration for clip in dataset.clips]
    yield f"{dataset.name}: {len(durations):,} clips, {sum(durations) / 60:,.1f} minutes"
    if durations:
        shortest, middle, longest = min(durations), median(durations), max(durations)
        yield f"Durations: {shortest:.2f} to {longest:.2f} s, median {middle:.2f} s"
        rates = sorted(inspection.sample_rates.items())
        yield "Files by sample rate: " + ", ".join(f"{n:,} at {rate} Hz" for rate, n in rates)
    for name in dataset.rating_names:
        values = [clip.ratings[name] for clip in dataset.clips if name in clip.ratings]
        span = f"{min(values):.4g} to {max(values):.4g}, mean {fmean(values):.4g}"
        yield f"Ratings of {name}: {len(values):,} clips, {span}"
    if votes := [clip.votes.values() for clip in dataset.clips if clip.votes]:
        share = fmean(max(counts) / sum(counts) for counts in votes)
        yield f"Votes: {len(votes):,} clips, {share:.1%} of them for the leading label"
    if dataset.licence:
        yield f"Licence: {dataset.licence}"


def _counts(clips: list[Clip], field: str) -> "Table":
    from rich.table import Column, Table
    from rich.text import Text

    durations = defaultdict(list)
    for clip in clips:
        durations[getattr(clip, field) or "(unknown)"].append(clip.duration)
    table = Table(field, Column("clips", justify="right"), Column("minutes", justify="right"))
    for name, seconds in sorted(durations.items()):
        table.add_row(Text(name), f"{len(seconds):,}", f"{sum(seconds) / 60:,.1f}")
    return table


def _findings(inspection: Inspection) -> Iterator[tuple[str, Sequence[object]]]:
    yield "How it was read", inspection.remarks
    yield "Notes", inspection.dataset.notes
    by_reason = defaultdict(list)
    for path, reason in inspection.dataset.left_out:
        by_reason[reason].append(str(path))
    for reason, paths in by_reason.items():
        yield _examples(f"Left out, {reason}", paths)
    yield _examples("Same audio", (" = ".join(map(_place, same)) for same in inspection.duplicates))
    yield _examples("No speech detected", map(_place, inspection.speechless))
    yield _examples("Clipped", map(_place, inspection.clipped))
    damaged = [f"{_place(c)}: {c.warning}" for c in inspection.dataset.clips if c.warning]
    yield f"Damaged, and used as far as it decodes: {len(damaged):,}", damaged
    summary = nothing_found(inspection.dataset.clips, inspection.faults)
    yield f"Unreadable: {len(inspection.faults):,}", [summary] if summary else inspection.faults


def _examples(heading: str, lines: Iterable[str]) -> tuple[str, list[str]]:
    shown = list(lines)
    heading = f"{heading}: {len(shown):,}"
    if len(shown) > _EXAMPLES:
        shown[_EXAMPLES:] = [f"and {len(shown) - _EXAMPLES:,} more"]
    return heading, shown


def _place(clip: Clip) -> str:
    channel = f", channel {clip.channel}" if clip.channel else ""
    return f"{clip.path}{channel}" + (f" from {clip.start:g} s" if clip.start else "")
