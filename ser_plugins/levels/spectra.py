"""Short-time power spectra of a padded batch, each clip's as it would be alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv1d, pad

from ser_plugins.levels.sequences import Sequences

POWER_FLOOR = 1e-10


def power_spectra(
    waveforms: Sequences,
    window: Tensor,
    fft_size: int,
    hop: int,
    bins: int | None = None,
    reflect: bool = False,
) -> Sequences:
    """[batch, time, bins], from frames centred on every `hop` samples.

    Beyond its ends a clip is silent, or with `reflect` its own mirror image.
    """
    half, bins = fft_size // 2, min(bins or fft_size, fft_size // 2 + 1)
    samples = _mirrored(waveforms, half) if reflect else pad(waveforms.frames, (half, half))
    if torch.jit.is_tracing():
        power = _by_convolution(samples, window, fft_size, hop, bins)
    else:
        spectra = torch.stft(
            samples, fft_size, hop, len(window), window, center=False, return_complex=True
        ).transpose(1, 2)[..., :bins]
        power = spectra.real.square() + spectra.imag.square()
    lengths = (waveforms.lengths + 2 * half - fft_size) // hop + 1
    return replace(waveforms, frames=power, lengths=lengths)


def decibels(power: Sequences, dynamic_range: float = 80.0) -> Sequences:
    """Power in decibels, no lower than `dynamic_range` below its own clip's peak."""
    levels = 10 * power.frames.clamp(min=POWER_FLOOR).log10()
    peaks = levels.amax(2).where(power.mask, -torch.inf).amax(1)
    return power.with_frames(levels.maximum(peaks[:, None, None] - dynamic_range))


def _mirrored(waveforms: Sequences, margin: int) -> Tensor:
    samples = pad(waveforms.frames, (margin, margin), "reflect")
    ends, steps = waveforms.lengths[:, None] + margin, torch.arange(margin, device=samples.device)
    return samples.scatter(1, ends + steps, samples.gather(1, ends - 2 - steps))


def _by_convolution(samples: Tensor, window: Tensor, fft_size: int, hop: int, bins: int) -> Tensor:
    """The STFT's power, for exports: ONNX Runtime's STFT takes longer than a small encoder."""
    size = len(window)
    angles = 2 * np.pi / fft_size * np.outer(np.arange(bins), np.arange(size))
    waves = torch.tensor(np.vstack([np.cos(angles), np.sin(angles)]), dtype=torch.float32)
    spare = fft_size - size  # a short window sits in the middle of its frame
    samples = pad(samples, (-(spare // 2), spare // 2 - spare))
    parts = conv1d(samples[:, None], (waves * window)[:, None], stride=hop).square()
    return (parts[:, :bins] + parts[:, bins:]).transpose(1, 2)
