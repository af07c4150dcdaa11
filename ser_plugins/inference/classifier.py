"""A model folder in PyTorch: `EmotionClassifier`, and the modules for SpeechBrain's class."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from speechbrain.dataio.encoder import CategoricalEncoder
from speechbrain.inference.classifiers import EncoderClassifier
from speechbrain.utils.autocast import AMPConfig
from speechbrain.utils.fetching import FetchConfig
from torch import Tensor, nn

from ser_plugins.audio import SAMPLE_RATE, from_samples, read_audio
from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.devices import choose_device, fastest_precision
from ser_plugins.ensemble import Ensemble
from ser_plugins.errors import ModelError
from ser_plugins.inference import Prediction
from ser_plugins.inference.batching import Runner, Segments
from ser_plugins.inference.location import hub_options, locate_model
from ser_plugins.inference.model_folder import SavedModel, load_model
from ser_plugins.inference.predictor import (
    Audio,
    NamedArrays,
    Outcome,
    Predictor,
    read_single_passage,
    with_outputs,
)
from ser_plugins.model import Network, Recognizer

SCORED_ON_GPU = 64  # recordings at a time, since each answer waits for the device

Classification = tuple[Tensor, Tensor, Tensor, list[str | None]]


class TorchPredictor(Predictor):
    """Runs a recognizer through the `Runner`. An ensemble's members are batched each on its own."""

    recognizer: Recognizer
    batch_precision: torch.dtype  # on a GPU

    @property
    def labels(self) -> list[str]:
        """The emotions, in the order of `out_prob`'s columns."""
        return self.recognizer.labels

    @property
    def members(self) -> list[str]:
        """The names of an ensemble's members. Any other model has none."""
        return list(self.recognizer.members) if isinstance(self.recognizer, Ensemble) else []

    @property
    def can_enrol(self) -> bool:
        return self.recognizer.can_enrol

    def _run_passage(self, passage: np.ndarray) -> NamedArrays:
        return self._join(self._runner().run([_cut(self._conditioners(), passage)])[0])

    def _run_parallel(self, audios: Iterable[Audio], sample_rate: int | None) -> Iterator[Outcome]:
        def join(outcome: Outcome, results: Mapping[int, list[NamedArrays]]) -> Outcome:
            return with_outputs(outcome, self._join(results)) if results else outcome

        read = partial(_read_and_cut, self._conditioners(), sample_rate)
        return self._runner().map(audios, read, join)

    @torch.no_grad()
    def _probabilities(self, outputs: NamedArrays, voice: NamedArrays | None) -> np.ndarray:
        clips = self._to_device(outputs)
        if voice is None:
            return self.recognizer.decide(clips).cpu().numpy()
        return self.recognizer.decide_enrolled(clips, self._to_device(voice)).cpu().numpy()

    @property
    def _scored_together(self) -> int:
        return SCORED_ON_GPU if self._device.type == "cuda" else 1

    @property
    def _device(self) -> torch.device:
        return next(self.recognizer.parameters()).device

    def _to_device(self, outputs: NamedArrays) -> dict[str, Tensor]:
        return {name: torch.as_tensor(rows, device=self._device) for name, rows in outputs.items()}

    def _conditioners(self) -> list[Conditioner | None]:
        models = _single_models(self.recognizer)
        return [model.conditioner if isinstance(model, Network) else None for model in models]

    def _runner(self) -> Runner:
        def forward(number: int, batch: list[Tensor]) -> list[NamedArrays]:
            model = _single_models(self.recognizer)[number]
            if not isinstance(model, Network):
                return [_to_numpy(model.run(whole)) for whole in batch]
            outputs = _to_numpy(model.run_batch(batch))
            return [{n: rows[[i]] for n, rows in outputs.items()} for i in range(len(batch))]

        return Runner(forward, self._device, self.batch_precision)

    @torch.no_grad()
    def _join(self, results: Mapping[int, list[NamedArrays]]) -> NamedArrays:
        """The single models' outputs for each segment of a passage, to the whole model's."""
        remaining = (
            {name: np.concatenate([segment[name] for segment in own]) for name in own[0]}
            for own in results.values()
        )
        if not isinstance(self.recognizer, Ensemble):
            return next(remaining)

        def joined(model: Recognizer) -> dict[str, Tensor]:
            if isinstance(model, Ensemble):
                return model.join([*map(joined, model.members.values())])
            return self._to_device(next(remaining))

        return _to_numpy(joined(self.recognizer))

    def _encode(self, audios: list[Audio]) -> tuple[Tensor, list[Prediction]]:
        """Files, or samples at 16 kHz, to SpeechBrain's [batch, 1, width], and their predictions.

        A row is the embedding and then the probabilities, as SpeechBrain passes nothing else on.
        """
        recordings = list(self._run_all(audios, SAMPLE_RATE))
        predictions = self._predictions(recordings, voice=None, threshold=0.0)
        width, classes = self.recognizer.output_widths()["embeddings"], len(self.labels)
        rows = [
            [*recording.outputs["embeddings"], *prediction.scores.values()]
            if prediction.has_speech
            else [0.0] * width + [1 / classes for _ in self.labels]
            for recording, prediction in zip(recordings, predictions, strict=True)
        ]
        return torch.tensor(np.array(rows, np.float32), device=self._device)[:, None], predictions


class EmotionClassifier(TorchPredictor, EncoderClassifier):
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
        return cls(make_modules(saved, precision), hparams, run_opts, freeze_params).eval()

    @property
    def recognizer(self) -> Recognizer:  # type: ignore[override]
        return self.mods.embedding_model.recognizer

    @property
    def batch_precision(self) -> torch.dtype:  # type: ignore[override]
        return self.mods.embedding_model.batch_precision

    @property
    def about(self) -> dict[str, Any]:
        """What the model was trained on, how it scored, and any caveats."""
        return self.hparams.about

    def classify_file(self, path: str | PathLike[str], **_: Any) -> Classification:
        """Like `classify_batch`, for one file of any format and length."""
        return self._classify([path])

    def classify_batch(self, wavs: Tensor, wav_lens: Tensor | None = None) -> Classification:
        """Log posteriors, the best one, its index and its label, for each 16 kHz waveform.

        A clip with no speech gets uniform posteriors, the index -1 and the label None.
        """
        return self._classify(_unpadded(wavs, wav_lens))

    def load_audio(self, path: str | PathLike[str], savedir: Any = None) -> Tensor:
        return torch.tensor(read_audio(Path(path)), device=self.device)

    def _classify(self, audios: list[Audio]) -> Classification:
        embeddings, predictions = self._encode(audios)
        out_prob = self.mods.classifier(embeddings).squeeze(1)
        labels = [prediction.label for prediction in predictions]
        index = [-1 if label is None else self.labels.index(label) for label in labels]
        return out_prob, out_prob.amax(-1), torch.tensor(index, device=out_prob.device), labels


class EmbeddingModel(TorchPredictor, nn.Module):
    """SpeechBrain's `embedding_model`."""

    def __init__(self, saved: SavedModel, precision: torch.dtype) -> None:
        super().__init__()
        self.recognizer, self._about = saved.recognizer, saved.about
        self.batch_precision = precision

    @property
    def about(self) -> dict[str, Any]:
        return self._about

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Tensor:
        """[batch, samples] and relative lengths to [batch, 1, width]."""
        return self._encode(_unpadded(waveforms, lengths))[0]


class LogPosteriors(nn.Module):
    """SpeechBrain's `classifier`. It reads the probabilities that follow the embedding."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, embeddings: Tensor) -> Tensor:
        if not self.classes:
            raise ModelError(
                "this model has no classes: its ratings come from EmotionClassifier's `predict`"
            )
        return embeddings[..., -self.classes :].clamp(min=1e-30).log()


def make_modules(saved: SavedModel, precision: torch.dtype = torch.float32) -> dict[str, nn.Module]:
    return {
        "compute_features": nn.Identity(),
        "mean_var_norm": Unchanged(),
        "embedding_model": EmbeddingModel(saved, precision),
        "classifier": LogPosteriors(len(saved.recognizer.labels)),
    }


def fill_label_encoder(encoder: CategoricalEncoder, labels: list[str]) -> CategoricalEncoder:
    encoder.update_from_iterable(labels)
    encoder.expect_len(len(labels))
    return encoder


def normalize_audio(signal: Tensor, sample_rate: int) -> Tensor:
    """[samples, channels] at any rate to mono at 16 kHz."""
    return torch.tensor(from_samples(signal.cpu(), sample_rate), device=signal.device)


class Unchanged(nn.Module):
    """SpeechBrain's `mean_var_norm`, which is given the lengths too."""

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        return waveforms


def _unpadded(waveforms: Tensor, lengths: Tensor | None) -> list[Audio]:
    """The clips of a SpeechBrain batch, whose `lengths` are relative."""
    clips = torch.atleast_2d(waveforms).cpu()
    shares = torch.ones(len(clips)) if lengths is None else lengths
    ends = (shares.double() * clips.shape[1]).round().long().tolist()
    return [clip[:end] for clip, end in zip(clips, ends, strict=True)]


def _to_numpy(outputs: Mapping[str, Tensor]) -> NamedArrays:
    return {name: rows.float().cpu().numpy() for name, rows in outputs.items()}


def _single_models(recognizer: Recognizer) -> list[Recognizer]:
    """The models in it that are not ensembles, depth first."""
    if not isinstance(recognizer, Ensemble):
        return [recognizer]
    return [model for member in recognizer.members.values() for model in _single_models(member)]


def _cut(conditioners: Sequence[Conditioner | None], passage: np.ndarray) -> Segments:
    """Each single model's segments. One that is not a network takes the passage whole."""
    waveform = torch.tensor(passage)
    return {n: cut(waveform) if cut else [waveform] for n, cut in enumerate(conditioners)}


def _read_and_cut(
    conditioners: Sequence[Conditioner | None], sample_rate: int | None, audio: Audio
) -> tuple[Outcome, Segments]:
    """A reading process runs this, so it is given no weights."""
    outcome, passage = read_single_passage(audio, sample_rate)
    return outcome, {} if passage is None else _cut(conditioners, passage)
