"""Fitting a network to each fold, and to all the data at the end."""

import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ser_plugins.audio.degradations import AUGMENTATION_VERSION
from ser_plugins.corpora import Clip, Dataset, Fold
from ser_plugins.devices import fastest_precision
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.calibration import fit_scale
from ser_plugins.evaluation.enrolment import score_enrolment
from ser_plugins.evaluation.metrics import balanced_weights
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.levels import Encoder
from ser_plugins.levels.weights import weights_digest
from ser_plugins.model import Network
from ser_plugins.plugins import warn_if_not_installed
from ser_plugins.training.brain import EmotionBrain
from ser_plugins.training.cache import FeatureCache
from ser_plugins.training.hparams import Hparams
from ser_plugins.training.ranks import join_ranks
from ser_plugins.training.run_folder import FoldResult, RunFolder

logger = logging.getLogger(__name__)


class NetworkTrainer:
    """Every fit starts from a copy of one seeded network, and all share its feature cache."""

    def __init__(self, hparams: Hparams, dataset: Dataset, folder: RunFolder) -> None:
        self.settings, self.dataset, self.folder = hparams.settings, dataset, folder
        self.device = join_ranks(self.settings.device)
        if self.device == "cpu" and self.settings.precision not in (None, "fp32"):
            raise SettingsError(f"--precision {self.settings.precision} needs a CUDA device")
        torch.manual_seed(self.settings.seed)
        self.network: Network = hparams.call("model", labels=dataset.labels).to(self.device)
        warn_if_not_installed(self.network)
        hparams.call("opt_class", params=self.network.parameters())  # refuses bad settings now
        self.opt_class = hparams.build("opt_class")
        self.tested: Network | None = None
        if self.settings.epochs == 0 and not self.network.starts_fitted:
            raise SettingsError("--epochs 0 would leave this model untrained: it has no probe")

    def identity(self) -> dict[str, Any]:
        """What the hparams cannot show: a checkpoint may change while its name stays."""
        identity: dict[str, Any] = {"starting weights": weights_digest(self.network)}
        trains = self.settings.overwrite or not self.folder.metrics.exists()
        if trains and self.settings.views > 1:  # so that no run goes on with other views
            identity["augmentation"] = AUGMENTATION_VERSION
        return identity | {"precision": self.precision}

    @cached_property
    def precision(self) -> str:
        """bf16 pays only where an encoder is fine-tuned. A run keeps the one that it began with."""
        if self.settings.precision or self.device == "cpu":
            return self.settings.precision or "fp32"
        if not self.settings.overwrite and (earlier := self.folder.identity()):
            return earlier["precision"] or "fp32"
        encoders = (part for part in self.network.modules() if isinstance(part, Encoder))
        tuned = any(weight.requires_grad for encoder in encoders for weight in encoder.parameters())
        return fastest_precision(self.device) if tuned else "fp32"

    @cached_property
    def cache(self) -> FeatureCache:
        return FeatureCache(self.network)

    def run_fold(self, number: int, fold: Fold) -> FoldResult:
        """Make every choice on the validation speakers; only then meet the test speakers."""
        brain = self._fit(f"{number}-select", fold.train, fold.valid, self.settings.epochs)
        epochs, history = brain.progress.best_epoch, brain.progress.history
        valid, temperature = brain.predict(fold.valid), None
        if self.settings.calibrate:
            temperature = _fit_temperature(valid, self.settings.balance_classes)
            logger.info("  temperature %.2f", temperature)
            brain.network.calibrate(temperature)
            valid = brain.predict(fold.valid)
        if self.settings.refit:
            logger.info("  refitting with the validation speakers, for %d epochs", epochs)
            brain = self._fit(
                f"{number}-refit", [*fold.train, *fold.valid], [], epochs, temperature
            )
        self.tested = brain.network
        test, enrolment = brain.test(fold.test)
        if epochs == 0:  # the probe alone: a gender head has learned nothing
            valid, test = replace(valid, genders=None), replace(test, genders=None)
        return FoldResult(epochs, history, valid, test, enrolment, temperature)

    def final_model(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> Network:
        """The tested model after one split; after several, a fit to every speaker."""
        if len(folds) > 1:
            epochs = math.ceil(statistics.median(result.epochs for result in results))
            temperatures = [result.temperature for result in results if result.temperature]
            temperature = statistics.median(temperatures) if temperatures else None
            logger.info("Fitting the final model to all speakers, for %d epochs", epochs)
            return self._fit("final", self.dataset.clips, [], epochs, temperature).network
        assert self.tested is not None
        return self.tested

    def findings(self, results: Sequence[FoldResult]) -> dict[str, Any]:
        enrolment = score_enrolment([result.enrolment for result in results])
        for kind, scores in enrolment.items():
            change = f"{scores['plain_ua']:.1%} to {scores['ua']:.1%}"
            logger.info("Enrolling each test speaker with %s takes UA from %s", kind, change)
        return {"enrolment": enrolment}

    def _fit(
        self,
        name: str,
        train: Sequence[Clip],
        valid: Sequence[Clip],
        epochs: int,
        temperature: float | None = None,
    ) -> EmotionBrain:
        checkpoint = self.folder.checkpoints / f"{name}.ckpt"
        settings = self.settings.model_copy(
            update={"device": self.device, "precision": self.precision}
        )
        brain = EmotionBrain(self.network.clone(), self.opt_class, self.cache, settings, checkpoint)
        brain.learn(train, valid, epochs)
        if temperature:
            brain.network.calibrate(temperature)
        return brain


def _fit_temperature(valid: Predictions, balance: bool) -> float:
    weights = balanced_weights(valid.targets) if balance else np.ones(len(valid.clips))
    log_probabilities = np.log(valid.probabilities.clip(min=np.finfo(np.float32).tiny))
    return 1 / fit_scale(log_probabilities, valid.targets, weights)
