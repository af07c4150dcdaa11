"""Whether two models differ on the same clips: a sign-flip permutation test, paired by speaker."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import false_discovery_control

from ser_plugins.errors import DataError
from ser_plugins.evaluation import ratings
from ser_plugins.evaluation.calibration import CONFIDENCE_BINS, confidence_bins
from ser_plugins.evaluation.intervals import LEVEL, _figures
from ser_plugins.evaluation.pairing import Units, find_units, match_clips
from ser_plugins.evaluation.predictions import Predictions

FIGURES = ("ua", "wa", "macro_f1", "ece", "log_loss")
ALPHA = round(1 - LEVEL, 9)
EXACT_UNITS = 13  # up to here every swap is tried, and beyond it as many random ones


class Difference(NamedTuple):
    a: float
    b: float
    interval: tuple[float, float] | None  # of b - a, or None if the units are too few to bound it
    p_value: float  # two-sided

    @property
    def change(self) -> float:
        return self.b - self.a

    @property
    def significant(self) -> bool:
        return self.p_value <= ALPHA

    def cells(self, scale: float = 100, digits: int = 1) -> list[str]:
        """The change, its interval and the p-value, as a table shows them."""
        values = (self.change, *(self.interval or ()))
        change, *bounds = (f"{scale * value:+z.{digits}f}" for value in values)
        p_value = "<0.001" if self.p_value < 0.001 else f"{self.p_value:.3f}"
        return [change, " to ".join(bounds) or "unbounded", p_value]


@dataclass(frozen=True)
class Comparison:
    figures: dict[str, Difference]  # as `metrics.score` names them
    recalls: dict[str, Difference]  # by label
    moved: list[str]  # the labels whose recall differs, at a false discovery rate of ALPHA
    clips: int
    paired_by: str
    units: int
    notes: list[str]
    ratings: dict[str, dict[str, Difference]] = field(default_factory=dict)  # by name, by figure

    @property
    def too_few(self) -> bool:
        """Whether no result at all could be significant."""
        return _smallest_p_value(self.units) > ALPHA


def compare(a: Predictions, b: Predictions, *, by_speaker: bool = True) -> Comparison:
    """B less A, on the same clips in any order. Raises DataError if the clips differ.

    If the models are alike, swapping their answers for any speaker is as likely as what was seen.
    Without `by_speaker`, recordings are swapped, and the result holds only for these speakers.
    """
    has_classes = bool(a.labelled.clips and b.labelled.clips)
    names = [name for name in a.rated_names if name in b.rated_names]
    if not (has_classes or names):
        raise DataError("the two results share neither classes nor a rating")
    order, notes = match_clips(a.clips, b.clips, has_classes)
    b = b.select(np.array(order))
    units, other_units = (find_units(side.clips, by_speaker) for side in (a, b))
    if len({*zip(units.of_clip, other_units.of_clip, strict=True)}) > min(
        units.size, other_units.size
    ):
        notes.append("A and B disagree on the speakers, so the one with fewer was followed.")
        units = min(units, other_units, key=lambda found: found.size)
    if unshared := sorted({*a.labels, *a.ratings} ^ {*b.labels, *b.ratings}):
        notes.append(f"Only one of the models can answer {', '.join(unshared)}.")

    blocks, notes = units.blocks(), notes + _unit_notes(units)
    rated = {name: _compare_rating(a, b, name, blocks) for name in names}
    by_class = _compare_classes(a, b, blocks) if has_classes else ({}, {}, [])
    return Comparison(*by_class, len(order), units.kind, units.size, notes, rated)


def _compare_rating(
    a: Predictions, b: Predictions, name: str, blocks: np.ndarray
) -> dict[str, Difference]:
    rows = ~np.isnan(a.rated(name) + b.rated(name))
    if not rows.any():
        raise DataError(f"no clip has its {name} in both results")
    sums_a, sums_b = (ratings.block_moments(x.select(rows), name, blocks[rows]) for x in (a, b))
    shares = sums_a[:, :1] / sums_a[:, 0].sum()
    differences = _test(sums_a, sums_b, ratings.figures_of, shares)
    return dict(zip(ratings.FIGURES, differences, strict=True))


def _compare_classes(
    a: Predictions, b: Predictions, blocks: np.ndarray
) -> tuple[dict[str, Difference], dict[str, Difference], list[str]]:
    blocks = blocks[[bool(clip.label) for clip in a.clips]]
    tested = sorted({clip.label for clip in a.labelled.clips})
    sums_a, sums_b = (_sums(side.labelled, tested, blocks) for side in (a, b))
    clips = sums_a[:, : len(tested)]
    of_class = clips / clips.sum(0)
    balanced, plain = of_class.mean(1), clips.sum(1) / clips.sum()
    shares = np.column_stack([balanced, plain, balanced, plain, balanced, of_class])
    differences = _test(sums_a, sums_b, partial(_scores, classes=len(tested)), shares)
    figures = dict(zip(FIGURES, differences, strict=False))
    recalls = dict(zip(tested, differences[len(FIGURES) :], strict=True))
    adjusted = np.atleast_1d(false_discovery_control([each.p_value for each in recalls.values()]))
    moved = [label for label, p_value in zip(tested, adjusted, strict=True) if p_value <= ALPHA]
    return figures, recalls, moved


def _sums(predictions: Predictions, tested: list[str], blocks: np.ndarray) -> np.ndarray:
    """[blocks, sums]: clips, answers, hits and loss by class, then overconfidence by bin."""
    labels, targets, correct = predictions.labels, predictions.targets, predictions.correct
    columns = [labels.index(label) for label in tested]

    def total(keys: np.ndarray, values: np.ndarray | int, width: int) -> np.ndarray:
        sums = np.zeros((blocks.max() + 1, width))
        np.add.at(sums, (blocks, keys), values)
        return sums

    by_class = (targets, 1), (predictions.predicted, 1), (targets, correct)
    parts = [
        total(keys, values, len(labels))[:, columns]
        for keys, values in (*by_class, (targets, -np.log(predictions.likelihoods)))
    ]
    confidences = predictions.confidences
    gaps = total(confidence_bins(confidences), confidences - correct, CONFIDENCE_BINS)
    return np.hstack([*parts, gaps])


def _scores(sums: np.ndarray, classes: int) -> np.ndarray:
    """[draws, sums] to [draws, FIGURES and then the recalls]."""
    clips, answers, hits, losses, gaps = np.split(sums, classes * np.arange(1, 5), axis=1)
    accuracies, recalls = np.split(_figures(clips, answers, hits), [3], axis=1)
    ece, log_loss = np.abs(gaps).sum(1) / clips.sum(1), (losses / clips).mean(1)
    return np.column_stack([accuracies, ece, log_loss, recalls])


def _test(
    a: np.ndarray, b: np.ndarray, score: Callable[[np.ndarray], np.ndarray], shares: np.ndarray
) -> list[Difference]:
    """`score` turns sums into figures, and `shares` has each block's share of each figure."""
    swaps = _swaps(len(a))
    exchanged = swaps @ (b - a)
    scores_a, scores_b = score(a.sum(0) + exchanged), score(b.sum(0) - exchanged)
    changes = scores_b - scores_a
    # Swapping some units takes twice their part out of the change. Over their share of the figure,
    # that part estimates the change, and the estimates' quantiles invert the test (Hartigan, 1969).
    parts = ((changes[0] - changes) / 2).round(12)
    shares = swaps @ shares
    p_values = (2 * np.minimum((parts <= 0).mean(0), (parts >= 0).mean(0))).clip(max=1)
    rank = int(ALPHA / 2 * len(swaps))
    low, negated_high = (
        np.partition(
            np.divide(sign * parts, shares, out=np.full_like(parts, -np.inf), where=shares > 0),
            rank,
            axis=0,
        )[rank]
        for sign in (1, -1)
    )
    rows = np.column_stack([scores_a[0], scores_b[0], low, 0 - negated_high, p_values]).tolist()
    return [
        Difference(of_a, of_b, (low, high) if np.isfinite(low) else None, p_value)
        for of_a, of_b, low, high, p_value in rows
    ]


def _swaps(units: int) -> np.ndarray:
    """[draws, units] of 0 and 1. The first draw swaps nothing."""
    if units <= EXACT_UNITS:
        return (np.arange(2**units)[:, None] >> np.arange(units) & 1).astype(float)
    swaps = np.random.default_rng(0).integers(2, size=(2**EXACT_UNITS, units), dtype=bool)
    swaps[0] = False
    return swaps.astype(float)


def _smallest_p_value(units: int) -> float:
    return 2 / 2 ** min(units, EXACT_UNITS)


def _unit_notes(units: Units) -> list[str]:
    notes = []
    if units.kind != "speakers":
        notes.append(
            f"The test is paired by {units.kind}, not by speaker alone. Where they share a voice,"
            " the result may not hold for other speakers."
        )
    if (smallest := _smallest_p_value(units.size)) > ALPHA:
        notes.append(
            f"Too few {units.kind}: with {units.size}, no p-value can be below {smallest:.2g} and"
            f" no {LEVEL:.0%} interval is bounded."
        )
    return notes
