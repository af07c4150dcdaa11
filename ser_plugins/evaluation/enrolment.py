"""The gain in UA from speaker enrolment, on test speakers' clips other than the enrolled ones."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ser_plugins.evaluation.predictions import Predictions

DRAWS = 10
SIZES = (5, 20)
FEWEST_TESTED = 5

# For each kind of enrolment and each label: [clips tested, right without it, right with it].
Tally = dict[str, list[list[int]]]


def tally_enrolment(
    plain: Predictions, classify: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Tally:
    """`classify(tested, enrolled)` takes two sets of clip numbers, and returns class numbers."""
    targets = plain.targets
    counts = defaultdict[str, np.ndarray](lambda: np.zeros((len(plain.labels), 3), int))
    for kind, enrolled, tested in _trials(plain):
        truth = targets[tested]
        answers = np.stack([truth, plain.predicted[tested], classify(tested, enrolled)], axis=1)
        np.add.at(counts[kind], truth, answers == truth[:, None])
    return {kind: table.tolist() for kind, table in counts.items()}


def score_enrolment(folds: Sequence[Tally]) -> dict[str, dict[str, float]]:
    """UA without and with each kind of enrolment, on the same clips."""
    scores = {}
    for kind in dict.fromkeys(kind for fold in folds for kind in fold):
        table = np.sum([fold[kind] for fold in folds if kind in fold], axis=0)
        tested = table[table[:, 0] > 0]
        plain, enrolled = (tested[:, 1:] / tested[:, :1]).mean(0).tolist()
        scores[kind] = {"plain_ua": plain, "ua": enrolled}
    return scores


def _trials(plain: Predictions) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    random = np.random.default_rng(0)
    by_speaker = defaultdict(list)
    for index, clip in enumerate(plain.clips):
        if clip.speaker:
            by_speaker[clip.speaker].append(index)
    for own in by_speaker.values():
        # Half of the neutral clips stay in the test: they are what such an enrolment could harm.
        neutral = [index for index in own if plain.clips[index].label.lower() == "neutral"]
        kinds = [(f"{size} clips", own, size) for size in SIZES]
        for kind, pool, size in [*kinds, ("neutral clips", neutral, len(neutral) // 2)]:
            if 0 < size <= len(own) - FEWEST_TESTED:
                for _ in range(DRAWS):
                    enrolled = random.choice(pool, size, replace=False)
                    yield kind, enrolled, np.setdiff1d(own, enrolled)
