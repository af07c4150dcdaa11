"""Tier names, which carry a segment's speaker and channel through every annotation format."""

import re
from typing import NamedTuple

EMOTION, WARNING = "emotion", "warning"
_NAME = re.compile(
    r"emotions?|(?:speaker[ :]+|emotions?@)(?P<speaker>.+?)(?:, *channel *(?P<side>\d+))?"
    r"|channel *(?P<channel>\d+)",
    re.IGNORECASE,
)


class Tier(NamedTuple):
    speaker: str | None = None
    channel: int | None = None

    @property
    def name(self) -> str:
        """
        >>> Tier().name, Tier("Ann", 2).name
        ('emotion', 'speaker Ann, channel 2')
        """
        parts = (f"{key} {value}" for key, value in self._asdict().items() if value)
        return " ".join(", ".join(parts).split()) or EMOTION

    @classmethod
    def named(cls, name: str) -> "Tier | None":
        """The tier of that name, or of ELAN's `emotion@Ann`. Any other name gives None."""
        if not (found := _NAME.fullmatch(" ".join(name.split()))):
            return None
        channel = found["side"] or found["channel"]
        return cls(found["speaker"], int(channel) if channel else None)
