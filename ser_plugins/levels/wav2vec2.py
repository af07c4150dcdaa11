"""SpeechBrain's wav2vec2 lobe, cut short and able to rebuild itself offline."""

from collections.abc import Mapping
from typing import Any

import torch
from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2 as Wav2Vec2Lobe
from torch import Tensor, nn
from torch.nn.functional import batch_norm
from transformers import AutoFeatureExtractor, AutoModel

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.errors import ModelError
from ser_plugins.levels.convolution import convolve, convolve_and_normalize
from ser_plugins.levels.encoder import MaskedEncoder
from ser_plugins.levels.precision import full_precision
from ser_plugins.levels.pretrained import cut_config, load_pretrained, loading, plain_config
from ser_plugins.levels.sequences import Sequences

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")


class Wav2Vec2(MaskedEncoder, Wav2Vec2Lobe):
    """The first layers of a wav2vec2, HuBERT or WavLM checkpoint.

    Args:
        source: A hub name or a folder.
        layers: How many transformer layers to keep. None keeps all.
        freeze_convolutions: Leave the convolutional front end out of fine-tuning.
        config: Build from this configuration with random weights, instead of from `source`.
        normalize_wav: With `config`, whether the network expects a standardised waveform.
    """

    def __init__(
        self,
        source: str | None = None,
        layers: int | None = None,
        freeze_convolutions: bool = True,
        config: Mapping[str, Any] | None = None,
        normalize_wav: bool = True,
    ) -> None:
        # The lobe's own constructor always calls the hub and loads every layer.
        nn.Module.__init__(self)
        self.config = cut_config(source, config, MODEL_TYPES, layers)
        # A dropped layer would be missing from the hidden states, and masking is for pretraining.
        self.config.layerdrop = self.config.mask_time_prob = self.config.mask_feature_prob = 0.0
        if config:
            self.model = AutoModel.from_config(self.config)
        else:
            self.config.add_adapter = False  # it follows the last layer, and no level reads it
            self.model = load_pretrained(source, self.config)
            with loading(source):
                expected = AutoFeatureExtractor.from_pretrained(source)
            normalize_wav, rate = expected.do_normalize, expected.sampling_rate
            if rate != SAMPLE_RATE:
                raise ModelError(f"the encoder {source!r} takes {rate} Hz, not {SAMPLE_RATE} Hz")
        self.width, self.depth = self.config.hidden_size, self.config.num_hidden_layers
        self.normalize_wav = normalize_wav
        self.freeze, self.output_norm, self.output_all_hiddens = False, False, True
        self.model.feature_extractor = FrontEnd(self.model.feature_extractor.conv_layers)
        self.model.feature_extractor.requires_grad_(not freeze_convolutions)
        positions = self.model.encoder.pos_conv_embed
        if getattr(positions, "batch_norm", None):  # HuBERT's conv_pos_batch_norm
            positions.batch_norm = PaddedBatchNorm(positions.batch_norm)

    def settings(self) -> dict[str, Any]:
        saved = {"config": plain_config(self.config), "normalize_wav": self.normalize_wav}
        return super().settings() | saved | {"source": None}

    def unit_readers(self) -> list[nn.Linear]:
        return [layer.feed_forward.output_dense for layer in self.model.encoder.layers]

    def padded_states(self, waveforms: Sequences) -> tuple[Tensor, Tensor]:
        mask = waveforms.mask if waveforms.has_padding else None
        if self.normalize_wav:
            waveforms = _standardized(waveforms)
        output = self.model(waveforms, attention_mask=mask, output_hidden_states=True)
        lengths = waveforms.lengths
        for size, stride in zip(self.config.conv_kernel, self.config.conv_stride, strict=True):
            lengths = (lengths - size) // stride + 1
        return torch.stack(output.hidden_states, dim=1), lengths


class FrontEnd(nn.Module):
    """Runs the checkpoint's own convolutions, faster, and so that padding cannot reach them.

    The base models normalise their first layer over time, which no attention mask repairs.
    """

    def __init__(self, layers: nn.ModuleList) -> None:
        super().__init__()
        self.conv_layers = layers

    def forward(self, waveforms: Sequences | Tensor) -> Tensor:
        """[batch, samples] to [batch, channels, time]. The lobe's own methods pass a tensor."""
        heard = Sequences.unpadded(waveforms) if isinstance(waveforms, Tensor) else waveforms
        first, *others = self.conv_layers
        with full_precision(heard.frames):  # 16-bit floats would bury the quiet frequencies
            heard = _apply(first, heard.with_frames(heard.frames[..., None]))
        for layer in others:
            heard = _apply(layer, heard)
        return heard.frames.transpose(1, 2)


class PaddedBatchNorm(nn.Module):
    """A checkpoint's BatchNorm that leaves padding at zero, as the convolution after it needs.

    Fine-tuning keeps its statistics, since those of a batch would count the padding.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, norm: nn.BatchNorm1d) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps
        for name, buffer in norm.named_buffers():
            self.register_buffer(name, buffer)

    def forward(self, frames: Tensor) -> Tensor:
        """[batch, channels, time], in which the encoder has set padded frames to zero."""
        statistics = (self.running_mean, self.running_var)
        normalized = batch_norm(frames, *statistics, self.weight, self.bias, eps=self.eps)
        return normalized * (frames.abs().amax(1, keepdim=True) > 0)


def _apply(layer: Any, heard: Sequences) -> Sequences:
    norm = getattr(layer, "layer_norm", None)
    if isinstance(norm, nn.GroupNorm):
        heard = convolve_and_normalize(layer.conv, norm, heard)
    else:
        heard = convolve(layer.conv, heard)
        heard = heard.with_frames(norm(heard.frames)) if norm else heard
    return heard.with_frames(layer.activation(heard.frames))


def _standardized(waveforms: Sequences) -> Sequences:
    counts = waveforms.lengths[:, None]
    mean = waveforms.zero_padded().sum(1, keepdim=True) / counts
    centred = waveforms.with_frames(waveforms.frames - mean).zero_padded()
    variance = centred.square().sum(1, keepdim=True) / counts
    return waveforms.with_frames(centred * (variance + 1e-5).rsqrt())
