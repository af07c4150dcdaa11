"""Matching two sets of predictions clip by clip, and the units that a paired test may swap."""

import filecmp
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError

CHECKED_COPIES = 200
MAX_BLOCKS = 1000

Keys = Callable[[Sequence[Clip]], Sequence[Hashable]]


class Units(NamedTuple):
    """Groups of clips that are taken to be independent of one another."""

    kind: str  # such as "speakers"
    of_clip: np.ndarray  # each clip's unit, counting from 0

    @property
    def size(self) -> int:
        return int(self.of_clip.max()) + 1

    def blocks(self) -> np.ndarray:
        """`of_clip`, with very many units in random blocks, which keeps a test valid and fast."""
        if self.size <= MAX_BLOCKS:
            return self.of_clip
        return np.random.default_rng(0).permutation(self.size)[self.of_clip] % MAX_BLOCKS


def match_clips(
    a: Sequence[Clip], b: Sequence[Clip], labels: bool = True
) -> tuple[list[int], list[str]]:
    """The place in `b` of each clip of `a`, and notes. Raises DataError if the clips differ.

    Clips are known by their audio where both sides have digests, and otherwise by their paths.
    Their ratings must agree, and with `labels` their labels.
    """
    by_audio = all(clip.digest for clip in (*a, *b))
    ways: list[Keys] = [_digests] if by_audio else [_paths, _relative_paths]
    faults = []
    for keys in ways:
        in_a, in_b = _places(keys(a)), _places(keys(b))
        if in_a.keys() == in_b.keys():
            order = [in_b[key] for key in in_a]
            pairs = [(one, b[place]) for one, place in zip(a, order, strict=True)]
            _check_targets(pairs, labels)
            if keys is not _relative_paths:
                return order, []
            _check_copies(pairs)
            return order, ["The clips lie in different folders, and were matched by name."]
        only_a = [a[place] for key, place in in_a.items() if key not in in_b]
        only_b = [b[place] for key, place in in_b.items() if key not in in_a]
        faults.append((only_a, only_b))
    only_a, only_b = min(faults, key=lambda fault: len(fault[0]))
    parts = [f"{len(a) - len(only_a):,} in both"] + [
        f"{len(clips):,} only in {side}, such as {_describe(clips[0])}"
        for side, clips in (("A", only_a), ("B", only_b))
        if clips
    ]
    if by_audio and {*_paths(only_a)} & {*_paths(only_b)}:
        parts.append("some have the same path but other audio")
    raise DataError(f"the test clips differ: {'; '.join(parts)}")


def find_units(clips: Sequence[Clip], by_speaker: bool) -> Units:
    """Speakers; for a clip without one, its recording; and clips, if that leaves only one unit."""
    recordings = [str(clip.path) for clip in clips]
    if by_speaker and any(clip.speaker for clip in clips):
        names = [clip.speaker or path for clip, path in zip(clips, recordings, strict=True)]
        if len(set(names)) > 1:
            known = all(clip.speaker for clip in clips)
            return Units("speakers" if known else "speakers and recordings", _numbered(names))
    if len(set(recordings)) == 1:
        return Units("clips", np.arange(len(clips)))
    return Units(
        "recordings" if len(set(recordings)) < len(clips) else "clips", _numbered(recordings)
    )


def _numbered(names: Sequence[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.array([numbers[name] for name in names])


def _places(keys: Sequence[Hashable]) -> dict[Hashable, int]:
    """A key that comes again is matched with its next occurrence."""
    seen: Counter[Hashable] = Counter()
    places: dict[Hashable, int] = {}
    for place, key in enumerate(keys):
        places[key, seen[key]] = place
        seen[key] += 1
    return places


def _digests(clips: Sequence[Clip]) -> list[Hashable]:
    return [clip.digest for clip in clips]


def _paths(clips: Sequence[Clip]) -> list[Hashable]:
    return [(str(clip.path), clip.start or 0, clip.end, clip.channel) for clip in clips]


def _relative_paths(clips: Sequence[Clip]) -> list[Hashable]:
    """Paths below the folder that holds all of a corpus's clips, whichever system wrote them."""
    paths = [str(clip.path).replace("\\", "/").split("/") for clip in clips]
    depths = {}
    for corpus in {clip.corpus for clip in clips}:
        own = (path for path, clip in zip(paths, clips, strict=True) if clip.corpus == corpus)
        levels = zip(*(path[:-1] for path in own), strict=False)
        depths[corpus] = len([*takewhile(lambda names: len(set(names)) == 1, levels)])
    return [
        (*path[depths[clip.corpus] :], clip.start or 0, clip.end, clip.channel)
        for path, clip in zip(paths, clips, strict=True)
    ]


def _check_copies(pairs: Sequence[tuple[Clip, Clip]]) -> None:
    """Where both folders still exist, a sample of their files must be equal."""
    for one, other in pairs[:: 1 + len(pairs) // CHECKED_COPIES]:
        if (
            one.path.is_file()
            and other.path.is_file()
            and not filecmp.cmp(one.path, other.path, shallow=False)
        ):
            raise DataError(f"the test clips differ: {other.path} is not a copy of {one.path}")


def _check_targets(pairs: Sequence[tuple[Clip, Clip]], labels: bool) -> None:
    for one, other in pairs:
        for name in one.ratings.keys() & other.ratings.keys():
            if not np.isclose(one.ratings[name], other.ratings[name]):
                raise DataError(f"the test clips differ: {_describe(one)} has another {name} in B")
    if changed := [(one, other) for one, other in pairs if labels and one.label != other.label]:
        one, other = changed[0]
        raise DataError(
            f"the test clips differ: {len(changed):,} with another label, such as"
            f" {_describe(one)}, which is {one.label} in A and {other.label} in B"
        )


def _describe(clip: Clip) -> str:
    stretch = f" from {clip.start or 0:g} s" if clip.start or clip.end else ""
    return f"{clip.path}{stretch}{f', channel {clip.channel}' if clip.channel else ''}"
