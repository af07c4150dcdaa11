"""Whisper's audio encoder, cut short and run on a clip's true length."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import gelu, pad
from torchaudio.transforms import MelSpectrogram

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.audio.conditioning import normalize_level
from ser_plugins.audio.syllables import syllables
from ser_plugins.errors import SettingsError
from ser_plugins.levels.convolution import conv1d
from ser_plugins.levels.precision import compute_in_fp32, full_precision
from ser_plugins.levels.pretrained import PretrainedEncoder, cut_config, saved_state_follows
from ser_plugins.levels.sequences import Sequences
from ser_plugins.levels.spectra import decibels, power_spectra
from ser_plugins.levels.whisper_padding import SILENT_FRAMES, SPEECH_FRAMES, PaddingKeys

FRAME = SAMPLE_RATE // 50  # samples


class Whisper(PretrainedEncoder):
    """The first layers of a Whisper checkpoint's encoder.

    SpeechBrain's Whisper lobe pads every clip to 30 s, ten times the work for a typical one.
    Here the position table is cut to fit instead.

    Args:
        source: A hub name or a folder.
        layers: How many transformer layers to keep. None keeps all.
        config: The architecture, in place of that of `source`. Alone, it gives random weights.
        padding_keys: Let each clip attend to stored keys that stand in for the padding. The
            later layers need them to come near their true states.
    """

    def __init__(
        self,
        source: str | None = None,
        layers: int | None = None,
        config: Mapping[str, Any] | None = None,
        padding_keys: bool = False,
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
        heads = self.config.encoder_attention_heads
        self.padding = torch.nn.ModuleList(
            PaddingKeys(heads, self.width) for _ in self.layers if padding_keys
        )
        if padding_keys and not saved_state_follows.get():
            self._fit_padding_keys()

    def unit_readers(self) -> list[torch.nn.Linear]:
        return [layer.fc2 for layer in self.layers]

    def padded_states(self, waveforms: Sequences) -> tuple[Iterator[Tensor], Tensor]:
        if not self.padding:
            first = self._embed(waveforms)
            mask = first.mask[:, None, None] if waveforms.has_padding else None
            states = accumulate(self.layers, lambda x, layer: layer(x, mask), initial=first.frames)
            return states, first.lengths
        first = self._embed(_with_silence(waveforms, SILENT_FRAMES * FRAME))
        pairs = zip(self.padding, self.layers, strict=True)
        states = accumulate(
            pairs, lambda x, pair: pair[0](pair[1], x, first.mask), initial=first.frames
        )
        return (state[:, :-SILENT_FRAMES] for state in states), first.lengths - SILENT_FRAMES

    @torch.no_grad()
    def _fit_padding_keys(self) -> None:
        speech = torch.tensor(syllables(SPEECH_FRAMES * FRAME / SAMPLE_RATE, seed=0))
        silence = len(self.positions.weight) * FRAME - len(speech)
        state = self._embed(_with_silence(Sequences.of([normalize_level(speech)]), silence)).frames
        for padding, layer in zip(self.padding, self.layers, strict=True):
            cast(PaddingKeys, padding).fit(layer, state)
            state = layer(state, None)

    def _embed(self, waveforms: Sequences) -> Sequences:
        """The first layer's input."""
        features = self._log_mel(waveforms)
        for convolution in self.convolutions:
            features = conv1d(cast(torch.nn.Conv1d, convolution), features)
            features = features.with_frames(gelu(features.frames))
        steps = features.frames.shape[1]
        if steps > len(self.positions.weight):
            raise SettingsError(
                "Whisper takes 30 s at most, or 29.8 s with padding_keys: "
                "lower the conditioner's segment_seconds"
            )
        return features.with_frames(features.frames + self.positions.weight[:steps])

    def _log_mel(self, waveforms: Sequences) -> Sequences:
        mel = self.mel  # only its window and filters: its own forward would mirror the padding
        power = power_spectra(
            waveforms, mel.spectrogram.window, mel.n_fft, mel.hop_length, reflect=True
        ).shortened()
        with full_precision(power.frames):
            log_mel = decibels(power.with_frames(power.frames @ mel.mel_scale.fb))
        return log_mel.with_frames(log_mel.frames / 40 + 1)


def _with_silence(waveforms: Sequences, samples: int) -> Sequences:
    padded = pad(waveforms.frames, (0, samples))
    return replace(waveforms, frames=padded, lengths=waveforms.lengths + samples)
