"""The arithmetic of the report's charts. The templates draw them, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Point = tuple[float, float]


class Axis:
    """About five round ticks that span `values`, at least `finest` apart."""

    def __init__(self, values: Sequence[float], finest: float = 0.01, form: str = "g") -> None:
        low, high = min(values), max(values)
        rough = max((high - low) / 5, finest, high / 1000)
        decade = 10 ** math.floor(math.log10(rough))
        step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= rough)
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        if first == last:  # a flat line: make room below it, unless it lies at zero
            first, last = (first - 1, last) if first else (0, 1)
        self.ticks = {n * step: format(n * step, form) for n in range(first, last + 1)}
        self.low, self.high = first * step, last * step

    def place(self, value: float, length: float) -> float:
        return round(float((value - self.low) / (self.high - self.low) * length), 1)


class Curve(NamedTuple):
    """One fold's figure by epoch, and the point at which validation stopped it."""

    fold: int
    points: list[Point]
    kept: Point | None


def learning_curves(folds: Sequence[Mapping[str, Any]]) -> dict[str, list[Curve]]:
    """Each fold's `train_loss`, and its validation `log_loss` and `ua`, where it has them."""
    curves = {name: list(_curves(folds, name)) for name in ("train_loss", "log_loss", "ua")}
    return {name: own for name, own in curves.items() if own}


def _curves(folds: Sequence[Mapping[str, Any]], name: str) -> Iterator[Curve]:
    for number, fold in enumerate(folds, start=1):
        values = {row["epoch"]: (row | (row["valid"] or {})).get(name) for row in fold["history"]}
        if points := [(x, y) for x, y in values.items() if y is not None]:
            kept = next((point for point in points if point[0] == fold["epochs"]), None)
            yield Curve(number, points, kept)
