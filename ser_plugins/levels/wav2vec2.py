"""SpeechBrain's wav2vec2 lobe, cut short and able to rebuild itself offline."""

from collections.abc import Mapping
from typing import Any

import torch
from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2 as Wav2Vec2Lobe
from torch import Tensor, nn
from transformers import AutoConfig, AutoFeatureExtractor, AutoModel

from ser_plugins.errors import SettingsError
from ser_plugins.levels.encoder import Encoder
from ser_plugins.levels.pretrained import loading, plain_config, restore_config

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")


class Wav2Vec2(Encoder, Wav2Vec2Lobe):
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
        if config is not None:
            self.model = AutoModel.from_config(_shorten(config, layers))
        elif source is not None:
            with loading(source):
                config = plain_config(AutoConfig.from_pretrained(source, trust_remote_code=False))
                self.model = AutoModel.from_pretrained(
                    source, config=_shorten(config, layers), dtype=torch.float32
                )
                normalize_wav = AutoFeatureExtractor.from_pretrained(source).do_normalize
        else:
            raise SettingsError("an encoder needs a source: a hub name or a folder")
        self.config = self.model.config
        self.width, self.depth = self.config.hidden_size, self.config.num_hidden_layers
        self.normalize_wav = normalize_wav
        self.freeze, self.output_norm, self.output_all_hiddens = False, False, True
        if freeze_convolutions:
            self.model.feature_extractor._freeze_parameters()

    def settings(self) -> dict[str, Any]:
        saved = {"config": plain_config(self.config), "normalize_wav": self.normalize_wav}
        return super().settings() | saved | {"source": None}

    def hidden_states(self, waveforms: Tensor) -> Tensor:
        return Wav2Vec2Lobe.extract_features(self, waveforms).transpose(0, 1)


def _shorten(saved: Mapping[str, Any], layers: int | None) -> Any:
    config = restore_config(saved, MODEL_TYPES)
    if layers is not None:
        if not 1 <= layers <= config.num_hidden_layers:
            raise SettingsError(f"cannot keep {layers} of {config.num_hidden_layers} layers")
        config.num_hidden_layers = layers
    # A dropped layer would be missing from the hidden states, and masking is for pretraining.
    config.layerdrop = config.mask_time_prob = config.mask_feature_prob = 0.0
    return config
