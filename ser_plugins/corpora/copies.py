"""Finding the fingerprints that hold the same audio, without comparing every pair."""

from collections.abc import Iterator, Sequence

import numpy as np

from ser_plugins.corpora.fingerprints import FRAME_SECONDS, Fingerprint, is_same_audio

_NEIGHBOURS = 4  # Of each key, itself among them. This bounds the comparisons.
_RADIUS = 0.35
_SLACK = 5.0  # The k-d tree's `eps`: a neighbour may be 1 + this many times too far.


def align_copies(fingerprints: Sequence[Fingerprint]) -> list[tuple[int, float]]:
    """For each fingerprint, the number of its cluster of copies, and its start there, in s."""
    places = [(number, 0.0) for number in range(len(fingerprints))]
    members = {number: [number] for number in range(len(fingerprints))}
    for one, other, lag in _matches(fingerprints):
        (kept, start), (moved, other_start) = places[one], places[other]
        shift = start + lag * FRAME_SECONDS - other_start
        if len(members[kept]) < len(members[moved]):
            kept, moved, shift = moved, kept, -shift
        for number in members[moved]:
            places[number] = kept, places[number][1] + shift
        members[kept] += members.pop(moved)
    return places


def _matches(fingerprints: Sequence[Fingerprint]) -> Iterator[tuple[int, int, int]]:
    """Just enough pairs to connect all copies, each with the frames by which the second lags."""
    from scipy.cluster.hierarchy import DisjointSet

    if not fingerprints:
        return
    frames, peaks, keys = zip(*fingerprints, strict=True)
    owners = np.repeat(range(len(peaks)), list(map(len, peaks))).tolist()
    times, points = np.concatenate(peaks).tolist(), np.concatenate(keys)
    copies = DisjointSet(range(len(peaks)))
    searched = queries = np.arange(len(points))
    # Many close copies fill each other's nearest neighbours. So search again with one of them only.
    while len(queries):
        repeats: list[int] = []
        for key, near in _near_pairs(points, queries, searched):
            one, other, lag = owners[key], owners[near], times[key] - times[near]
            if not copies.connected(one, other):
                if not is_same_audio(frames[one], frames[other], lag):
                    continue
                copies.merge(one, other)
                yield one, other, lag
            repeats += key, near
        searched = np.setdiff1d(searched, repeats[1::2])
        queries = np.intersect1d(searched, repeats[::2])


def _near_pairs(
    points: np.ndarray, queries: np.ndarray, searched: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Each pair once, the lower number first."""
    from scipy.spatial import KDTree

    tree = KDTree(points[searched], leafsize=32)
    _, found = tree.query(points[queries], _NEIGHBOURS, eps=_SLACK, distance_upper_bound=_RADIUS)
    rows, columns = np.nonzero(found < tree.n)
    pairs = np.sort([queries[rows], searched[found[rows, columns]]], axis=0)
    return zip(*np.unique(pairs[:, pairs[0] != pairs[1]], axis=1).tolist(), strict=True)
