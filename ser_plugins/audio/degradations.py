"""What happens to speech outside the studio: rooms, noise, telephones and codecs."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path

import av
import numpy as np
import soxr
from numpy.random import Generator

from ser_plugins.audio import SAMPLE_RATE, read_audio, read_header
from ser_plugins.audio.files import collect_files
from ser_plugins.audio.syllables import syllables
from ser_plugins.errors import SettingsError

AUGMENTATION_VERSION = 2  # raise it when a step changes: cached views are named after it

Degradation = Callable[[np.ndarray, Generator], np.ndarray]


def noise(samples: np.ndarray, random: Generator, snr_db: float, colour: float) -> np.ndarray:
    """Add steady noise whose power falls as 1 / f ** colour: 0 is white, 1 pink and 2 brown."""
    return _mix(samples, _coloured(random.normal(size=len(samples)), colour), snr_db)


def gusts(samples: np.ndarray, random: Generator, snr_db: float) -> np.ndarray:
    """Add noise that comes and goes, as traffic and wind do."""
    steady = _coloured(random.normal(size=len(samples)), random.uniform(0, 2))
    return _mix(samples, steady * _wander(len(samples), random) ** 2, snr_db)


def tones(samples: np.ndarray, random: Generator, snr_db: float) -> np.ndarray:
    """Add up to six buzzing tones that wander in pitch and loudness, as music and engines do."""
    sound = np.zeros(len(samples))
    for lowest in random.uniform(70, 350, size=random.integers(1, 7)):
        turns = np.cumsum(lowest * 1.5 ** _wander(len(samples), random)) / SAMPLE_RATE
        sound += (turns % 1 - 0.5) * _wander(len(samples), random) ** 2
    return _mix(samples, _coloured(sound, random.uniform(-1, 1)), snr_db)


def speed(samples: np.ndarray, factor: float) -> np.ndarray:
    """Play faster or slower, which moves pitch and formants as another speaker's would."""
    return soxr.resample(samples, SAMPLE_RATE * factor, SAMPLE_RATE)


def babble(samples: np.ndarray, random: Generator, snr_db: float) -> np.ndarray:
    """Add a crowd: six copies of the clip, each reversed, shifted and at its own speed."""
    crowd = np.zeros(len(samples))
    for factor in random.uniform(0.7, 1.4, size=6):
        voice = speed(samples[::-1], factor)
        crowd += np.resize(np.roll(voice, random.integers(len(samples))), len(samples))
    return _mix(samples, crowd, snr_db)


def voices(samples: np.ndarray, random: Generator, snr_db: float) -> np.ndarray:
    """Add up to six talkers, who are synthetic or else copies of the clip at other pitches.

    Other clips' voices would bring test speakers into training.
    """
    crowd, synthetic = np.zeros(len(samples)), random.random() < 0.5
    for seed in random.integers(2**31, size=random.integers(1, 7)):
        sound = syllables(1 + len(samples) / SAMPLE_RATE, seed) if synthetic else samples
        talker = speed(sound, random.uniform(0.7, 1.4))
        crowd += np.resize(np.roll(talker, random.integers(len(samples))), len(samples))
    return _mix(samples, crowd, snr_db)


def microphone(samples: np.ndarray, random: Generator, spread_db: float) -> np.ndarray:
    """Filter by a smooth random frequency response, with a gain drawn for each octave."""
    octaves = np.geomspace(62.5, SAMPLE_RATE / 2, 8)
    gains = 10 ** (random.normal(0, spread_db, len(octaves)) / 20)
    return _filtered(samples, lambda hertz: np.interp(hertz, octaves, gains)).astype(np.float32)


def reverb(samples: np.ndarray, random: Generator, seconds: float) -> np.ndarray:
    """Add a tail that falls by 60 dB in `seconds`, with half the energy of the direct sound."""
    from scipy.signal import oaconvolve

    length = round(seconds * SAMPLE_RATE)
    response = random.normal(size=length) * np.geomspace(1, 1e-3, length)
    response *= np.sqrt(0.5) / np.linalg.norm(response)
    response[0] = 1
    return oaconvolve(samples, response)[: len(samples)].astype(np.float32)


def telephone(samples: np.ndarray, random: Generator) -> np.ndarray:
    """Keep 300 to 3,400 Hz, and pass through 8 kHz sampling."""
    from scipy.signal import butter, sosfilt

    band = sosfilt(butter(4, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos"), samples)
    narrow = soxr.resample(band.astype(np.float32), SAMPLE_RATE, 8000)
    return soxr.resample(narrow, 8000, SAMPLE_RATE)


def codec(samples: np.ndarray, random: Generator, bit_rate: int) -> np.ndarray:
    """Encode as Opus and decode again."""
    scaled = samples * (0.9 / max(np.abs(samples).max(), 1e-9))
    frame = av.AudioFrame.from_ndarray(scaled[None].astype(np.float32), "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(encoded := io.BytesIO(), "w", "ogg") as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, {"compression_level": "3"})
        stream.cctx.layout, stream.cctx.bit_rate = "mono", bit_rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(encoded.getvalue()), "r", "ogg") as decoder:
        decoded = np.concatenate([part.to_ndarray()[0] for part in decoder.decode(audio=0)])
    return soxr.resample(decoded, 48_000, SAMPLE_RATE)  # Opus always decodes at 48 kHz


# For `ser evaluate --degrade`.
DEGRADATIONS: dict[str, Degradation] = {
    "noise": partial(noise, snr_db=10, colour=0),
    "babble": partial(babble, snr_db=10),
    "reverb": partial(reverb, seconds=0.5),
    "telephone": telephone,
    "codec": partial(codec, bit_rate=12_000),
}


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """A step of an hparams file's `wav_augment`, which a view goes through with chance `prob`."""

    prob: float = 1.0

    def __post_init__(self) -> None:
        numbers = [
            getattr(self, field.name) for field in fields(self) if field.type in (int, float)
        ]
        if not all(isinstance(value, int | float) for value in numbers):
            raise SettingsError(f"wav_augment: {self} takes numbers")
        if not 0 <= self.prob <= 1:
            raise SettingsError(f"wav_augment: prob is from 0 to 1, not {self.prob}")

    @abstractmethod
    def draw(self, random: Generator) -> Degradation:
        """Choose this step's strength for one view."""


@dataclass(frozen=True)
class Speed(Step):
    """Faster or slower by a factor in this range.

    SpeechBrain's `SpeedPerturb` is as quick, 1 ms a clip, but draws from a fixed list of speeds.
    """

    low: float = 1.04
    high: float = 1.15

    def draw(self, random: Generator) -> Degradation:
        factor = random.uniform(self.low, self.high) ** random.choice([-1, 1])
        return lambda samples, _: speed(samples, factor)


@dataclass(frozen=True)
class Reverb(Step):
    """A synthetic room. SpeechBrain's `AddReverb` needs recorded impulse responses."""

    seconds_low: float = 0.15
    seconds_high: float = 0.8

    def draw(self, random: Generator) -> Degradation:
        return partial(reverb, seconds=random.uniform(self.seconds_low, self.seconds_high))


@dataclass(frozen=True)
class Noise(Step):
    """White to brown. Without recorded noise, SpeechBrain's `AddNoise` is only white."""

    snr_low: float = 5
    snr_high: float = 25

    def draw(self, random: Generator) -> Degradation:
        snr_db = random.uniform(self.snr_low, self.snr_high)
        return partial(noise, snr_db=snr_db, colour=random.uniform(0, 2))


@dataclass(frozen=True)
class Gusts(Step):
    snr_low: float = 5
    snr_high: float = 20

    def draw(self, random: Generator) -> Degradation:
        return partial(gusts, snr_db=random.uniform(self.snr_low, self.snr_high))


class Tones(Gusts):
    def draw(self, random: Generator) -> Degradation:
        return partial(tones, snr_db=random.uniform(self.snr_low, self.snr_high))


class Voices(Gusts):
    def draw(self, random: Generator) -> Degradation:
        return partial(voices, snr_db=random.uniform(self.snr_low, self.snr_high))


@dataclass(frozen=True)
class RecordedNoise(Gusts):
    """A stretch of any recording in `folder`, or nothing if that is None.

    SpeechBrain's `AddNoise` takes a CSV of files at one rate, and cannot run on several threads.
    """

    folder: str | None = None

    @cached_property
    def recordings(self) -> list[tuple[Path, float]]:
        """Each file, and its length in seconds."""
        files = [] if self.folder is None else collect_files([Path(str(self.folder))])
        return [(path, read_header(path).seconds) for path in files]

    def draw(self, random: Generator) -> Degradation:
        return partial(self._add, snr_db=random.uniform(self.snr_low, self.snr_high))

    def _add(self, samples: np.ndarray, random: Generator, snr_db: float) -> np.ndarray:
        if not self.recordings:
            return samples
        path, seconds = self.recordings[random.integers(len(self.recordings))]
        needed = len(samples) / SAMPLE_RATE
        start = random.uniform(0, max(seconds - needed, 0))
        stretch = read_audio(path, start, start + needed if seconds > needed else None)
        return _mix(samples, np.resize(stretch, len(samples)), snr_db)


@dataclass(frozen=True)
class Microphone(Step):
    """SpeechBrain's `DropFreq` cuts notches, where a microphone has a smooth response."""

    spread_db: float = 4

    def draw(self, random: Generator) -> Degradation:
        return partial(microphone, spread_db=self.spread_db)


class Telephone(Step):
    def draw(self, random: Generator) -> Degradation:
        return telephone


@dataclass(frozen=True)
class Opus(Step):
    """SpeechBrain's `CodecAugment` cannot set a bit rate, and takes 124 ms a clip to our 13."""

    bit_rate_low: int = 8_000
    bit_rate_high: int = 24_000

    def draw(self, random: Generator) -> Degradation:
        return partial(codec, bit_rate=int(random.integers(self.bit_rate_low, self.bit_rate_high)))


# For an hparams file that names none: another voice, then degradations in the order of a call's.
DEFAULT_STEPS = [
    *(Speed(), Reverb(prob=0.2), Noise(prob=0.35), Gusts(prob=0.15)),
    *(Tones(prob=0.3), Telephone(prob=0.3), Opus(prob=0.15)),
]


def augment(
    samples: np.ndarray, random: Generator, steps: Sequence[Step] = DEFAULT_STEPS
) -> np.ndarray:
    for step, degrade in [(step, step.draw(random)) for step in steps]:
        if step.prob == 1 or random.random() < step.prob:
            samples = degrade(samples, random)
    return samples


def generator_for(digest: str, view: int = 0) -> Generator:
    """Random numbers that depend on a clip's audio alone, so that every run degrades it alike."""
    return np.random.default_rng([int(digest, 16), view])


def _coloured(sound: np.ndarray, colour: float) -> np.ndarray:
    return _filtered(sound, lambda hertz: hertz.clip(min=50) ** (-colour / 2))


def _filtered(sound: np.ndarray, gain_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    from scipy.fft import next_fast_len

    size = next_fast_len(len(sound), real=True)
    gains = gain_at(np.fft.rfftfreq(size, 1 / SAMPLE_RATE))
    return np.fft.irfft(np.fft.rfft(sound, size) * gains, size)[: len(sound)]


def _wander(length: int, random: Generator) -> np.ndarray:
    """A curve between 0 and 1 that turns two to eight times a second."""
    steps = np.arange(length) * random.uniform(2, 8) / SAMPLE_RATE
    turns = random.random(int(steps[-1]) + 2)
    return np.interp(steps, np.arange(len(turns)), turns)


def _mix(samples: np.ndarray, other: np.ndarray, snr_db: float) -> np.ndarray:
    gain = np.linalg.norm(samples) / (np.linalg.norm(other) + 1e-12) / 10 ** (snr_db / 20)
    return (samples + gain * other).astype(np.float32)
