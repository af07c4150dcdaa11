"""A recognizer, arranged as the modules that SpeechBrain's `EncoderClassifier` calls."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from speechbrain.dataio.encoder import CategoricalEncoder
from torch import Tensor, nn

from ser_plugins.audio import SAMPLE_RATE, from_samples
from ser_plugins.inference.batching import Batcher, batch_samples
from ser_plugins.inference.recordings import Audio, Embedded, embed_on_cores, without_faults
from ser_plugins.inference.workers import on_cores
from ser_plugins.model import Network, Recognizer


class Unchanged(nn.Module):
    """Stands in for `compute_features`, which is given no lengths, and for `mean_var_norm`."""

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return waveforms


class Embedder(nn.Module):
    """Embeds recordings: in batches on a GPU, and on a CPU one to each core."""

    def __init__(self, recognizer: Recognizer, precision: torch.dtype) -> None:
        super().__init__()
        self.recognizer, self.precision = recognizer, precision

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Tensor:
        """[batch, samples] and relative lengths to [batch, 1, width]."""
        return self.encode(unpadded(waveforms, lengths))[0]

    def encode(self, audios: list[Audio]) -> tuple[Tensor, list[float]]:
        """Files, or samples at 16 kHz, to [batch, 1, width], and the seconds of speech in each.

        No speech embeds to zeros.
        """
        silence = np.zeros(self.recognizer.embedding_width, np.float32)
        results = list(without_faults(audios, self.embed_many(audios, SAMPLE_RATE)))
        rows = np.stack([silence if heard.value is None else heard.value for heard in results])
        return torch.tensor(rows[:, None], device=self.device), [heard.seconds for heard in results]

    @torch.no_grad()
    def embed(self, passage: np.ndarray) -> np.ndarray:
        """[samples] to [segments, width]."""
        if batcher := self._batcher():
            return batcher.embed(passage)
        return self.recognizer.embed(torch.tensor(passage, device=self.device)).cpu().numpy()

    def embed_many(self, audios: Iterable[Audio], sample_rate: int | None) -> Iterator[Embedded]:
        if batcher := self._batcher():
            return batcher.embed_many(audios, sample_rate)
        return embed_on_cores(audios, sample_rate, self.embed, self.embed, on_cores)

    def _batcher(self) -> Batcher | None:
        if self.device.type != "cuda" or not isinstance(self.recognizer, Network):
            return None
        return Batcher(self.recognizer, self.device, self.precision, batch_samples(self.device))


class Decider(nn.Module):
    """Embeddings to log posteriors, which are uniform where there was no speech."""

    def __init__(self, recognizer: Recognizer) -> None:
        super().__init__()
        self.recognizer = recognizer

    def forward(self, embeddings: Tensor) -> Tensor:
        probabilities = self.recognizer.decide(embeddings).clamp(min=1e-30)
        uniform = 1 / probabilities.shape[-1]
        return probabilities.where(embeddings.any(-1, keepdim=True), uniform).log()


def unpadded(waveforms: Tensor, lengths: Tensor | None) -> list[Audio]:
    """The clips of a SpeechBrain batch, whose `lengths` are relative."""
    clips = torch.atleast_2d(waveforms).cpu()
    shares = torch.ones(len(clips)) if lengths is None else lengths
    ends = (shares.double() * clips.shape[1]).round().long().tolist()
    return [clip[:end] for clip, end in zip(clips, ends, strict=True)]


def make_modules(
    recognizer: Recognizer, precision: torch.dtype = torch.float32
) -> dict[str, nn.Module]:
    return {
        "compute_features": Unchanged(),
        "mean_var_norm": Unchanged(),
        "embedding_model": Embedder(recognizer, precision),
        "classifier": Decider(recognizer),
    }


def fill_label_encoder(encoder: CategoricalEncoder, labels: list[str]) -> CategoricalEncoder:
    encoder.update_from_iterable(labels)
    encoder.expect_len(len(labels))
    return encoder


def normalize_audio(signal: Tensor, sample_rate: int) -> Tensor:
    """[samples, channels] at any rate to mono at 16 kHz."""
    return torch.tensor(from_samples(signal.cpu(), sample_rate), device=signal.device)
