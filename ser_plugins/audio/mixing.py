"""Mixing channels to mono, without letting those of opposite polarity cancel."""

from collections.abc import Iterable, Iterator

import numpy as np

from ser_plugins.errors import AudioError

_OPPOSED, _NO_LONGER_OPPOSED = -0.6, -0.3  # Correlations between two channels.
_CROSSTALK = 10 ** (-12 / 10)  # A channel 12 dB below another cannot cancel it.
_HALF_LIFE = 1.0  # Seconds: the half-life of the running covariance.
_LONGEST_DELAY = 0.02  # Seconds between two microphones.
_FADE = 0.01  # Seconds over which a channel changes its sign.
_MEASURED_RATE = 4_000  # Samples a second that are enough for a correlation.


def downmix(blocks: Iterable[np.ndarray], rate: float) -> Iterator[np.ndarray]:
    """Blocks of `[channels, time]`, all of one type and channel count, as mono."""
    mixer = Mixer(rate)
    yield from map(mixer.mix, blocks)
    yield mixer.finish()


class Mixer:
    """The mean of the channels, after inverting any that is the negative of an earlier one.

    It buffers up to `window` seconds, so that its output does not depend on the blocks' sizes.
    """

    def __init__(self, rate: float, window: float = 1.0) -> None:
        self._rate, self._window = rate, round(window * rate)
        self._buffer: list[np.ndarray] = []
        self._buffered = 0
        self._covariance = np.zeros(())
        self._opposed: dict[int, int] = {}  # A channel, and the earlier one that it would cancel.
        self._signs: np.ndarray | None = None

    def mix(self, channels: np.ndarray) -> np.ndarray:
        """Take the next `[channels, time]`, and give the mono samples that are ready."""
        if len(channels) == 1:
            return to_mono(channels)
        self._buffer.append(channels)
        self._buffered += channels.shape[1]
        if self._buffered < self._window:
            return np.zeros(0, np.float32)
        samples = np.concatenate(self._buffer, axis=1)
        *windows, rest = np.split(
            samples, range(self._window, samples.shape[1] + 1, self._window), 1
        )
        self._buffer, self._buffered = [rest], rest.shape[1]
        return np.concatenate([self._mix_window(window) for window in windows])

    def finish(self) -> np.ndarray:
        """Flush the buffer."""
        if not self._buffered:
            return np.zeros(0, np.float32)
        return self._mix_window(np.concatenate(self._buffer, axis=1))

    def _mix_window(self, channels: np.ndarray) -> np.ndarray:
        mean = to_mono(channels)
        signs = self._choose_signs(channels)
        before, self._signs = signs if self._signs is None else self._signs, signs
        if min(signs.min(), before.min()) > 0:
            return mean
        faded = np.minimum(np.arange(len(mean), dtype=np.float32) / (_FADE * self._rate), 1)
        weights = before[:, None] + (signs - before)[:, None] * faded
        return (weights * to_float(channels)).mean(axis=0, dtype=np.float32)

    def _choose_signs(self, channels: np.ndarray) -> np.ndarray:
        measured = _centred(channels[:, :: int(self._rate // _MEASURED_RATE)])
        kept = 0.5 ** (channels.shape[1] / self._rate / _HALF_LIFE)
        self._covariance = covariance = kept * self._covariance + measured @ measured.T
        power = covariance.diagonal()
        signs = np.ones(len(channels), np.float32)
        if covariance.min() >= 0:
            self._opposed = {}
            return signs
        correlation = covariance / (np.sqrt(np.outer(power, power)) + np.finfo(float).tiny)
        opposed = {}
        for later, earlier in np.argwhere(np.tril(correlation < _NO_LONGER_OPPOSED)).tolist():
            pair = [earlier, later]
            if later not in opposed and (
                self._opposed.get(later) == earlier
                or (
                    correlation[later, earlier] < _OPPOSED
                    and power[pair].min() > _CROSSTALK * power[pair].max()
                    and self._is_inverted(channels[pair])
                )
            ):
                opposed[later], signs[later] = earlier, -signs[earlier]
        self._opposed = opposed
        return signs

    def _is_inverted(self, pair: np.ndarray) -> bool:
        """Spaced microphones can correlate negatively too, but match best at some other delay."""
        lags = round(_LONGEST_DELAY * self._rate)
        first, second = np.fft.rfft(_centred(pair), 2 * max(pair.shape[1], lags))
        match = np.fft.irfft(first * second.conj())[np.arange(-lags, lags)]
        return bool(-match.min() > match.max())


def to_mono(channels: np.ndarray) -> np.ndarray:
    """The plain mean of `[channels, time]`, scaled like `to_float`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _scaled(channels.mean(axis=0, dtype=np.float32), channels.dtype)


def to_float(samples: np.ndarray) -> np.ndarray:
    """Samples as float32, with an integer type's full scale at 1."""
    with np.errstate(over="ignore"):
        return _scaled(samples.astype(np.float32), samples.dtype)


def _scaled(samples: np.ndarray, stored_as: np.dtype) -> np.ndarray:
    if stored_as.kind == "f":
        if not np.isfinite(samples).all():
            raise AudioError("holds NaN or infinite samples")
        return samples
    samples /= 2.0 ** (8 * stored_as.itemsize - 1)
    return samples - 1 if stored_as.kind == "u" else samples


def _centred(channels: np.ndarray) -> np.ndarray:
    channels = channels.astype(float, order="C")
    return channels - channels.mean(axis=1, keepdims=True)
