"""Clips that must stay on one side of a split, and stratified draws of such groups."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ser_plugins.corpora.overlap import SharedAudio, file_of
from ser_plugins.corpora.records import Clip

_HELD_OUT_SHARE = 0.2
_ENOUGH_FOR_TWO = 6  # Groups, from which at least two are held out.
_ENOUGH_RECORDINGS = 5
_BLOCKS, _SMALLEST_BLOCK = 10, 5


class Group:
    """One speaker's clips or, where the speaker is unknown, one recording's and its copies'."""

    def __init__(self, rank: int, clips: list[Clip]) -> None:
        self.rank = rank
        self.clips = clips
        self.speaker = clips[0].known_speaker
        self.gender = clips[0].gender
        self.labels = {clip.label for clip in clips} - {""}


def group_clips(clips: list[Clip], shared: SharedAudio | None = None) -> list[Group]:
    """Group by speaker, or else by recording, joining groups that hold the same audio.

    A fold leaves out any audio that groups still share. `shared` saves a second search for copies.
    """
    shared = shared or SharedAudio(clips)
    # Stretches of one recording likely share a voice, so they are split only if recordings are few.
    whole_recordings = len(set(map(_recording, clips))) >= _ENOUGH_RECORDINGS

    def unit(clip: Clip) -> Hashable:
        is_whole = whole_recordings or clip.split_by_recording
        return clip.known_speaker or (_recording(clip), is_whole or clip.start)

    # Identical clips do not join their groups, which would change the folds of stored runs.
    links = [
        (unit(one), unit(other))
        for one, other in shared.links([clip for clip in clips if not clip.known_speaker])
        if one.digest != other.digest
    ]
    units = dict.fromkeys(map(unit, clips))
    same = [pair for pair in shared.same_speakers if all(name in units for name in pair)]
    joined = _join(list(units), links, same)
    members = defaultdict(list)
    for clip in clips:
        members[joined[unit(clip)]].append(clip)
    return [Group(rank, group) for rank, group in enumerate(members.values())]


def _recording(clip: Clip) -> Hashable:
    return clip.path if clip.start is None and clip.end is None else file_of(clip)


def _join(
    units: list[Hashable],
    overlapping: Sequence[tuple[Hashable, Hashable]],
    same: Sequence[tuple[Hashable, Hashable]],
) -> dict[Hashable, Hashable]:
    """Each unit's group. Sliding windows make one long chain, which is cut into blocks."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

    numbers = {unit: number for number, unit in enumerate(units)}
    ends = np.array([[numbers[a], numbers[b]] for a, b in [*overlapping, *same]], int).reshape(
        -1, 2
    )
    graph = coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(units),) * 2).tocsr()
    _, chain_of = connected_components(graph, directed=False)
    chains = defaultdict(list)
    for number in reverse_cuthill_mckee(graph):  # This order keeps neighbours together.
        chains[chain_of[number]].append(units[number])
    speakers = {speaker for pair in same for speaker in pair}
    size = max(_SMALLEST_BLOCK, len(units) // _BLOCKS)
    return {
        unit: (name, 0 if unit in speakers else place * (len(chain) // size) // len(chain))
        for name, chain in chains.items()
        for place, unit in enumerate(chain)
    }


def stratified_folds(groups: list[Group], folds: int, rng: random.Random) -> list[list[Group]]:
    """Each fold's test groups, stratified by label and gender."""
    ordered = [group for stratum in _strata(groups, rng) for group in stratum]
    return [ordered[fold::folds] for fold in range(folds)]


def draw_held_out(groups: list[Group], rng: random.Random) -> list[Group]:
    """About a fifth of the groups, with every label and both genders where that can be.

    Each label keeps one group for training, so the result may be empty.
    """
    wanted = max(round(_HELD_OUT_SHARE * len(groups)), 2 if len(groups) >= _ENOUGH_FOR_TWO else 1)
    groups_with = Counter(label for group in groups for label in group.labels)
    uncovered = set(groups_with)
    genders = {group.gender for group in groups if group.gender and wanted > 1}
    taken: dict[Group, None] = {}

    def can_take(group: Group) -> bool:
        return group not in taken and all(groups_with[label] > 1 for label in group.labels)

    def gain(group: Group) -> int:
        return len(group.labels & uncovered) + (group.gender in genders) if can_take(group) else 0

    def take(group: Group) -> None:
        taken[group] = None
        groups_with.subtract(group.labels)
        uncovered.difference_update(group.labels)
        genders.discard(group.gender)

    order = _in_proportion(_strata(groups, rng), rng)
    while order and gain(best := max(order, key=gain)):
        take(best)
    for group in order:
        if len(taken) < wanted and can_take(group):
            take(group)
    return list(taken)


def _strata(groups: list[Group], rng: random.Random) -> list[list[Group]]:
    """Shuffled groups, by label where a group has only one, and by gender."""
    strata = defaultdict(list)
    for group in rng.sample(groups, len(groups)):
        label = min(group.labels) if len(group.labels) == 1 else ""
        strata[label, group.gender or ""].append(group)
    return [strata[key] for key in sorted(strata)]


def _in_proportion(strata: list[list[Group]], rng: random.Random) -> list[Group]:
    """Interleave the strata, so that any first n groups hold each in about its proportion."""
    places = {
        group: (index + rng.random()) / len(stratum)
        for stratum in strata
        for index, group in enumerate(stratum)
    }
    return sorted(places, key=places.__getitem__)
