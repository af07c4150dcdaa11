"""What happens to speech outside the studio: rooms, noise, telephones and codecs."""

import io
from collections.abc import Callable
from functools import partial

import av
import numpy as np
import soxr
from numpy.random import Generator

from ser_plugins.audio import SAMPLE_RATE

Degradation = Callable[[np.ndarray, Generator], np.ndarray]


def noise(samples: np.ndarray, random: Generator, snr_db: float, colour: float) -> np.ndarray:
    """Add steady noise whose power falls as 1 / f ** colour: 0 is white, 1 pink and 2 brown."""
    hertz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE).clip(min=50)
    spectrum = np.fft.rfft(random.normal(size=len(samples))) / hertz ** (colour / 2)
    return _mix(samples, np.fft.irfft(spectrum, len(samples)), snr_db)


def babble(samples: np.ndarray, random: Generator, snr_db: float) -> np.ndarray:
    """Add a crowd: six copies of the clip, each reversed, shifted and at its own speed."""
    crowd = np.zeros(len(samples))
    for speed in random.uniform(0.7, 1.4, size=6):
        voice = soxr.resample(samples[::-1], SAMPLE_RATE * speed, SAMPLE_RATE)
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
        stream.layout, stream.bit_rate = "mono", bit_rate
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
    """A random chain of at least one degradation, in the order in which a call meets them."""
    chain: list[tuple[float, Degradation]] = [
        (0.25, partial(reverb, seconds=random.uniform(0.15, 0.8))),
        (0.6, partial(noise, snr_db=random.uniform(5, 25), colour=random.uniform(0, 2))),
        (0.4, telephone),
        (0.25, partial(codec, bit_rate=int(random.integers(8_000, 24_000)))),
    ]
    chosen: list[Degradation] = []
    while not chosen:
        chosen = [degrade for chance, degrade in chain if random.random() < chance]
    for degrade in chosen:
        samples = degrade(samples, random)
    return samples


def generator_for(digest: str, view: int = 0) -> Generator:
    """Chance that depends on a clip's audio alone, so that every run degrades it alike."""
    return np.random.default_rng([int(digest, 16), view])


def _mix(samples: np.ndarray, other: np.ndarray, snr_db: float) -> np.ndarray:
    gain = np.linalg.norm(samples) / (np.linalg.norm(other) + 1e-12) / 10 ** (snr_db / 20)
    return (samples + gain * other).astype(np.float32)
