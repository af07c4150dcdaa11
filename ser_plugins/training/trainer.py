"""Fitting a network to each fold, and to all the data at the end."""

import logging
import math
import statistics
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from speechbrain.utils.epoch_loop import EpochCounter

from ser_plugins.audio.degradations import AUGMENTATION_VERSION
from ser_plugins.corpora import Clip, Dataset, Fold
from ser_plugins.devices import fastest_precision
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.evaluation.enrolment import score_enrolment
from ser_plugins.experts.base import Expert
from ser_plugins.fusion import FusionNetwork
from ser_plugins.fusion.projection import Projection
from ser_plugins.inference.provenance import check_referable
from ser_plugins.levels import Encoder, stack_levels
from ser_plugins.levels.familiarity import Familiarity, pooled_statistics
from ser_plugins.levels.weights import weights_digest
from ser_plugins.model import Network
from ser_plugins.plugins import warn_if_not_installed
from ser_plugins.storage import fingerprint
from ser_plugins.tasks import Emotion, Gender, Ratings, Votes
from ser_plugins.tasks.base import Targets
from ser_plugins.tasks.ratings import rating_scales
from ser_plugins.training import ranks
from ser_plugins.training.annealing import Annealing
from ser_plugins.training.augmentation import Augmentation
from ser_plugins.training.brain import EmotionBrain
from ser_plugins.training.cache import FeatureCache
from ser_plugins.training.hparams import NETWORK_ENTRIES, Hparams
from ser_plugins.training.pipeline import SegmentDataset
from ser_plugins.training.run_folder import FoldResult, RunFolder
from ser_plugins.training.settings import LoaderOptions
from ser_plugins.training.weighting import familiar_corpora

FAMILIARITY_ROWS = 600  # clean ones, and as many degraded ones
PROJECTION_ROWS = 1200
NO_RATINGS = "cannot learn ratings: give --tasks label, or train a cross_fusion model"

logger = logging.getLogger(__name__)


class NetworkTrainer:
    """Every fit starts from a copy of one seeded network, and all share its feature cache."""

    def __init__(self, hparams: Hparams, dataset: Dataset, folder: RunFolder) -> None:
        self.settings, self.dataset, self.folder = hparams.settings, dataset, folder
        self.hparams, self.brain_class = hparams, check_entries(hparams)
        self.loader_options = _loader_options(hparams)
        self.augmentation = Augmentation.from_hparams(hparams)
        self.device = ranks.join_ranks(self.settings.device)
        if self.device == "cpu" and self.settings.precision not in (None, "fp32"):
            raise SettingsError(f"--precision {self.settings.precision} needs a CUDA device")
        torch.manual_seed(self.settings.seed)
        self.network: Network = _build_network(hparams, dataset).to(self.device)
        warn_if_not_installed(self.network)
        if self.settings.refer_to_encoders:
            check_referable(self.network)
        if isinstance(self.network, FusionNetwork) and self.network.fuser is None:
            raise SettingsError("training needs a fuser: for the probe alone, give --epochs 0")
        optimizer = hparams.call("opt_class", params=self.network.parameters())
        Annealing(hparams.build_optional("lr_annealing"), optimizer)  # refuses bad settings now
        self.opt_class = hparams.build("opt_class")
        self.target_digests = _digest_targets(self.network, dataset)
        self.tested: Network | None = None
        if self.settings.epochs == 0 and not self.network.starts_fitted:
            raise SettingsError("--epochs 0 would leave this model untrained: it has no probe")

    def identity(self) -> dict[str, Any]:
        """What the hparams cannot show: a checkpoint may change while its name stays."""
        identity: dict[str, Any] = dict(self.target_digests)
        if not isinstance(self.network, Expert):  # which has no pretrained weights
            identity["starting weights"] = weights_digest(self.network)
        trains = self.settings.overwrite or not self.folder.metrics.exists()
        if trains and self.settings.views > 1:  # an unfinished run must go on with the same views
            name = "views' version" if "augmentation" in self.hparams.values else "augmentation"
            identity[name] = self.augmentation.key or AUGMENTATION_VERSION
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
        return FeatureCache(self.network, self.augmentation)

    @cached_property
    def train_loggers(self) -> list[Any]:
        """Built on first use, when `<output_folder>` is known to be this run's to write to."""
        named = self.hparams.build_optional("train_logger", output_folder=str(self.folder.path))
        train_loggers = named if isinstance(named, list) else [named] if named else []
        for train_logger in train_loggers:
            if not hasattr(train_logger, "log_stats"):
                raise SettingsError("train_logger takes !new: and a SpeechBrain train logger")
            if hasattr(train_logger, "save_file"):
                Path(train_logger.save_file).parent.mkdir(parents=True, exist_ok=True)
        return train_loggers

    def make_dataset(self, clips: Sequence[Clip], views: int = 1) -> SegmentDataset:
        """Extracts whatever features the cache lacks."""
        progress = not self.settings.noprogressbar and ranks.rank() == 0
        self.cache.fill(clips, views, self.device, progress)
        return SegmentDataset(clips, self.cache, views, self.settings.balance_classes)

    def run_fold(self, number: int, fold: Fold) -> FoldResult:
        """Make every choice on the validation speakers; only then predict the test speakers."""
        brain = self._fit(number, fold.train, fold.valid, self.settings.epochs)
        epochs, history = brain.progress.best_epoch, brain.progress.history
        valid, temperature = brain.validate(), None
        if self.settings.calibrate and self.network.labels:
            temperature = brain.network.emotion_task.fit_temperature(
                valid, self.settings.balance_classes
            )
            logger.info("  temperature %.2f", temperature)
            brain.network.calibrate(temperature)
            valid = brain.validate()
        if self.settings.refit:
            logger.info("  refitting with the validation speakers, for %d epochs", epochs)
            brain = self._fit(number, [*fold.train, *fold.valid], [], epochs, temperature, history)
        self.tested = brain.network
        brain.evaluate(self.make_dataset(fold.test))
        test, enrolment = brain.predictions, brain.posteriors.enrolment(brain.predictions)
        return FoldResult(epochs, history, valid, test, enrolment, temperature)

    def final_model(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> Network:
        """The tested model after one split; after several, a fit to every speaker."""
        network = self.tested
        if len(folds) > 1:
            epochs = math.ceil(statistics.median(result.epochs for result in results))
            temperatures = [result.temperature for result in results if result.temperature]
            temperature = statistics.median(temperatures) if temperatures else None
            logger.info("Fitting the final model to all speakers, for %d epochs", epochs)
            history = sorted(results, key=lambda result: result.epochs)[len(results) // 2].history
            network = self._fit(0, self.dataset.clips, [], epochs, temperature, history).network
        assert network is not None
        # A subclass may have other arguments, or another use for the fusion's layers.
        if type(network) is not FusionNetwork:
            return network
        network = network.without_unused_fusion()
        if network.fuser is None:
            clips = self.dataset.clips if len(folds) > 1 else folds[0].train
            train_set = self.make_dataset(self._with_targets(clips), self.settings.views)
            network.embed_with(_fit_projection(network, train_set, self.device))
        return network

    def findings(self, results: Sequence[FoldResult]) -> dict[str, Any]:
        enrolment = score_enrolment([result.enrolment for result in results])
        for kind, scores in enrolment.items():
            change = f"{scores['plain_ua']:.1%} to {scores['ua']:.1%}"
            logger.info("Enrolling each test speaker with %s takes UA from %s", kind, change)
        untrained = sum(result.epochs == 0 for result in results)
        if untrained and self.settings.epochs:
            logger.warning(
                "Validation kept epoch 0 in %d of %d folds, so what training adds is not scored. "
                "To keep a trained epoch, give --min_epochs 1",
                *(untrained, len(results)),
            )
        return {"enrolment": enrolment}

    def _with_targets(self, clips: Sequence[Clip]) -> list[Clip]:
        """All but the clips whose votes tie, where only the majority is learned."""
        tasks = [self.network.emotion_task, *filter(None, [self.network.rating_task])]
        return [c for c in clips if c.label or any(task.target(c) is not None for task in tasks)]

    def _fit(
        self,
        fold: int,
        train: Sequence[Clip],
        valid: Sequence[Clip],
        epochs: int,
        temperature: float | None = None,
        earlier_history: Sequence[Mapping[str, Any]] = (),
    ) -> EmotionBrain:
        """`fold` is 0 for the final model, and a refit has no `valid` clips."""
        name = f"{fold}-{'select' if valid else 'refit'}" if fold else "final"
        hparams = dict(self.settings) | {
            **{entry: self.hparams.build(entry) for entry in self.brain_class.HPARAMS_NEEDED},
            "number_of_epochs": self.settings.epochs,
            "output_folder": self.folder.path,
            "device": self.device,
            "precision": self.precision,
            "dataloader_options": self.loader_options,
            "lr_annealing": self.hparams.build_optional("lr_annealing"),
        }
        log_stats = partial(_log_stats, self.train_loggers if ranks.rank() == 0 else [], fold)
        checkpoint = self.folder.checkpoints / f"{name}.ckpt"
        train = self._with_targets(train)
        if self.network.rating_task:  # so that no test clip sets the scale
            self.network.rating_task = Ratings(rating_scales(train, self.dataset.rating_names))
        brain = self.brain_class(
            self.network.clone(), self.opt_class, hparams, checkpoint, log_stats
        )
        train_set = self.make_dataset(train, self.settings.views)
        valid_set = self.make_dataset(valid) if valid else None
        brain.fit(EpochCounter(epochs), train_set, valid_set, earlier_history)
        if temperature:
            brain.network.calibrate(temperature)
        will_be_refitted = valid and self.settings.refit
        if not will_be_refitted:
            brain.network.familiarity = _fit_familiarity(train_set, self.device)
        return brain


def _build_network(hparams: Hparams, dataset: Dataset) -> Network:
    """The hparams' model, with the data's labels, ratings and votes as its tasks."""
    tasks: dict[str, Any] = {"labels": dataset.labels}
    if dataset.rating_names:
        if "ratings" not in signature(hparams.build("model")).parameters:
            raise SettingsError(f"{hparams.name} {NO_RATINGS}")
        tasks["ratings"] = rating_scales(dataset.clips, dataset.rating_names)
    network = hparams.call("model", **tasks)
    if hparams.settings.calibrate and not dataset.labels:
        logger.warning("There are no classes, so there is nothing to calibrate")
    if not any(clip.votes for clip in dataset.clips):
        if hparams.settings.majority:
            raise SettingsError(f"--majority: {dataset.name} has no raters' votes")
    elif not hparams.settings.majority and type(network.emotion_task) is Emotion:
        network.add_task(Votes(), network.embedding_width)
    return network


@torch.no_grad()
def _fit_projection(network: FusionNetwork, train_set: SegmentDataset, device: str) -> Projection:
    order = torch.randperm(len(train_set), generator=torch.Generator().manual_seed(0))
    chosen, rows = order[:PROJECTION_ROWS].tolist(), []
    for index in chosen:
        features = stack_levels([train_set[index]["features"]])
        rows.append(network.probe_statistics({n: f.to(device) for n, f in features.items()}))
    return Projection.fit(torch.cat(rows), len({train_set.rows[i]["clips"] for i in chosen}))


def _fit_familiarity(train_set: SegmentDataset, device: str) -> Familiarity | None:
    """None if there is nothing to measure it on, or no second speaker or clip to test it on."""
    order = torch.randperm(len(train_set), generator=torch.Generator().manual_seed(0))
    corpora = familiar_corpora(train_set.clips)
    order = order[torch.tensor([row["clip"].corpus in corpora for row in train_set.rows])[order]]
    is_clean = torch.tensor([row["view"] == 0 for row in train_set.rows])[order]
    chosen = torch.cat([order[is_clean][:FAMILIARITY_ROWS], order[~is_clean][:FAMILIARITY_ROWS]])
    rows = [train_set.rows[index] for index in chosen]
    features = (stack_levels([train_set[int(index)]["features"]]) for index in chosen)
    statistics, lengths = map(torch.cat, zip(*map(pooled_statistics, features), strict=True))
    clips, speakers, views = (
        torch.tensor([row[name] for row in rows]) for name in ("clips", "speakers", "view")
    )
    if not statistics.numel() or len(speakers.unique()) < 2:
        return None
    return Familiarity.fit(statistics, lengths, clips, speakers, views == 0).to(device)


def check_entries(hparams: Hparams) -> type[EmotionBrain]:
    """Refuse the entries that training a network would not use, and return its Brain class."""
    brain = hparams.build_optional("brain") or EmotionBrain
    if not (isinstance(brain, type) and issubclass(brain, EmotionBrain)):
        raise SettingsError("brain takes !name: and a subclass of EmotionBrain, with no arguments")
    for name in brain.HPARAMS_NEEDED:
        entry = hparams.build(name)
        if isinstance(entry, torch.nn.Module) and any(p.requires_grad for p in entry.parameters()):
            raise SettingsError(f"`{name}` has weights, which are only trained as part of `model`")
    hparams.refuse_unused([*NETWORK_ENTRIES, *brain.HPARAMS_NEEDED])
    return brain


def _digest_targets(network: Network, dataset: Dataset) -> dict[str, str]:
    """A hash of each plugin task's targets. The data's own hash covers labels and genders."""
    digests = {}
    for task in network.all_tasks():
        if type(task) not in (Emotion, Gender):
            targets = Targets.of([task.target(clip) for clip in dataset.clips])
            if not len(targets.rows):
                raise DataError(f"no clip of {dataset.name} has a target for the task {task.name}")
            finite = targets.values.isfinite() | isinstance(task, Ratings)  # which may lack some
            if not finite.all():
                clip = dataset.clips[targets.rows[(~finite).nonzero()[0, 0]]]
                raise DataError(f"{clip.path}: its target for the task {task.name} is not finite")
            digests[f"{task.name} targets"] = fingerprint([part.tolist() for part in targets])
    return digests


def _loader_options(hparams: Hparams) -> LoaderOptions:
    try:
        options = LoaderOptions.model_validate(hparams.values.get("dataloader_options") or {})
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(["dataloader_options", *map(str, fault["loc"])])
        raise SettingsError(f"{place}: {fault['msg']}") from None
    if options.batch_size not in (None, hparams.settings.batch_size):
        raise SettingsError("dataloader_options.batch_size must be `!ref <batch_size>`")
    if (options.prefetch_factor or options.persistent_workers) and not options.num_workers:
        raise SettingsError("dataloader_options needs num_workers, to prefetch or keep workers")
    return options


def _log_stats(train_loggers: list[Any], fold: int, meta: dict[str, Any], **stats: Any) -> None:
    for train_logger in train_loggers:
        train_logger.log_stats({"fold": fold} | meta, **stats)
        if hasattr(train_logger, "writer"):  # SpeechBrain never flushes TensorBoard's
            train_logger.writer.flush()
