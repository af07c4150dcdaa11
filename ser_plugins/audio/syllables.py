"""Synthetic speech, for where a model must be run and no recording is at hand."""

import numpy as np

from ser_plugins.audio import SAMPLE_RATE

SYLLABLE = SAMPLE_RATE // 5
BANDS = np.geomspace(100, SAMPLE_RATE / 2, 16)  # in Hz; a syllable has a random level at each


def syllables(seconds: float, seed: int) -> np.ndarray:
    """Hummed and hissed syllables of random pitch, spectrum and loudness, over a little noise."""
    random, length = np.random.default_rng(seed), round(seconds * SAMPLE_RATE)
    sound = np.concatenate([_syllable(random) for _ in range(0, length, SYLLABLE)])[:length]
    noise = random.normal(0, 10 ** random.uniform(-3, -2), length)
    return (0.1 * (sound + noise)).astype(np.float32)


def _syllable(random: np.random.Generator) -> np.ndarray:
    if random.random() < 0.75:
        pitch = random.uniform(90, 350) * np.geomspace(1, random.uniform(0.8, 1.25), SYLLABLE)
        source, tilt = np.diff(np.cumsum(pitch) // SAMPLE_RATE, prepend=0), random.uniform(0.5, 2)
    else:
        source, tilt = random.standard_normal(SYLLABLE), random.uniform(-1, 1)
    levels = random.normal(0, 1, len(BANDS)) - tilt * np.log1p(BANDS / 500)
    envelope = np.exp(np.interp(np.fft.rfftfreq(SYLLABLE, 1 / SAMPLE_RATE), BANDS, levels))
    sound = np.fft.irfft(np.fft.rfft(source - source.mean()) * envelope) * np.hanning(SYLLABLE)
    return sound / sound.std() * 10 ** random.uniform(-1.3, 0)
