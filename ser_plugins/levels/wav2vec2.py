"""SpeechBrain's wav2vec2 lobe, cut short and able to rebuild itself offline."""

from collections.abc import Iterator, Mapping
from typing import Any

from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2 as Wav2Vec2Lobe
from torch import Tensor, nn
from transformers import AutoFeatureExtractor

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.errors import ModelError
from ser_plugins.levels.convolution import FeatureEncoder, PaddedBatchNorm
from ser_plugins.levels.precision import compute_in_fp32
from ser_plugins.levels.pretrained import PretrainedEncoder, cut_config, loading
from ser_plugins.levels.sequences import Sequences

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")


class Wav2Vec2(PretrainedEncoder, Wav2Vec2Lobe):
    """The first layers of a wav2vec2, HuBERT or WavLM checkpoint.

    It can be called as the lobe is. Levels call `padded_states` instead, because the lobe lets
    padding into its normalisations: on wav2vec2-base-960h, padding a clip to twice its length
    changes the lobe's sixth layer by 50% of its norm, and this one's by 0.0001%.

    Args:
        source: A hub name or a folder.
        layers: How many transformer layers to keep. None keeps all.
        freeze_convolutions: Leave the convolutional front end out of fine-tuning.
        config: The architecture, in place of that of `source`. Alone, it gives random weights.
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
        # The lobe's constructor needs the checkpoint, and a saved model must load without it.
        nn.Module.__init__(self)
        self.config = cut_config(source, config, MODEL_TYPES, layers)
        # A dropped layer would be missing from the hidden states, and masking is for pretraining.
        self.config.layerdrop = self.config.mask_time_prob = self.config.mask_feature_prob = 0.0
        if not config:
            self.config.add_adapter = False  # it follows the last layer, and no level reads it
            with loading(source):
                expected = AutoFeatureExtractor.from_pretrained(source)
            normalize_wav, rate = expected.do_normalize, expected.sampling_rate
            if rate != SAMPLE_RATE:
                raise ModelError(f"the encoder {source!r} takes {rate} Hz, not {SAMPLE_RATE} Hz")
        self.model = self.make_network(source)
        compute_in_fp32(self.model)
        self.width, self.depth = self.config.hidden_size, self.config.num_hidden_layers
        self.normalize_wav = normalize_wav
        self.freeze, self.output_norm, self.output_all_hiddens = False, False, True
        self.model.feature_extractor = FeatureEncoder(self.model.feature_extractor.conv_layers)
        self.model.feature_extractor.requires_grad_(not freeze_convolutions)
        positions = self.model.encoder.pos_conv_embed
        if getattr(positions, "batch_norm", None):  # HuBERT's conv_pos_batch_norm
            positions.batch_norm = PaddedBatchNorm(positions.batch_norm)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"normalize_wav": self.normalize_wav}

    def unit_readers(self) -> list[nn.Linear]:
        return [layer.feed_forward.output_dense for layer in self.model.encoder.layers]

    def padded_states(self, waveforms: Sequences) -> tuple[Iterator[Tensor], Tensor]:
        lengths = waveforms.lengths
        for size, stride in zip(self.config.conv_kernel, self.config.conv_stride, strict=True):
            lengths = (lengths - size) // stride + 1
        return self._layer_states(waveforms), lengths

    def _layer_states(self, waveforms: Sequences) -> Iterator[Tensor]:
        mask = waveforms.mask if waveforms.has_padding else None
        if self.normalize_wav:
            waveforms = _standardized(waveforms)
        output = self.model(waveforms, attention_mask=mask, output_hidden_states=True)
        yield from output.hidden_states


def _standardized(waveforms: Sequences) -> Sequences:
    counts = waveforms.lengths[:, None]
    mean = waveforms.zero_padded().sum(1, keepdim=True) / counts
    centred = waveforms.with_frames(waveforms.frames - mean).zero_padded()
    variance = centred.square().sum(1, keepdim=True) / counts
    return waveforms.with_frames(centred * (variance + 1e-5).rsqrt())
