"""`EmotionClassifier`: SpeechBrain's `EncoderClassifier`, for this package's saved models."""

import os
from pathlib import Path
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from speechbrain.dataio.encoder import CategoricalEncoder
from speechbrain.inference.classifiers import EncoderClassifier
from speechbrain.utils.fetching import FetchConfig
from torch import Tensor

from ser_plugins.audio import from_samples, read_audio, stream_audio
from ser_plugins.ensemble import Ensemble
from ser_plugins.errors import AudioError
from ser_plugins.inference.location import locate_model
from ser_plugins.inference.model_folder import load_model
from ser_plugins.inference.modules import (
    fill_label_encoder,
    holds_speech,
    make_modules,
    normalize_audio,
)
from ser_plugins.inference.result import Prediction

Classification = tuple[Tensor, Tensor, Tensor, list[str | None]]


class EmotionClassifier(EncoderClassifier):
    """Labels speech with an emotion.

    >>> model = EmotionClassifier.from_hparams("OUT/model")  # doctest: +SKIP
    >>> model.predict("a.m4a").label  # doctest: +SKIP
    'happy'
    """

    @classmethod
    def from_hparams(
        cls,
        source: str | Path,
        *,
        savedir: str | Path | None = None,
        fetch_config: FetchConfig | None = None,
        run_opts: dict[str, Any] | None = None,
    ) -> Self:
        """Load a model folder or a hub name. No YAML is evaluated and nothing is unpickled.

        Args:
            savedir: Where a hub download is cached. A local folder is read in place.
            fetch_config: SpeechBrain's hub options: revision, token and `allow_network`.
            run_opts: SpeechBrain's run options, such as `{"device": "cpu"}`.
        """
        hub = fetch_config or FetchConfig()
        folder = locate_model(
            source,
            revision=hub.revision,
            token=hub.token or None,
            cache_dir=savedir or hub.huggingface_cache_dir,
            local_files_only=not hub.allow_network,
        )
        saved = load_model(folder)
        hparams = {
            "label_encoder": fill_label_encoder(CategoricalEncoder(), saved.recognizer.labels),
            "audio_normalizer": normalize_audio,
            "about": saved.about,
        }
        return cls(make_modules(saved.recognizer), hparams, run_opts)

    @property
    def labels(self) -> list[str]:
        """The emotions, in the order of `out_prob`'s columns."""
        return self.mods.embedding_model.recognizer.labels

    @property
    def members(self) -> list[str]:
        """The names of an ensemble's members. Any other model has none."""
        recognizer = self.mods.embedding_model.recognizer
        return list(recognizer.members) if isinstance(recognizer, Ensemble) else []

    @property
    def about(self) -> dict[str, Any]:
        """What the model was trained on, how it scored, and any caveats."""
        return self.hparams.about

    def predict(
        self,
        audio: str | os.PathLike[str] | ArrayLike | Tensor,
        sample_rate: int | None = None,
        *,
        start: float | None = None,
        end: float | None = None,
    ) -> Prediction:
        """Label a file (from `start` to `end` seconds, if given), or samples at `sample_rate`."""
        embedding = self._embed(audio, sample_rate, start, end)
        out_prob, _, _, (label,) = self._classify(embedding)
        if label is None:
            return Prediction(None, {})
        return Prediction(label, self._by_label(out_prob[0].exp()), self._opinions(embedding))

    def classify_file(self, path: str | os.PathLike[str], **_: Any) -> Classification:
        """Like `classify_batch`, for one file of any format and length."""
        return self._classify(self._embed(path))

    def classify_batch(self, wavs: Tensor, wav_lens: Tensor | None = None) -> Classification:
        """Log posteriors, the best one, its index and its label, for each 16 kHz waveform.

        A clip with no speech gets uniform posteriors, the index -1 and the label None.
        """
        return self._classify(self.encode_batch(wavs, wav_lens))

    def load_audio(self, path: str | os.PathLike[str], savedir: Any = None) -> Tensor:
        return torch.tensor(read_audio(Path(path)), device=self.device)

    def _embed(
        self,
        audio: Any,
        sample_rate: int | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> Tensor:
        if isinstance(audio, str | os.PathLike):
            return self.mods.embedding_model.embed(stream_audio(Path(audio), start, end))
        if sample_rate is None:
            raise AudioError("samples need their rate: predict(samples, sample_rate=...)")
        if start is not None or end is not None:
            raise AudioError("start and end are for files: slice the samples instead")
        return self.mods.embedding_model.embed([from_samples(audio, sample_rate)])

    def _opinions(self, embedding: Tensor) -> dict[str, Prediction]:
        if not self.members:
            return {}
        opinions = self.mods.embedding_model.recognizer.opinions(embedding.flatten())
        return {
            name: Prediction(self.labels[opinion.argmax()], self._by_label(opinion))
            for name, opinion in zip(self.members, opinions, strict=True)
        }

    def _by_label(self, probabilities: Tensor) -> dict[str, float]:
        return dict(zip(self.labels, probabilities.tolist(), strict=True))

    def _classify(self, embeddings: Tensor) -> Classification:
        out_prob = self.mods.classifier(embeddings).squeeze(1)
        score, index = out_prob.max(-1)
        index = index.where(holds_speech(embeddings).squeeze(1), -1)
        return out_prob, score, index, [self.labels[i] if i >= 0 else None for i in index.tolist()]
