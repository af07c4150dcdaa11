"""A recognizer, arranged as the modules that SpeechBrain's `EncoderClassifier` calls."""

from collections.abc import Iterable

import numpy as np
import torch
from speechbrain.dataio.encoder import CategoricalEncoder
from torch import Tensor, nn

from ser_plugins.audio import SAMPLE_RATE, from_samples, has_speech, passages
from ser_plugins.model import Recognizer


class Unchanged(nn.Module):
    """Stands in for `compute_features`, which is given no lengths, and for `mean_var_norm`."""

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return waveforms


class Embedder(nn.Module):
    """Embeds each clip on its own, without its padding. A clip with no speech embeds to zeros."""

    def __init__(self, recognizer: Recognizer) -> None:
        super().__init__()
        self.recognizer = recognizer

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Tensor:
        """[batch, samples] and relative lengths to [batch, 1, width]."""
        ends = (lengths.double() * waveforms.shape[1]).round().long()
        clips = (waveform[:end] for waveform, end in zip(waveforms.cpu(), ends, strict=True))
        return torch.cat([self.embed([from_samples(clip, SAMPLE_RATE)]) for clip in clips])

    @torch.no_grad()
    def embed(self, blocks: Iterable[np.ndarray]) -> Tensor:
        """One recording of any length to [1, 1, width], holding one passage at a time."""
        device = next(self.parameters()).device
        total, count = torch.zeros(self.recognizer.embedding_width, device=device), 0
        for passage in filter(has_speech, passages(blocks)):
            rows = self.recognizer.embed(torch.tensor(passage, device=device))
            total, count = total + rows.sum(0), count + len(rows)
        return (total / max(count, 1))[None, None]


class Decider(nn.Module):
    """Embeddings to log posteriors, which are uniform where there was no speech."""

    def __init__(self, recognizer: Recognizer) -> None:
        super().__init__()
        self.recognizer = recognizer

    def forward(self, embeddings: Tensor) -> Tensor:
        probabilities = self.recognizer.decide(embeddings).clamp(min=1e-30)
        uniform = 1 / probabilities.shape[-1]
        return probabilities.where(holds_speech(embeddings)[..., None], uniform).log()


def holds_speech(embeddings: Tensor) -> Tensor:
    return embeddings.any(-1)


def make_modules(recognizer: Recognizer) -> dict[str, nn.Module]:
    return {
        "compute_features": Unchanged(),
        "mean_var_norm": Unchanged(),
        "embedding_model": Embedder(recognizer),
        "classifier": Decider(recognizer),
    }


def fill_label_encoder(encoder: CategoricalEncoder, labels: list[str]) -> CategoricalEncoder:
    encoder.update_from_iterable(labels)
    encoder.expect_len(len(labels))
    return encoder


def normalize_audio(signal: Tensor, sample_rate: int) -> Tensor:
    """[samples, channels] at any rate to mono at 16 kHz."""
    return torch.tensor(from_samples(signal.cpu(), sample_rate), device=signal.device)
