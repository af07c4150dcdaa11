"""Speech detection, which all audio passes through in both training and inference."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ser_plugins.audio.samples import SAMPLE_RATE, join
from ser_plugins.audio.streams import passages
from ser_plugins.audio.voice_activity import FRAME, VoiceActivity

_POSSIBLE, _PROBABLE, _CERTAIN = 0.25, 0.9, 0.97  # Probabilities of speech.
_ODDS_BOTH_WAYS = 3.5
_SCREAM_PITCH = 0.6  # Any lower, and ringback tones and crying babies pass for speech.
# In frames of 32 ms.
_SYLLABLE, _SCREAM = 4, 24  # The least speech that counts: at the usual pitch, and at a scream's.
_PAUSE = 10  # A shorter one is part of the speech.
_LAG = 3  # By which the detector may miss a word's edge.
_BREATH = 25  # The most sound that a pause may hold.
# Powers, relative to the loudest frame of speech and to its mean.
_AUDIBLE, _LOUD = 10 ** (-35 / 10), 10 ** (-6 / 10)
_SILENCE = 1e-4  # Of the peak amplitude.


class Speech(NamedTuple):
    """A recording with its non-speech sounds cut out, and the duration of its speech."""

    samples: np.ndarray
    seconds: float


class _Segment(NamedTuple):
    """Frames that may be speech, `start` to `end`, and the `first` and `last` that probably are."""

    start: int
    first: int
    last: int
    end: int


def find_speech(samples: np.ndarray) -> Speech:
    """Cut ringing, music and other sounds out of 16 kHz samples. Silence and breaths stay.

    Gain and surrounding silence change nothing. With no speech, no samples are left.
    """
    if not samples.any():
        return Speech(samples[:0], 0.0)
    sound, offset = _without_silent_ends(samples)
    power = sound.reshape(-1, FRAME).var(axis=1)
    if not (segments := _detect(sound, power)):
        return Speech(samples[:0], 0.0)
    cuts = np.array(_other_sounds(power, segments), int).ravel()
    edges = np.select([cuts == 0, cuts == len(power)], [0, len(samples)], offset + cuts * FRAME)
    kept = join(np.split(samples, edges.clip(min=0))[::2])
    frames = sum(segment.end - segment.start for segment in segments)
    return Speech(kept, int(frames) * FRAME / SAMPLE_RATE if len(kept) else 0.0)


def has_speech(samples: np.ndarray) -> bool:
    return bool(find_speech(samples).seconds)


class SpokenPassages(Iterable[np.ndarray]):
    """A recording's speech as `passages`, in constant memory. `seconds` is the total so far."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks, self.seconds = blocks, 0.0

    def __iter__(self) -> Iterator[np.ndarray]:
        return passages(self._speech())

    def _speech(self) -> Iterator[np.ndarray]:
        for samples, seconds in map(find_speech, passages(self._blocks)):
            self.seconds += seconds
            yield samples


def _without_silent_ends(samples: np.ndarray) -> tuple[np.ndarray, int]:
    """Trim, normalise the peak and pad to whole frames. Also gives their offset in `samples`."""
    level = np.abs(samples)
    audible = level >= _SILENCE * (peak := level.max())
    first, last = int(audible.argmax()), len(samples) - int(audible[::-1].argmax())
    lead = 2 * _LAG * FRAME
    return np.pad(samples[first:last] / peak, (lead, FRAME + (first - last) % FRAME)), first - lead


def _detect(sound: np.ndarray, power: np.ndarray) -> list[_Segment]:
    """One pass of the detector settles clear speech. Anything else gets up to two more."""
    forwards = VoiceActivity()(sound)
    segments = _segments(forwards, forwards >= _CERTAIN, _SYLLABLE)
    if segments and not _other_sounds(power, segments):
        return segments
    # For up to a second, Silero may take any new sound for speech. Run backwards, that error
    # falls on the sound's other end. Speech is harder to tell backwards, so that counts half.
    odds = _odds(forwards) * np.sqrt(_odds(VoiceActivity()(sound, backwards=True)))
    probable = odds >= _ODDS_BOTH_WAYS
    segments = _segments(forwards, probable, _SYLLABLE)
    # A loud sound that is left may be a scream, which Silero detects only at a far lower pitch.
    for start, end in _other_sounds(power, segments) if segments else [(0, len(power))]:
        if (power[start:end] > _LOUD * power.mean()).sum() >= _SCREAM:
            lowered = VoiceActivity(_SCREAM_PITCH)(sound[start * FRAME : end * FRAME])
            for scream in _segments(lowered, lowered >= _PROBABLE, _SCREAM):
                frames = slice(start + scream.first, start + scream.last + 1)
                forwards[frames], probable[frames] = 1, True
    return _segments(forwards, probable, _SYLLABLE)


def _odds(probabilities: np.ndarray) -> np.ndarray:
    return probabilities / (1 - probabilities).clip(min=1e-6)


def _segments(probabilities: np.ndarray, probable: np.ndarray, fewest: int) -> list[_Segment]:
    """The runs of possible speech that hold at least the `fewest` probable frames."""
    possible = np.flatnonzero(probabilities >= _POSSIBLE)
    runs = np.split(possible, np.flatnonzero(np.diff(possible) > _PAUSE) + 1)
    return [
        _Segment(*map(int, (run[0], core[0], core[-1], run[-1] + 1)))
        for run in runs
        if len(core := run[probable[run]]) >= fewest
    ]


def _other_sounds(power: np.ndarray, segments: list[_Segment]) -> list[tuple[int, int]]:
    """The frames to cut: the gaps around the segments that hold a loud or a lasting sound."""
    spoken = np.concatenate([power[segment.first : segment.last + 1] for segment in segments])
    audible, loud = power > _AUDIBLE * spoken.max(), power > _LOUD * spoken.mean()

    def edge(outwards: np.ndarray, possible: int) -> int:
        """The last silent frame before the other sound, or else the quietest near the speech."""
        near = outwards[: possible + _PAUSE]
        is_silent = ~audible[near]
        silent = near[is_silent & ~np.logical_or.accumulate(loud[near] & (is_silent.cumsum() > 0))]
        return silent[-1] if len(silent) else near[power[near[: _PAUSE + _LAG]].argmin()]

    cuts = []
    for before, after in pairwise([None, *segments, None]):
        start, end = 0, after.start if after else len(power)
        gap = slice(before.end + _LAG if before else 0, max(end - _LAG, 0) if after else end)
        if audible[gap].sum() > _BREATH or loud[gap].any():
            if before:
                start = edge(np.arange(before.last, end), before.end - before.last)
            if after:
                end = 1 + edge(np.arange(after.first, start - 1, -1), after.first - end)
            cuts.append((start, end))
    return cuts
