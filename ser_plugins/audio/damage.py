"""Counting the audio that is missing from a damaged file, and wording the warning."""

import math
from dataclasses import dataclass


@dataclass
class Damage:
    """What is missing from `start` to `end`. All times are in seconds.

    Attributes:
        silenced: The total length of the holes that were filled with silence.
        skipped: That of the holes that were left out, since the format has no timestamps.
        first_hole: When the first hole begins.
        is_corrupt: Some packets could not be decoded, or were lost.
        stated_end: Where the file should have ended, if it ends early. Infinite if it does not say.
    """

    start: float
    end: float
    silenced: float = 0.0
    skipped: float = 0.0
    first_hole: float | None = None
    is_corrupt: bool = False
    stated_end: float = 0.0

    def add_hole(self, start: float, end: float, is_corrupt: bool, skipped: float = 0.0) -> None:
        start, end = max(start, self.start), min(end, self.end)
        if start < end:
            self.silenced += end - start
            self.skipped += skipped
            self.is_corrupt |= is_corrupt
            self.first_hole = start if self.first_hole is None else self.first_hole

    def warning(self, reached: float) -> str | None:
        """One sentence on what is missing, given the time at which the sound ended."""
        cut = max(min(self.stated_end, self.end) - reached, 0)
        if self.first_hole is None and not cut:
            return None
        if cut == math.inf:
            before = f", as are {_seconds(self.silenced)} before that" if self.silenced else ""
            return f"the file is cut off or damaged: all after {reached:.1f} s is missing{before}"
        lost = max(cut, self.skipped)
        total = min(reached, self.end) + lost - self.start
        missing = self.silenced + lost
        amount = f"{_seconds(missing)} of {total:.1f} s {'is' if missing < 0.1 else 'are'} missing"
        if self.first_hole is None:
            return f"the file is {'damaged at its end' if self.is_corrupt else 'cut off'}: {amount}"
        fault = "is damaged" if self.is_corrupt or cut else "has gaps"
        return f"the file {fault}: {amount}, the first at {self.first_hole:.1f} s"


def _seconds(length: float) -> str:
    return f"{length:.1f} s" if length >= 0.1 else "less than 0.1 s"
