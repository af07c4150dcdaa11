"""`EmotionClassifier`: SpeechBrain's `EncoderClassifier`, for this package's saved models."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from speechbrain.dataio.encoder import CategoricalEncoder
from speechbrain.inference.classifiers import EncoderClassifier
from speechbrain.utils.autocast import AMPConfig
from speechbrain.utils.fetching import FetchConfig
from torch import Tensor

from ser_plugins.audio import read_audio
from ser_plugins.devices import choose_device, fastest_precision
from ser_plugins.ensemble import Ensemble
from ser_plugins.errors import ModelError
from ser_plugins.evaluation.short_speech import flatten
from ser_plugins.inference.labeller import Labeller
from ser_plugins.inference.location import hub_options, locate_model
from ser_plugins.inference.model_folder import load_model
from ser_plugins.inference.modules import (
    fill_label_encoder,
    make_modules,
    normalize_audio,
    unpadded,
)
from ser_plugins.inference.recordings import Audio, Embedded
from ser_plugins.model import Recognizer

DECIDED_ON_GPU = 64  # recordings at a time, since each answer waits for the device

Classification = tuple[Tensor, Tensor, Tensor, list[str | None]]


class EmotionClassifier(Labeller, EncoderClassifier):
    """Labels speech with an emotion.

    >>> model = EmotionClassifier.from_hparams("OUT/model")  # doctest: +SKIP
    >>> model.predict("a.m4a").label  # doctest: +SKIP
    'happy'
    """

    @classmethod
    def from_hparams(
        cls,
        source: str | Path,
        hparams_file: str | None = None,
        *,
        revision: str | None = None,
        savedir: str | Path | None = None,
        fetch_config: FetchConfig | None = None,
        run_opts: dict[str, Any] | None = None,
        freeze_params: bool = True,
        local_strategy: Any = None,
        overrides: Any = None,
    ) -> Self:
        """Load a model folder or a hub name. No YAML is evaluated and nothing is unpickled.

        Args:
            revision: A branch, a tag or a commit on the hub.
            savedir: Where a hub model is cached. A local folder is read in place.
            fetch_config: SpeechBrain's hub options: revision, token and `allow_network`.
            run_opts: SpeechBrain's run options, such as `device`, and `precision` on a GPU.
            hparams_file, local_strategy, overrides: Accepted for SpeechBrain's callers. There
                is no YAML to name or override, and no file is linked or copied.
        """
        if overrides:
            raise ModelError("a saved model takes no overrides")
        run_opts = dict(run_opts or {})
        run_opts["device"] = choose_device(run_opts.get("device"))
        hub = fetch_config or FetchConfig()
        options = hub_options(hub)
        cache = {"cache_dir": savedir} if savedir else {}
        folder = locate_model(source, revision or hub.revision, **options | cache)
        saved = load_model(folder, **options)
        hparams = {
            "label_encoder": fill_label_encoder(CategoricalEncoder(), saved.recognizer.labels),
            "audio_normalizer": normalize_audio,
            "about": saved.about,
        }
        precision = AMPConfig.from_name(
            run_opts.get("precision") or fastest_precision(run_opts["device"])
        ).dtype
        return cls(
            make_modules(saved.recognizer, precision), hparams, run_opts, freeze_params
        ).eval()

    @property
    def recognizer(self) -> Recognizer:
        return self.mods.embedding_model.recognizer

    @property
    def labels(self) -> list[str]:
        """The emotions, in the order of `out_prob`'s columns."""
        return self.recognizer.labels

    @property
    def members(self) -> list[str]:
        """The names of an ensemble's members. Any other model has none."""
        return list(self.recognizer.members) if isinstance(self.recognizer, Ensemble) else []

    @property
    def about(self) -> dict[str, Any]:
        """What the model was trained on, how it scored, and any caveats."""
        return self.hparams.about

    @property
    def can_enrol(self) -> bool:
        return self.recognizer.can_enrol

    def classify_file(self, path: str | PathLike[str], **_: Any) -> Classification:
        """Like `classify_batch`, for one file of any format and length."""
        return self._classify([path])

    def classify_batch(self, wavs: Tensor, wav_lens: Tensor | None = None) -> Classification:
        """Log posteriors, the best one, its index and its label, for each 16 kHz waveform.

        A clip with no speech gets uniform posteriors, the index -1 and the label None.
        """
        return self._classify(unpadded(wavs, wav_lens))

    def load_audio(self, path: str | PathLike[str], savedir: Any = None) -> Tensor:
        return torch.tensor(read_audio(Path(path)), device=self.device)

    def _embed(self, passage: np.ndarray) -> np.ndarray:
        return self.mods.embedding_model.embed(passage)

    def _embed_many(self, audios: Iterable[Audio], sample_rate: int | None) -> Iterator[Embedded]:
        return self.mods.embedding_model.embed_many(audios, sample_rate)

    @property
    def _decided_together(self) -> int:
        return DECIDED_ON_GPU if torch.device(self.device).type == "cuda" else 1

    @torch.no_grad()
    def _decide(self, embeddings: np.ndarray, voice: np.ndarray | None) -> np.ndarray:
        clips = torch.as_tensor(embeddings, device=self.device)
        if voice is None:
            return self.recognizer.decide(clips).cpu().numpy()
        enrolment = torch.as_tensor(voice, device=self.device)
        return self.recognizer.decide_enrolled(clips, enrolment).cpu().numpy()

    def _classify(self, audios: list[Audio]) -> Classification:
        embeddings, seconds = self.mods.embedding_model.encode(audios)
        probabilities = self.mods.classifier(embeddings).squeeze(1).exp().detach().cpu().numpy()
        out_prob = embeddings.new_tensor(flatten(probabilities, seconds, self.about)).log()
        score, index = out_prob.max(-1)
        index = index.where(embeddings.new_tensor(seconds) > 0, -1)
        return out_prob, score, index, [self.labels[i] if i >= 0 else None for i in index.tolist()]
