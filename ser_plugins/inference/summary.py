"""A timeline in one row for each speaker or channel."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ser_plugins.corpora.vocabulary import label_key
from ser_plugins.inference import BadRecording, Prediction
from ser_plugins.inference.timeline import Stretch


@dataclass(frozen=True)
class Summary:
    """The `seconds` that a speaker or a channel spoke, and the `shares` of them with each label.

    The `strongest` stretch is the most probable of those whose label is an emotion other than
    neutral. A silent recording has 0 seconds and no shares. `ratings` are means over that time.
    """

    path: str | None
    channel: int | None = None
    speaker: str | None = None
    seconds: float = 0.0
    shares: dict[str, float] = field(default_factory=dict)
    strongest: Stretch | None = None
    unfamiliar_share: float | None = None
    warning: str | None = None
    ratings: dict[str, float] = field(default_factory=dict)


def summarize(timeline: Iterable[Prediction | BadRecording]) -> list[Summary | BadRecording]:
    """By channel and then by speaker. A bad recording gives its error alone."""
    tallies: dict[tuple[int, str], _Tally] = defaultdict(_Tally)
    recording = Summary(None)
    for result in timeline:
        if isinstance(result, BadRecording):
            return [result]
        recording = Summary(result.path, warning=result.warning)
        if isinstance(result, Stretch):
            tallies[result.channel or 0, result.speaker or ""].add(result)
    return [
        tally.summary(replace(recording, channel=channel or None, speaker=speaker or None))
        for (channel, speaker), tally in sorted(tallies.items())
    ] or [recording]


class _Tally:
    def __init__(self) -> None:
        self.seconds = self.unfamiliar = 0.0
        self.labelled: dict[str, float] = defaultdict(float)
        self.rated: dict[str, float] = defaultdict(float)
        self.strongest: Stretch | None = None

    def add(self, stretch: Stretch) -> None:
        seconds = stretch.end - stretch.start
        self.seconds += seconds
        self.unfamiliar += seconds * stretch.unfamiliar
        for label in stretch.scores:
            self.labelled[label] += seconds * (label == stretch.label)
        for name, rating in stretch.ratings.items():
            self.rated[name] += seconds * rating
        if stretch.label in stretch.scores and label_key(stretch.label) != "neutral":
            self.strongest = max(
                self.strongest or stretch, stretch, key=lambda s: max(s.scores.values())
            )

    def summary(self, whose: Summary) -> Summary:
        return replace(
            whose,
            seconds=round(self.seconds, 3),
            shares={label: seconds / self.seconds for label, seconds in self.labelled.items()},
            ratings={name: total / self.seconds for name, total in self.rated.items()},
            strongest=self.strongest,
            unfamiliar_share=self.unfamiliar / self.seconds,
        )
