"""Encoders of the real sizes with random weights, for a machine with no network."""

from pathlib import Path

from ser_plugins.storage import atomic

PEER = "facebook/wav2vec2-base-960h"
WHISPERS = {"base": (512, 6, 80), "large-v3-turbo": (1280, 32, 128)}  # width, layers and mel bands


def write_random_encoders(folder: Path) -> None:
    """Each goes in a folder named as on the hub. Run from `folder`, transformers takes that."""
    import transformers

    with atomic(folder / PEER) as draft:
        transformers.Wav2Vec2Model(transformers.Wav2Vec2Config()).save_pretrained(draft)
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(draft)
    for size, (width, layers, bands) in WHISPERS.items():
        config = transformers.WhisperConfig(
            num_mel_bins=bands,
            d_model=width,
            encoder_layers=layers,
            encoder_attention_heads=width // 64,
            encoder_ffn_dim=4 * width,
            decoder_layers=0,
        )
        with atomic(folder / f"openai/whisper-{size}") as draft:
            model = transformers.WhisperModel(config)
            (model.half() if width > 1000 else model).save_pretrained(draft)  # as the real ones are
