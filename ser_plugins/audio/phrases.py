"""Finding the phrases in a recording as it arrives, in constant memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ser_plugins.audio.samples import SAMPLE_RATE, join
from ser_plugins.audio.voice_activity import FRAME, VoiceActivity

STEP = 12 * FRAME  # Samples for each call of the detector, 0.384 s.
_ONSET, _OFFSET = 0.5, 0.35  # Thresholds on the probability of speech: Silero's defaults.
# In frames of 32 ms.
_MARGIN = 5
_PAUSE = 2 * _MARGIN
_SHORTEST = 8 + 2 * _MARGIN
_LONGEST = 250
_CUT = slice(60, _LONGEST - 30)  # Where a phrase that runs too long may end.
PAUSE_SECONDS = _PAUSE * FRAME / SAMPLE_RATE
LEAST_SPEECH_SECONDS = _SHORTEST * FRAME / SAMPLE_RATE - PAUSE_SECONDS


class Phrase(NamedTuple):
    start: float
    end: float
    samples: np.ndarray
    channel: int | None = None
    speaker: str | None = None


class PhraseFinder:
    """A phrase ends at a pause or, before it passes 8 s, at the lowest probability of speech.

    Audio is processed in fixed steps, so the result does not depend on the chunk sizes.
    """

    def __init__(self) -> None:
        self._activity = VoiceActivity()
        self._pending = join([])
        self._processed = 0
        self._frames: list[np.ndarray] = []  # The phrase so far, or the margin before the next.
        self._probabilities: list[float] = []
        self._speaking = False
        self._quiet = 0  # Frames since the last speech.

    @property
    def seconds(self) -> float:
        """The length of the audio that has been processed."""
        return self._processed / SAMPLE_RATE

    def feed(self, samples: np.ndarray) -> Iterator[list[Phrase]]:
        """For each step that these samples complete, the phrases that ended in it."""
        while len(samples) >= (missing := STEP - len(self._pending)):
            step = join([self._pending, samples[:missing]])
            self._pending, samples = join([]), samples[missing:]
            yield list(self._step(step))
        self._pending = join([self._pending, samples])

    def finish(self) -> list[Phrase]:
        """The phrases that end with the recording."""
        ended = list(self._step(self._pending)) if len(self._pending) else []
        return ended + self.ongoing()

    def ongoing(self) -> list[Phrase]:
        """The phrase that is being spoken, if there is one and it is long enough."""
        return self._phrase(len(self._frames) - max(self._quiet - _MARGIN, 0))

    def _step(self, samples: np.ndarray) -> Iterator[Phrase]:
        frames = np.split(samples, range(FRAME, len(samples), FRAME))
        for frame, probability in zip(frames, self._activity(samples).tolist(), strict=True):
            self._processed += len(frame)
            self._frames.append(frame)
            self._probabilities.append(probability)
            if probability >= (_OFFSET if self._speaking else _ONSET):
                self._speaking, self._quiet = True, 0
            else:
                self._quiet += 1

            if self._speaking and self._quiet == _PAUSE:
                yield from self.ongoing()
                self._speaking = False
            if not self._speaking:
                self._drop_frames(-_MARGIN)
            elif len(self._frames) == _LONGEST:
                cut = _CUT.start + int(np.argmin(self._probabilities[_CUT]))
                yield from self._phrase(cut)
                self._drop_frames(cut)

    def _phrase(self, frames: int) -> list[Phrase]:
        if frames < _SHORTEST:
            return []
        samples = join(self._frames[:frames])
        first = self._processed - sum(map(len, self._frames))
        return [Phrase(first / SAMPLE_RATE, (first + len(samples)) / SAMPLE_RATE, samples)]

    def _drop_frames(self, until: int) -> None:
        del self._frames[:until], self._probabilities[:until]


def find_phrases(blocks: Iterable[np.ndarray], channel: int | None = None) -> Iterator[Phrase]:
    """The phrases of a whole recording, marked as being on `channel`."""
    finder = PhraseFinder()
    for block in blocks:
        for ended in finder.feed(block):
            yield from (phrase._replace(channel=channel) for phrase in ended)
    yield from (phrase._replace(channel=channel) for phrase in finder.finish())
