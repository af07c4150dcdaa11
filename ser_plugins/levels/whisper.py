"""Whisper's audio encoder, cut short and run on a clip's true length."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import gelu
from torchaudio.transforms import MelSpectrogram

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.errors import SettingsError
from ser_plugins.levels.convolution import conv1d
from ser_plugins.levels.precision import compute_in_fp32, full_precision
from ser_plugins.levels.pretrained import PretrainedEncoder, cut_config
from ser_plugins.levels.sequences import Sequences
from ser_plugins.levels.spectra import decibels, power_spectra


class Whisper(PretrainedEncoder):
    """The first layers of a Whisper checkpoint's encoder.

    SpeechBrain's Whisper lobe pads every clip to 30 s, ten times the work for a typical one.
    Here the position table is cut to fit instead.

    Args:
        source: A hub name or a folder.
        layers: How many transformer layers to keep. None keeps all.
        config: The architecture, in place of that of `source`. Alone, it gives random weights.
    """

    def __init__(
        self,
        source: str | None = None,
        layers: int | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.config = cut_config(source, config, ("whisper",), layers)
        self.config.decoder_layers = 0
        model = self.make_network(source)
        self.width, self.depth = self.config.d_model, self.config.encoder_layers
        self.convolutions = torch.nn.ModuleList([model.encoder.conv1, model.encoder.conv2])
        self.positions = model.encoder.embed_positions.requires_grad_(False)
        self.layers = model.encoder.layers
        self.mel = MelSpectrogram(
            SAMPLE_RATE,
            n_fft=400,
            hop_length=160,
            n_mels=self.config.num_mel_bins,
            norm="slaney",
            mel_scale="slaney",
        )
        compute_in_fp32(self)

    def unit_readers(self) -> list[torch.nn.Linear]:
        return [layer.fc2 for layer in self.layers]

    def padded_states(self, waveforms: Sequences) -> tuple[Iterator[Tensor], Tensor]:
        features = self._log_mel(waveforms)
        for convolution in self.convolutions:
            features = conv1d(cast(torch.nn.Conv1d, convolution), features)
            features = features.with_frames(gelu(features.frames))
        steps = features.frames.shape[1]
        if steps > len(self.positions.weight):
            raise SettingsError(
                "Whisper takes 30 s at most: lower the conditioner's segment_seconds"
            )
        mask = features.mask[:, None, None] if waveforms.has_padding else None
        first = features.frames + self.positions.weight[:steps]
        states = accumulate(self.layers, lambda state, layer: layer(state, mask), initial=first)
        return states, features.lengths

    def _log_mel(self, waveforms: Sequences) -> Sequences:
        mel = self.mel  # only its window and filters: its own forward would mirror the padding
        power = power_spectra(
            waveforms, mel.spectrogram.window, mel.n_fft, mel.hop_length, reflect=True
        ).shortened()
        with full_precision(power.frames):
            log_mel = decibels(power.with_frames(power.frames @ mel.mel_scale.fb))
        return log_mel.with_frames(log_mel.frames / 40 + 1)
