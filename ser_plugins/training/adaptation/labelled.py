"""Adapting with labels, as a run's trainer: the model before and after, on the same folds."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from ser_plugins.corpora import Clip, DataOptions, Dataset, Fold, make_folds
from ser_plugins.corpora.vocabulary import standard_label
from ser_plugins.devices import choose_device
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.comparison import Comparison, compare
from ser_plugins.evaluation.metrics import final_score
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.fusion import FusionNetwork
from ser_plugins.levels.weights import weights_digest
from ser_plugins.model import Network
from ser_plugins.storage import read_json
from ser_plugins.training.adaptation.correction import ProbeCorrector, group_numbers
from ser_plugins.training.adaptation.parent import Segments, inherit, load_parent, with_labels
from ser_plugins.training.experiment import with_flattening
from ser_plugins.training.hparams import Hparams
from ser_plugins.training.run_folder import FoldResult, RunFolder
from ser_plugins.training.settings import RunSettings
from ser_plugins.training.trainer import NetworkTrainer

# The settings that apply where nothing is trained by gradient.
PROBE_SETTINGS = {
    *("output_folder", "overwrite", "protocol", "folds", "split_seed", "device"),
    *("refer_to_encoders", "noprogressbar", *DataOptions.model_fields),
}

logger = logging.getLogger(__name__)


class AdaptingTrainer:
    """Tests the adapted model on every fold, and keeps it only if it beats its parent there."""

    def __init__(self, hparams: Hparams, dataset: Dataset, folder: RunFolder) -> None:
        self.settings, self.dataset, self.folder = hparams.settings, dataset, folder
        settings = self.settings
        parent, self.parent_about = load_parent(str(hparams.values.get("parent")))
        self.parent_digest = weights_digest(parent)
        self.new_labels = _unknown_to(parent, dataset.labels)
        self.device = choose_device(settings.device)
        self.parent = with_labels(parent, dataset.labels).to(self.device)
        self.folds = make_folds(dataset, settings.protocol, settings.folds, settings.split_seed)
        self.fine_tuner = None
        if "model" in hparams.values:
            self.fine_tuner = NetworkTrainer(hparams, dataset, folder)
            unused = [name for name in ("only_fold", "debug") if getattr(settings, name)]
        else:
            hparams.refuse_unused(["parent", "penalty"])
            self.penalty = ProbeCorrector.check(dataset.clips, hparams.values["penalty"])
            given = settings.model_fields_set - PROBE_SETTINGS
            unused = [name for name in RunSettings.model_fields if name in given]
        if unused:
            raise SettingsError(f"--{unused[0]} does not apply to adapting this model")

    def identity(self) -> dict[str, Any]:
        own = self.fine_tuner.identity() if self.fine_tuner else {"precision": "fp32"}
        return own | {"parent's weights": self.parent_digest}

    def describe(self, about: Mapping[str, Any]) -> dict[str, Any]:
        return inherit(about, self.parent_about)

    def run_fold(self, number: int, fold: Fold) -> FoldResult:
        if self.is_better:
            return self.adapted[number - 1]
        return FoldResult(0, [], self._before(fold.valid), self._before(fold.test))

    def final_model(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> Network:
        if self.is_better:
            return self.learner.final_model(folds, results)
        # The parent's answers, with the confidence that they earn on this audio.
        self.parent.calibrate(
            float(self.parent.fitted_temperature or 1)
            * self.parent.emotion_task.fit_temperature(self._before(self.dataset.clips), True)
        )
        self.parent.familiarity = self.segments.fit_familiarity(group_numbers(self.dataset.clips))
        return self.parent

    def findings(self, results: Sequence[FoldResult]) -> dict[str, Any]:
        if "comparison" not in vars(self) and self.folder.metrics.exists():  # a repeated run
            return {"adaptation": read_json(self.folder.metrics)["adaptation"]}
        before, after = (final_score(tested) for tested in self.tested)
        change = self.comparison.figures["ua"]
        logger.info("UA before %.1f%%, and after adapting %.1f%%", 100 * change.a, 100 * change.b)
        if not self.is_better:
            logger.warning("Adapting was no better, so the model keeps its earlier answers")
        elif change.b < change.a and self.new_labels:
            logger.warning(
                "The adapted model scores lower, and is kept for its new labels: %s. "
                "Label more clips of each emotion",
                ", ".join(self.new_labels),
            )
        gain = {"ua": change.change, "interval": change.interval, "p_value": change.p_value}
        kept = "adapted" if self.is_better else "parent"
        facts = {"kept": kept, "new_labels": self.new_labels, "gain": gain}
        return {"adaptation": facts | {"before": before, "after": after}}

    @cached_property
    def segments(self) -> Segments:
        return Segments.of_clips(self.parent, self.dataset.clips, self.fine_tuner is None)

    @cached_property
    def learner(self) -> NetworkTrainer | ProbeCorrector:
        if self.fine_tuner:
            return self.fine_tuner
        if not (isinstance(self.parent, FusionNetwork) and self.parent.can_be_corrected):
            raise SettingsError("the parent has no probe: adapt it with `ser adapt`")
        return ProbeCorrector(self.parent, self.dataset.clips, self.segments, self.penalty)

    @cached_property
    def adapted(self) -> list[FoldResult]:
        return [self.learner.run_fold(n, fold) for n, fold in enumerate(self.folds, start=1)]

    @cached_property
    def tested(self) -> tuple[Predictions, Predictions]:
        """The test clips' predictions before and after, as each model gives them."""
        after = Predictions.join([result.test for result in self.adapted])
        before = self._before(after.clips)
        return with_flattening(before, self.parent_about), with_flattening(after, self.parent_about)

    @cached_property
    def comparison(self) -> Comparison:
        return compare(*self.tested)

    @property
    def is_better(self) -> bool:
        """The parent cannot give a new label. Otherwise UA decides, and then the log loss."""
        ua, log_loss = (self.comparison.figures[name].change for name in ("ua", "log_loss"))
        return bool(self.new_labels) or (round(ua, 9), -log_loss) > (0, 0)

    def _before(self, clips: Sequence[Clip]) -> Predictions:
        """The parent's answers, among those of the data's labels that it has."""
        labels, segments = self.dataset.labels, self.segments
        is_new = torch.tensor([label in self.new_labels for label in labels])
        posteriors = segments.mean_by_clip(segments.logits.masked_fill(is_new, -1e4).softmax(1))
        probabilities = self.parent.decide({"posteriors": posteriors.to(self.device)}).cpu()
        places = {clip: place for place, clip in enumerate(self.dataset.clips)}
        rows = [places[clip] for clip in clips]
        distances = segments.distances(self.parent.familiarity)
        far = None if distances is None else distances[rows].double().numpy()
        return Predictions(labels, list(clips), probabilities[rows].double().numpy(), distances=far)


def _unknown_to(parent: Network, labels: Sequence[str]) -> list[str]:
    known = set(map(standard_label, parent.labels))
    return [label for label in labels if standard_label(label) not in known]
