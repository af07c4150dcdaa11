"""What a prediction returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Prediction:
    """The likeliest emotion and each one's probability. Without speech: None, and no scores.

    An ensemble also gives the prediction of each of its `members`.
    """

    label: str | None
    scores: dict[str, float]
    members: dict[str, "Prediction"] = field(default_factory=dict)
