"""One clip from what several raters said of it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from ser_plugins.corpora.records import Clip, Entry, Fault
from ser_plugins.corpora.vocabulary import label_key, speaker_key
from ser_plugins.errors import DataError


def winners(votes: Mapping[str, float]) -> list[str]:
    """The labels with the most votes."""
    most = max(votes.values(), default=0)
    return [label for label, count in votes.items() if count > most * (1 - 1e-9)]


def with_votes(clip: Clip, votes: Iterable[tuple[str, float]]) -> Clip:
    """Votes for one label add up. The majority is the clip's label, and a tie gives none."""
    totals = defaultdict[str, float](float)
    for label, count in sorted(votes):
        totals[label] += count
    top = winners(totals)
    return replace(clip, label=top[0] if len(top) == 1 else "", votes=totals)


def relabel(clip: Clip, rename: Callable[[str], str]) -> Clip:
    if clip.votes:
        return with_votes(clip, ((rename(label), n) for label, n in clip.votes.items()))
    return replace(clip, label=clip.label and rename(clip.label))


def labels_of(clip: Clip) -> list[str]:
    """Every label that anybody gave the clip."""
    return list(clip.votes or filter(None, [clip.label]))


def pool_rows(listings: Sequence[list[Entry]], told: bool, has_raters: bool) -> Iterator[str]:
    """Join, in place, the manifests' rows that repeat a clip for several raters, and say so.

    Without `told`, a few repeated rows are slips. Many are votes if a column names the raters,
    and may otherwise be stretches whose times were missed.
    """
    clips = [entry for entries in listings for entry in entries if isinstance(entry, Clip)]
    rows = defaultdict(list)
    for clip in clips:
        rows[_place(clip)].append(clip)
    if not (repeated := [same for same in rows.values() if same[1:]]):
        return
    are_many = len(clips) - len(rows) >= max(3, len(clips) / 3)
    if told or (are_many and has_raters) or any(clip.ratings or clip.votes for clip in clips):
        for entries in listings:
            entries[:] = [
                _pooled(rows.pop(_place(entry))) if isinstance(entry, Clip) else entry
                for entry in entries
                if not isinstance(entry, Clip) or _place(entry) in rows
            ]
        yield f"Clips with several rows, each read as one rater's: {len(repeated):,}."
    elif are_many:
        _refuse_disagreement(repeated)
    elif has_raters:
        yield f"Clips with several rows: {len(repeated):,}. --raters_votes counts those as votes."


def _place(clip: Clip) -> Hashable:
    return clip.path, clip.start, clip.end, clip.channel


def _pooled(rows: list[Clip]) -> Entry:
    clip = rows[0]
    if not rows[1:]:
        return clip
    known: dict[str, Any] = {}
    for field in ("speaker", "gender", "split"):
        values = [value for row in rows if (value := getattr(row, field))]
        if len(set(map(speaker_key, values))) > 1:
            reason = f"its rows differ in their {field}: {', '.join(sorted(set(values)))}"
            return Fault(clip.path, reason, clip.origin)
        known[field] = values[0] if values else None
    names = {name for row in rows for name in row.ratings}
    ratings = {n: fmean(r.ratings[n] for r in rows if n in r.ratings) for n in sorted(names)}
    votes = [(label, row.votes.get(label, 1)) for row in rows for label in labels_of(row)]
    return with_votes(replace(clip, ratings=ratings, **known), votes)


def _refuse_disagreement(repeated: list[list[Clip]]) -> None:
    for first, *others in repeated:
        for other in others:
            if label_key(other.label) != label_key(first.label):
                raise DataError(
                    f"{other.origin}: gives the clip of {first.origin} another label, and many "
                    "clips have several rows. If these are raters' votes, give --raters_votes; "
                    "if they are stretches, give --columns start=NAME,end=NAME"
                )
