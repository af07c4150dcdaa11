"""The records that every source of data yields, and that training reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ser_plugins.corpora.fingerprints import Fingerprint

Gender = Literal["female", "male"]

SECOND_COPY = "a second copy"
DISPUTED = "its raters did not agree"
LABEL = "label"  # The task of predicting classes. Every other task is a rating.


class _Numbers(dict[str, float]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


@dataclass(frozen=True, slots=True)
class Clip:
    """A labelled file, or its stretch from `start` to `end` seconds."""

    path: Path
    label: str  # Empty if it has only ratings, or if its votes tie.
    speaker: str | None = None
    gender: Gender | None = None
    start: float | None = None
    end: float | None = None
    split: str | None = None  # "train", "valid" or "test", where the data comes split.
    digest: str = ""  # Of the decoded audio. The check fills this and the duration.
    duration: float = 0.0
    origin: str = field(default="", compare=False)  # Its row in a manifest, for messages.
    channel: int | None = None  # Counting from 1. None is the mix.
    corpus: str = field(default="", compare=False)  # The name of its corpus, folder or manifest.
    warning: str | None = field(default=None, compare=False)  # What is missing of damaged audio.
    speech_seconds: float = field(default=0.0, compare=False)  # As the check found them.
    # Its recording stays on one side of a split, and its speaker's name holds only there.
    split_by_recording: bool = field(default=False, compare=False, kw_only=True)
    # The check fills these too. They show which clips share audio.
    file_digest: str = field(default="", compare=False, repr=False)
    fingerprint: Fingerprint | None = field(default=None, compare=False, repr=False)
    ratings: Mapping[str, float] = field(default_factory=dict, kw_only=True)  # Raters' means.
    # Each label's count or share, where raters voted. `label` is then the majority.
    votes: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("ratings", "votes"):
            object.__setattr__(self, name, _Numbers(getattr(self, name)))

    @property
    def known_speaker(self) -> str | None:
        """The speaker, if the name means the same person in every recording."""
        return None if self.split_by_recording else self.speaker


class LeftOut(NamedTuple):
    """A file that is not used, and why."""

    path: Path
    reason: str


class Fault(NamedTuple):
    """A file or a row that cannot be read. It stops a run, unless the user skips bad files."""

    path: Path
    reason: str
    origin: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.origin, str(self.path), self.reason)))


Entry = Clip | LeftOut | Fault


@dataclass(frozen=True)
class Dataset:
    """Checked clips, with what a reader of their scores must know."""

    name: str
    clips: list[Clip]
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    synthetic: bool = False
    licences: dict[str, str] = field(default_factory=dict)  # By source, where it has one.
    standard_folds: list[list[str]] = field(default_factory=list)  # Test speakers, by fold.

    @property
    def licence(self) -> str | None:
        """Every licence that applies, each once."""
        each = (part for terms in self.licences.values() for part in terms.split("; "))
        return "; ".join(dict.fromkeys(each)) or None

    @property
    def labels(self) -> list[str]:
        return sorted({clip.label for clip in self.clips} - {""})

    @property
    def rating_names(self) -> list[str]:
        return sorted({name for clip in self.clips for name in clip.ratings})

    @property
    def speaker_independent(self) -> bool:
        """Whether every clip's speaker is known. A fold says whether its split is, too."""
        return all(clip.known_speaker for clip in self.clips)


@dataclass(frozen=True)
class Fold:
    train: list[Clip]
    valid: list[Clip]
    test: list[Clip]
    notes: list[str] = field(default_factory=list)
    speaker_independent: bool = True
