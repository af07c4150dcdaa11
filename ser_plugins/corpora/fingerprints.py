"""Acoustic fingerprints: features that survive codecs, a change of gain and added silence."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ser_plugins.audio import SAMPLE_RATE

VERSION = 1  # Raise it when fingerprints change: runs store them.
FRAME_SIZE, KEY_SIZE = 8, 16
_FRAME, _HOP = 1024, 256  # Frames of 64 ms resolve a voice's harmonics.
FRAME_SECONDS = _HOP / SAMPLE_RATE
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_LOWEST, _BINS, _KEY_BINS = 20, 128, 64  # From 310 to 2,300 Hz, or to 1,300: a telephone has both.
_ENVELOPE_BINS = 13  # 200 Hz. The mean over them is the spectral envelope.
_PEAK_SPACING = 10  # Frames, about a syllable.
_NEARBY = 62  # Frames, 1 s.
_KEY_MOMENTS, _KEY_REACH = np.arange(-18, 19, 6), 25  # Frames from a peak.
_FEWEST_FRAMES = 21  # A third of a second.
_LEAST_SHARE = 1 / 3
_LEAST_CORRELATION = 0.86  # Two takes of a synthetic voice reach 0.84, and of a real sentence 0.7.
_CHANCE_FRAMES = 200  # Two takes of n loud frames stay below 1 - n / this, short words included.

# Random projections keep distances in few numbers. RandomState is the same in every NumPy.
_rng = np.random.RandomState(0)
_TO_FRAME = _rng.choice([-1, 1], (_BINS, FRAME_SIZE)).astype("f4")
_TO_KEY = _rng.choice([-1, 1], (_KEY_BINS * len(_KEY_MOMENTS), KEY_SIZE)).astype("f4")


class Fingerprint(NamedTuple):
    """About 0.5 kB for each second of audio."""

    frames: np.ndarray  # int8 [frames, FRAME_SIZE]: how the harmonics change. It confirms a copy.
    peaks: np.ndarray  # The frames at which the loudness peaks.
    keys: np.ndarray  # float16 [peaks, KEY_SIZE]: the sound around each, to search by. Length 1.


def take_fingerprint(samples: np.ndarray) -> Fingerprint:
    """The fingerprint of 16 kHz samples, which must not be constant."""
    from scipy.fft import rfft
    from scipy.ndimage import gaussian_filter1d

    sound = samples - samples.mean()
    frames = sliding_window_view(np.pad(sound / np.abs(sound).max(), _FRAME // 2), _FRAME)[::_HOP]
    power = np.abs(rfft(frames * _WINDOW, overwrite_x=True)[:, _LOWEST : _LOWEST + _BINS]) ** 2
    smooth = gaussian_filter1d(power, 0.6, axis=0, mode="constant")  # A copy's frames are offset.
    level = (smooth + 3e-3 * _loudest_nearby(smooth.mean(1))[:, None]) ** 0.3
    harmonics = (level - _envelope(level)) @ _TO_FRAME
    change = harmonics - gaussian_filter1d(harmonics, 3, axis=0, mode="constant")
    change *= 127 / (np.abs(change).max() or 1)
    return Fingerprint(change.round().astype(np.int8), *_keys(power[:, :_KEY_BINS]))


def is_same_audio(one: np.ndarray, other: np.ndarray, lag: int) -> bool:
    """Whether two fingerprints' frames agree wherever both run, if `other` starts `lag` later.

    That must cover a third of the sound of either.
    """
    first, last = max(lag, 0), min(len(one), len(other) + lag)
    if last - first < _FEWEST_FRAMES:
        return False
    ours = one[first:last].astype(np.float32)
    theirs = other[first - lag : last - lag].astype(np.float32)
    size = ours.size
    ours_flat, theirs_flat = ours.ravel(), theirs.ravel()
    scale = float(ours_flat @ ours_flat) ** 0.5 * float(theirs_flat @ theirs_flat) ** 0.5
    steps = range(0, 5 * FRAME_SIZE, FRAME_SIZE)  # `lag` may be two frames off.
    padded = np.zeros(size + steps[-1], np.float32)
    padded[steps[2] : steps[2] + size] = ours_flat
    products = [float(padded[step : step + size] @ theirs_flat) for step in steps]
    correlation = _interpolated_peak(products) / (scale or 1)
    if correlation < _LEAST_CORRELATION:
        return False
    energies = _energies(ours), _energies(theirs)
    shares = (
        part.sum() / _energies(whole).sum()
        for part, whole in zip(energies, (one, other), strict=True)
    )
    energy = energies[0] + energies[1]
    loud_frames = energy.sum() ** 2 / (energy @ energy)
    return max(shares) >= _LEAST_SHARE and correlation >= 1 - loud_frames / _CHANCE_FRAMES


def _keys(power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The peaks of loudness, and a search key at each, which added silence does not change."""
    from scipy.ndimage import gaussian_filter1d, maximum_filter1d

    loudness = gaussian_filter1d(np.sqrt(power.sum(1)), 2, mode="constant")
    before, after = np.pad(loudness, 1)[:-2], np.pad(loudness, 1)[2:]
    is_highest = loudness == maximum_filter1d(loudness, 2 * _PEAK_SPACING + 1)
    is_loud = loudness > np.maximum(0.1 * _loudest_nearby(loudness), 0.01 * loudness.max())
    peaks = np.flatnonzero(is_highest & is_loud & (loudness > before))
    rise, fall = (loudness - before)[peaks], (loudness - after)[peaks]
    between_frames = (rise - fall) / (rise + fall) / 2

    padded = np.pad(power, ((_KEY_REACH, _KEY_REACH), (0, 0)))
    around = sliding_window_view(padded, 2 * _KEY_REACH + 1, axis=0)[peaks]
    times = np.arange(-_KEY_REACH, _KEY_REACH + 1) - between_frames[:, None]
    weights = np.exp(-0.5 * ((times[..., None] - _KEY_MOMENTS) / 2.5) ** 2)
    spectra = around @ weights  # [peaks, bins, moments]
    level = (spectra + 1e-3 * spectra.mean((1, 2), keepdims=True)) ** 0.3
    level -= 0.5 * _envelope(level)
    level -= level.mean(2, keepdims=True)
    keys = level.reshape(len(peaks), len(_TO_KEY)) @ _TO_KEY
    return peaks, (keys / np.linalg.norm(keys, axis=1, keepdims=True)).astype(np.float16)


def _loudest_nearby(levels: np.ndarray) -> np.ndarray:
    """A running maximum, so that a quiet stretch is scaled alike alone and in its file."""
    from scipy.ndimage import maximum_filter1d

    return maximum_filter1d(levels, 2 * _NEARBY + 1)


def _envelope(level: np.ndarray) -> np.ndarray:
    from scipy.ndimage import uniform_filter1d

    return uniform_filter1d(level, _ENVELOPE_BINS, axis=1)


def _energies(frames: np.ndarray) -> np.ndarray:
    return np.square(frames, dtype=float).sum(1)


def _interpolated_peak(values: list[float]) -> float:
    """The top of the parabola through the highest value and its neighbours.

    >>> _interpolated_peak([0.0, 3.0, 3.0, 0.0])
    3.375
    """
    index = values.index(top := max(values))
    if index in (0, len(values) - 1):
        return top
    rise, fall = top - values[index - 1], top - values[index + 1]
    return top + (rise - fall) ** 2 / (8 * (rise + fall))
