"""How much each clip counts in training, and which labels it counts against."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ser_plugins.corpora import Clip

ENOUGH_CLIPS = 30  # for each label; a corpus with fewer counts for less


def segment_weights(segments: Sequence[Clip]) -> list[float]:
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
    if no corpus has both it and the clip's label, or nothing would separate the two. A corpus
    of one label offered no choice, and stands for that label against all others.
    """
    offered = _labels_by_corpus(clips)
    met = {(one, other) for own in offered.values() for one in own for other in own}

    def is_scored(clip: Clip, label: str) -> bool:
        own = offered[clip.corpus]
        return label in own or len(own) == 1 or (clip.label, label) not in met

    return [[is_scored(clip, label) for label in labels] for clip in clips]


def familiar_corpora(clips: Sequence[Clip]) -> set[str]:
    """The corpora whose audio the model can be sure about.

    If only one has several labels, the model learns that all audio like the others' has their one
    label, and no left-out corpus can calibrate that.
    """
    offered = _labels_by_corpus(clips)
    varied = {corpus for corpus, own in offered.items() if len(own) > 1}
    return varied if len(varied) == 1 else set(offered)


def _labels_by_corpus(clips: Sequence[Clip]) -> dict[str, set[str]]:
    offered = defaultdict(set)
    for clip in clips:
        offered[clip.corpus].add(clip.label)
    return offered
