"""Using a saved model. Start at `loading.open_model`, and then read `predictor.Predictor`."""

from dataclasses import dataclass, field

from ser_plugins.corpora.vocabulary import UNSURE


@dataclass(frozen=True)
class Prediction:
    """The likeliest emotion and each one's probability. Without speech: None, and no scores.

    An ensemble also gives the prediction of each of its `members`. Where the audio is damaged,
    `warning` says what is missing. `unfamiliar` speech is unlike the model's training data, and
    its probabilities are flatter. Its `distance` from that data is above 1; a model that cannot
    measure one gives None.
    """

    label: str | None
    scores: dict[str, float]
    members: dict[str, "Prediction"] = field(default_factory=dict)
    warning: str | None = None
    unfamiliar: bool = False
    distance: float | None = None

    @classmethod
    def of(cls, scores: dict[str, float], threshold: float = 0.0) -> "Prediction":
        """The likeliest label, or "unsure" if its probability is below `threshold`."""
        label = max(scores, key=scores.__getitem__)
        return cls(label if scores[label] >= threshold else UNSURE, scores)
