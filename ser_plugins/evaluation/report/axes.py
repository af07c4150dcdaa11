"""The arithmetic of the report's charts. The templates draw them, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Point = tuple[float, float]


class Axis:
    """About five round ticks that span `values`, at least `finest` apart."""

    def __init__(self, values: Sequence[float], finest: float = 0.01, form: str = "g") -> None:
        from matplotlib.ticker import MaxNLocator

        high = max(math.ceil(max(values) / finest), 1)
        low = min(math.floor(min(values) / finest), math.floor(0.999 * high))  # below a flat line
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=True).tick_values(low, high)
        self.ticks = {n * finest: format(n * finest, form) for n in map(int, ticks)}
        self.low, self.high = min(self.ticks), max(self.ticks)

    def place(self, value: float, length: float) -> float:
        return round(float((value - self.low) / (self.high - self.low) * length), 1)


class Curve(NamedTuple):
    """One fold's figure by epoch, and the point at which validation stopped it."""

    fold: int
    points: list[Point]
    kept: Point | None


def learning_curves(folds: Sequence[Mapping[str, Any]]) -> dict[str, list[Curve]]:
    """Each fold's `train_loss`, and its validation figures, where it has them."""
    names = ("train_loss", "log_loss", "ua", "mean_ccc")
    curves = {name: list(_curves(folds, name)) for name in names}
    return {name: own for name, own in curves.items() if own}


def _curves(folds: Sequence[Mapping[str, Any]], name: str) -> Iterator[Curve]:
    for number, fold in enumerate(folds, start=1):
        values = {row["epoch"]: (row | (row["valid"] or {})).get(name) for row in fold["history"]}
        if points := [(x, y) for x, y in values.items() if y is not None]:
            kept = next((point for point in points if point[0] == fold["epochs"]), None)
            yield Curve(number, points, kept)
