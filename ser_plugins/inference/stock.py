"""Lets SpeechBrain's own `EncoderClassifier.from_hparams` load a saved model.

Every saved hyperparams.yaml calls `make_pretrainer` by this module's path: keep both names.
"""

from pathlib import Path
from typing import Any

from speechbrain.dataio.encoder import CategoricalEncoder
from speechbrain.utils.fetching import FetchConfig, fetch
from speechbrain.utils.parameter_transfer import Pretrainer
from torch import nn

from ser_plugins.inference.classifier import fill_label_encoder, make_modules, normalize_audio
from ser_plugins.inference.location import DESCRIPTION, WEIGHTS, hub_options
from ser_plugins.inference.model_folder import load_files


class ModelPretrainer(Pretrainer):
    """Fills `modules` and `label_encoder` once SpeechBrain says where the model's files are."""

    def __init__(self) -> None:
        super().__init__()
        self.modules: dict[str, nn.Module] = {}
        self.label_encoder = CategoricalEncoder()
        self.audio_normalizer = normalize_audio

    def collect_files(self, default_source: Any = None, **fetch_options: Any) -> None:
        # Never through `savedir`: a reused one would serve the model that was loaded before.
        source = str(default_source) if isinstance(default_source, Path) else default_source
        self.files = [fetch(name, source, **fetch_options) for name in (DESCRIPTION, WEIGHTS)]
        self.hub_options = hub_options(fetch_options.get("fetch_config") or FetchConfig())

    def load_collected(self) -> None:
        saved = load_files(*self.files, **self.hub_options)
        self.modules.update(make_modules(saved))
        fill_label_encoder(self.label_encoder, saved.recognizer.labels)


def make_pretrainer() -> ModelPretrainer:
    return ModelPretrainer()
