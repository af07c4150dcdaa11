"""What happens to speech outside the studio: rooms, noise, telephones and codecs."""

import io
from collections.abc import Callable
from functools import partial

import av
import numpy as np
import soxr
from numpy.random import Generator

from ser_plugins.audio import SAMPLE_RATE

AUGMENTATION_VERSION = 2  # raise it when `augment` changes: cached views are named after it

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


# For `ser evaluate --degrade`. Augmentation never uses babble, so that it stays a fair test.
DEGRADATIONS: dict[str, Degradation] = {
    "noise": partial(noise, snr_db=10, colour=0),
    "babble": partial(babble, snr_db=10),
    "reverb": partial(reverb, seconds=0.5),
    "telephone": telephone,
    "codec": partial(codec, bit_rate=12_000),
}


def augment(samples: np.ndarray, random: Generator) -> np.ndarray:
    """Another voice, through a random chain of degradations in the order of a call's."""
    samples = speed(samples, random.uniform(1.04, 1.15) ** random.choice([-1, 1]))
    chain: list[tuple[float, Degradation]] = [
        (0.2, partial(reverb, seconds=random.uniform(0.15, 0.8))),
        (0.35, partial(noise, snr_db=random.uniform(5, 25), colour=random.uniform(0, 2))),
        (0.15, partial(gusts, snr_db=random.uniform(5, 20))),
        (0.3, partial(tones, snr_db=random.uniform(5, 20))),
        (0.3, telephone),
        (0.15, partial(codec, bit_rate=int(random.integers(8_000, 24_000)))),
    ]
    for chance, degrade in chain:
        if random.random() < chance:
            samples = degrade(samples, random)
    return samples


def generator_for(digest: str, view: int = 0) -> Generator:
    """Chance that depends on a clip's audio alone, so that every run degrades it alike."""
    return np.random.default_rng([int(digest, 16), view])


def _coloured(sound: np.ndarray, colour: float) -> np.ndarray:
    from scipy.fft import next_fast_len

    size = next_fast_len(len(sound), real=True)
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE).clip(min=50)
    return np.fft.irfft(np.fft.rfft(sound, size) / hertz ** (colour / 2), size)[: len(sound)]


def _wander(length: int, random: Generator) -> np.ndarray:
    """A curve between 0 and 1 that turns two to eight times a second."""
    steps = np.arange(length) * random.uniform(2, 8) / SAMPLE_RATE
    turns = random.random(int(steps[-1]) + 2)
    return np.interp(steps, np.arange(len(turns)), turns)


def _mix(samples: np.ndarray, other: np.ndarray, snr_db: float) -> np.ndarray:
    gain = np.linalg.norm(samples) / (np.linalg.norm(other) + 1e-12) / 10 ** (snr_db / 20)
    return (samples + gain * other).astype(np.float32)
