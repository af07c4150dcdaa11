"""What a prediction returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prediction:
    """The likeliest emotion and every emotion's probability. Without speech: None, and no scores."""

    label: str | None
    scores: dict[str, float]
