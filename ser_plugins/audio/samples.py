"""From samples of any type, rate and channel count to mono float32 at 16 kHz."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import soxr

from ser_plugins.audio.mixing import downmix
from ser_plugins.errors import AudioError

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 4_000, 384_000
MAX_CHANNELS = 32
MAX_HOURS = 24


def from_samples(samples: Any, sample_rate: float) -> np.ndarray:
    """An array, a list or a tensor as mono 16 kHz samples. The shorter axis is the channels.

    >>> from_samples([[16384, 0], [0, -16384], [0, 0]], 16000).tolist()
    [0.25, -0.25, 0.0]
    """
    return from_channels(samples, sample_rate, mix=True)[0]


def from_channels(samples: Any, sample_rate: float, mix: bool = False) -> list[np.ndarray]:
    """Like `from_samples`, for each channel on its own, or for their `mix`."""
    try:
        channels = _as_channels(samples)
        check_limits(sample_rate, *channels.shape)
        parts = [channels] if mix else np.split(channels, len(channels))
        return [join(resample(downmix([part], sample_rate), sample_rate)) for part in parts]
    except AudioError as fault:
        raise AudioError(f"the array: {fault}") from None


def check_limits(rate: float, channels: int, length: float) -> None:
    """Refuse audio past a limit, given its length in samples."""
    if not isinstance(rate, Real):
        raise AudioError(f"the sample rate must be a number, not {rate!r}")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"{channels} channels are past the limit of {MAX_CHANNELS}")
    if (hours := length / rate / 3600) > MAX_HOURS:
        raise AudioError(f"{hours:.1f} hours are past the limit of {MAX_HOURS}")


def resample(blocks: Iterable[np.ndarray], rate: float) -> Iterator[np.ndarray]:
    convert = resampler(rate)
    yield from map(convert, blocks)
    yield convert(join([]), last=True)


def resampler(rate: float) -> Callable[..., np.ndarray]:
    """Takes one recording to 16 kHz, block by block. `last=True` flushes its buffer."""
    if rate == SAMPLE_RATE:
        return lambda block, last=False: block
    return soxr.ResampleStream(float(rate), SAMPLE_RATE, num_channels=1).resample_chunk


def join(blocks: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def as_array(samples: Any) -> np.ndarray:
    if hasattr(samples, "detach"):  # A tensor. NumPy has no bfloat16.
        samples = (samples.float() if samples.is_floating_point() else samples).detach().cpu()
        samples = samples.numpy()
    try:
        array = np.asarray(samples)
    except ValueError:
        raise AudioError("its channels differ in length") from None
    if array.dtype.kind not in "fiu" or array.ndim == 0:
        raise AudioError("must be a sequence of real numbers")
    return array


def _as_channels(samples: Any) -> np.ndarray:
    array = as_array(samples)
    if array.size == 0:
        raise AudioError("holds no samples")
    if array.squeeze().ndim > 2:
        raise AudioError(f"shape {array.shape} is more than time and channels")
    if array.dtype == np.int64:  # Python's integers: take them as 16-bit if they fit, else 32-bit.
        array = array / (2.0**15 if np.abs(array).max() <= 2**15 else 2.0**31)
    array = np.atleast_2d(array.squeeze())
    return array if array.shape[0] <= array.shape[1] else array.T
