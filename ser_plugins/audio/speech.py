"""Whether audio holds speech at all."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FRAME, _HOP = 512, 256
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_BAND_EDGES = np.array([0, 5, 26, 64, 128])  # FFT bins: 0, about 150, 800, 2,000 and 4,000 Hz.
_SYLLABLE = 6  # Frames, about 0.1 s.
_RISE = 10 ** (6 / 10)  # 6 dB. Steady noise stays below it.
_SILENCE = 1e-4  # Of the peak amplitude.
_FEWEST_STEPS = 16  # Of the file's resolution, up to the peak: a quiet room spans fewer.
_LEAKAGE = 1e-5  # Of the mean frame's power: less may be a hum leaking through the window.


def has_speech(samples: np.ndarray) -> bool:
    """Whether, in some band, the level rises above its own floor for as long as a syllable.

    Silence, steady noise, hum and clicks do not. Gain and surrounding silence change nothing.
    It errs towards True: music and other sounds that come and go pass too.
    """
    sound = _without_silent_ends(samples)
    if len(sound) < _FRAME + (_SYLLABLE - 1) * _HOP:
        return False
    nonzero = sound != 0
    if not ((np.abs(sound) <= 1 / _FEWEST_STEPS) & nonzero).any():
        return False
    frames = sliding_window_view(sound - sound.mean(), _FRAME)[::_HOP]
    spectra = np.fft.rfft(frames * _WINDOW, norm="forward")  # Only this norm stays in float32.
    parts = spectra.view(spectra.real.dtype)  # Real and imaginary, in turn.
    power = np.add.reduceat(np.square(parts, out=parts), 2 * _BAND_EDGES, axis=1)
    bands = power[:, 1:-1]
    sustained = sliding_window_view(bands, _SYLLABLE, axis=0).min(axis=-1).max(axis=0)
    recorded = bands[sliding_window_view(nonzero, _FRAME)[::_HOP].any(axis=1)]  # No digital gap.
    floor = np.sort(recorded, axis=0)[len(recorded) // 10] + _LEAKAGE * power.sum() / len(power)
    return bool((sustained > _RISE * floor).any())


def _without_silent_ends(samples: np.ndarray) -> np.ndarray:
    """The sound between the silences, scaled to a peak of 1."""
    level = np.abs(samples)
    peak = level.max(initial=0)
    if not peak:
        return samples[:0]
    audible = level > _SILENCE * peak
    return samples[audible.argmax() : len(samples) - audible[::-1].argmax()] / peak
