"""How much each clip counts in training, and which labels it counts against."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ser_plugins.corpora import Clip

ENOUGH_CLIPS = 30  # for each label; a corpus with fewer counts for less


def balanced_weights(segments: Sequence[Clip]) -> list[float]:
    """A weight for each segment, given its clip. Each label of each corpus gets one total."""
    cells = Counter((clip.corpus, clip.label) for clip in segments)
    sizes = Counter(clip.corpus for clip in set(segments))
    labels = Counter(corpus for corpus, _ in cells)
    shares = {
        corpus: min(1, size / labels[corpus] / ENOUGH_CLIPS) for corpus, size in sizes.items()
    }
    weights = np.array([shares[clip.corpus] / cells[clip.corpus, clip.label] for clip in segments])
    return (weights / weights.mean()).tolist()


def label_masks(clips: Sequence[Clip], labels: Sequence[str]) -> list[list[bool]]:
    """For each clip and label, whether training scores that label for the clip.

    A label that the clip's corpus lacks is masked, as its annotators could not choose it. It stays
    if no corpus has both it and the clip's label, or nothing would separate the two.
    """
    offered = defaultdict(set)
    for clip in clips:
        offered[clip.corpus].add(clip.label)
    met = {(one, other) for own in offered.values() for one in own for other in own}
    return [
        [label in offered[clip.corpus] or (clip.label, label) not in met for label in labels]
        for clip in clips
    ]
