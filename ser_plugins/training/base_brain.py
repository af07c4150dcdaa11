"""What this recipe adds to SpeechBrain's Brain, and where it departs from it, with the reasons."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from speechbrain import Brain, Stage
from speechbrain.utils.distributed import run_on_main
from speechbrain.utils.epoch_loop import EpochCounter
from torch import Tensor
from torch.nn.attention import sdpa_kernel
from torch.nn.utils import clip_grad_norm_
from torch.utils.data import DataLoader

from ser_plugins.corpora import Clip
from ser_plugins.devices import without_tf32
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.metrics import summary
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.inference.batching import ATTENTION
from ser_plugins.levels import Encoder
from ser_plugins.model import Batch, Network
from ser_plugins.training import ranks
from ser_plugins.training.annealing import Annealing
from ser_plugins.training.averaging import WeightAverage
from ser_plugins.training.pipeline import SegmentDataset, SimilarLengths, make_loader
from ser_plugins.training.posteriors import DIVERGED, ClipPosteriors
from ser_plugins.training.progress import Progress, can_resume

REPORT_STEPS = 20  # between readings of the loss, each of which waits for the GPU

logger = logging.getLogger(__name__)


class BaseBrain(Brain):
    """Early stopping, weight averaging and exact resuming, on any number of devices.

    Args:
        hparams: The run's settings, `lr_annealing`, and the entries in `HPARAMS_NEEDED`.
        checkpoint: The file that holds this fit's progress.
        log_stats: Takes the arguments of a SpeechBrain train logger's `log_stats`.
    """

    HPARAMS_NEEDED: ClassVar[Sequence[str]] = ()  # further entries that a subclass reads

    evaluated_clips: Sequence[Clip]  # those of the current validation or test stage
    posteriors: ClipPosteriors
    predictions: Predictions  # of the last validation or test stage

    def __init__(
        self,
        network: Network,
        opt_class: Callable[..., torch.optim.Optimizer],
        hparams: Mapping[str, Any],
        checkpoint: Path,
        log_stats: Callable[..., None],
    ) -> None:
        # SpeechBrain's debug mode would leave clips unscored. Ours has cut the data already.
        super().__init__({"model": network}, opt_class, hparams, run_opts={"debug": False})
        # In bf16 too, since autocast runs cuDNN's recurrent layers in fp16, where gradients vanish.
        self.scaler = torch.GradScaler(self.device_type, enabled=self.precision != "fp32")
        self.network, self.checkpoint, self.log_stats = network, checkpoint, log_stats
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.average = WeightAverage(self.weights, self.hparams.weight_averaging, network.averaging)
        self.progress = Progress(self.hparams.select_by, self.hparams.min_epochs)
        self.train_loss: float | None = None
        self.unread_losses: list[Tensor] = []
        self.started_epoch = 0
        self.started_at = self.saved_at = time.perf_counter()

    def fit(
        self,
        epoch_counter: EpochCounter,
        train_set: SegmentDataset,
        valid_set: SegmentDataset | None = None,
        earlier_history: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """With a `valid_set`, stop early and keep the best epoch.

        Without one, a scheduler is given the validation losses in `earlier_history`.
        """
        self.epoch_counter, self.earlier_history = epoch_counter, earlier_history
        self.train_batches = self.make_dataloader(train_set, Stage.TRAIN)
        self.sampler: SimilarLengths = self.train_batches.batch_sampler  # type: ignore[assignment]
        self.valid_batches = self.make_dataloader(valid_set, Stage.VALID) if valid_set else None
        super().fit(epoch_counter, self.train_batches, self.valid_batches)
        self._check_hooks(ended_epoch=epoch_counter.current)
        if self.progress.best_state is None:
            self.average.swap()
        else:
            self.network.load_learned_state(self.progress.best_state)

    def validate(self) -> Predictions:
        """After `fit`, the kept model's predictions for the validation clips."""
        self._fit_valid(self.valid_batches, epoch=None, enable=False)
        return self.predictions

    def evaluate(self, test_set: SegmentDataset, **options: Any) -> float:
        """The mean loss of this rank's batches. Every clip's posterior is in `predictions`."""
        self.evaluated_clips = test_set.clips
        return super().evaluate(self.make_dataloader(test_set, Stage.TEST), **options)

    def make_dataloader(self, dataset: SegmentDataset, stage: Stage) -> DataLoader:
        """SpeechBrain's gives each rank whole batches, so more ranks would change the recipe."""
        options = self.hparams.dataloader_options.model_dump(exclude_none=True)
        training = stage == Stage.TRAIN
        return make_loader(dataset, self.hparams.batch_size, training, self.device, options)

    def on_fit_start(self) -> None:
        """Fit the scalers and the probe, then resume, or else validate them as epoch 0."""
        self._seed(0)
        self.sampler.shuffle()
        self.started_at = time.perf_counter()
        with torch.no_grad(), without_tf32():  # on all the data, so that all ranks agree
            batches = (batch.to(self.device) for batch in self.train_batches)
            if not self.network.is_prepared:
                self.network.eval().prepare(batches, len(self.train_batches.dataset))  # type: ignore[arg-type]
        super().on_fit_start()
        self.annealing = Annealing(self.hparams.lr_annealing, self.optimizer)
        self.recoverables = {"optimizer": self.optimizer, "scaler": self.scaler}
        self.recoverables |= {"average": self.average, "lr_annealing": self.annealing}
        if can_resume(self.checkpoint):
            self.progress.restore(self.checkpoint, self.network, self.recoverables)
            self.epoch_counter.current = self.started_epoch = self.progress.epoch
            logger.info("  resuming after epoch %d", self.progress.epoch)
            self._stop_if_stalled()
        elif self.network.starts_fitted:
            self.seconds = time.perf_counter() - self.started_at
            self._fit_valid(self.valid_batches, epoch=0, enable=False)

    def init_optimizers(self) -> None:
        """A pretrained encoder gets its own, far smaller learning rate."""
        super().init_optimizers()
        if self.hparams.encoder_lr is not None:
            encoders = [module for module in self.network.modules() if isinstance(module, Encoder)]
            pretrained = dict.fromkeys(p for encoder in encoders for p in encoder.parameters())
            group = self.optimizer.param_groups[0]
            group["params"] = [p for p in group["params"] if p not in pretrained]
            self.optimizer.add_param_group({"params": [*pretrained], "lr": self.hparams.encoder_lr})

    def start_epoch(self) -> None:
        """Seed the epoch, so that a resumed run equals an unbroken one, and draw its batches."""
        self.started_epoch = self.epoch_counter.current
        self._seed(self.started_epoch)
        self.sampler.shuffle(self.hparams.one_view_per_epoch)
        self.sampler.split_batches(ranks.rank(), ranks.rank_count())
        self.network.begin_epoch(self.started_epoch)
        self.started_at = time.perf_counter()

    def end_training_pass(self, loss: float) -> None:
        self.train_loss, self.seconds = loss, time.perf_counter() - self.started_at
        ranks.take_from_main(self.network.buffers())  # such as BatchNorm's, which drift apart
        if self.valid_batches is None:
            self.end_epoch(self.started_epoch, None)
            run_on_main(self._save_if_due)

    def end_epoch(self, epoch: int, valid_stats: dict[str, float] | None) -> None:
        """Keep the weights if they are the best, log, anneal, and stop if training has stalled."""
        self.progress.record(epoch, self.train_loss, valid_stats, self.network)
        report = [f"loss {self.train_loss:.3f}" if epoch else "closed-form start"]
        if valid_stats:
            log_loss = valid_stats["log_loss"]
            report.append(f"validation {summary(valid_stats)}, log loss {log_loss:.3f}")
        logger.info("  epoch %d: %s; %.2f s", epoch, "; ".join(report), self.seconds)
        self.log_stats(
            {"epoch": epoch, "lr": self.optimizer.param_groups[0]["lr"]},
            train_stats={"loss": self.train_loss} if epoch else None,
            valid_stats=valid_stats,
        )
        if epoch:
            self.annealing.end_epoch(epoch, self.earlier_history or self.progress.history)
        self._stop_if_stalled()

    def fit_batch(self, batch: Batch) -> Tensor:
        """SpeechBrain's waits for the GPU at every step, and drops leftover gradients."""
        self._check_hooks(ended_epoch=self.epoch_counter.current - 1)
        batch = batch.to(self.device)
        should_step = self.step % self.grad_accumulation_factor == 0 or self._is_last_step
        self.on_fit_batch_start(batch, should_step)
        self.average.before_batch()
        with self.training_ctx, sdpa_kernel(ATTENTION):
            outputs = self.compute_forward(batch, Stage.TRAIN)
            loss = self.compute_objectives(outputs, batch, Stage.TRAIN)
        loss = loss * self.sampler.shares[self.step - 1]
        self.scaler.scale(loss / self.grad_accumulation_factor).backward()
        if should_step:
            self.optimizers_step()
        self.on_fit_batch_end(batch, outputs, loss, should_step)
        return loss.detach()

    def optimizers_step(self) -> None:
        """Clip the gradients of all parameter groups; SpeechBrain's clips only the first."""
        ranks.average_gradients(self.weights)
        self.annealing.before_step()
        self.scaler.unscale_(self.optimizer)
        clip_grad_norm_(self.weights, self.max_grad_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.optimizer_step += 1
        self.average.after_step()

    @torch.no_grad()
    @without_tf32()
    def evaluate_batch(self, batch: Batch, stage: Stage) -> Tensor:
        """Collect the posteriors here, so that a subclass's `compute_objectives` need not."""
        batch = batch.to(self.device)
        outputs = self.compute_forward(batch, stage)
        self.posteriors.append(batch, outputs)
        return self.compute_objectives(outputs, batch, stage)

    def update_average(self, loss: Tensor, avg_loss: float) -> float:
        """In training, the mean loss over all ranks, which is read only every few steps."""
        if not self.modules.training:
            return super().update_average(loss, avg_loss)
        self.unread_losses.append(loss)
        if self.step % REPORT_STEPS and not self._is_last_step:
            return avg_loss
        recent, self.unread_losses = torch.stack(self.unread_losses).double(), []
        total = float(ranks.sum_over_ranks(recent.sum())) / ranks.rank_count()
        if not math.isfinite(total):
            raise SettingsError(DIVERGED)
        return (avg_loss * (self.step - len(recent)) + total) / self.step

    def _fit_valid(self, valid_set: DataLoader | None, epoch: int | None, enable: bool) -> None:
        """Validate the averaged weights, then checkpoint those that training goes on from."""
        if valid_set is None:
            return
        self.evaluated_clips = valid_set.dataset.clips  # type: ignore[attr-defined]
        if epoch is None:
            super()._fit_valid(valid_set, epoch, enable)
            return
        with self.average.applied():
            super()._fit_valid(valid_set, epoch, enable)
        run_on_main(self._save_if_due)

    def _wrap_distributed(self) -> None:
        """`optimizers_step` averages the gradients in place of DistributedDataParallel.

        That wrapper fails on a weight that only the loss uses, such as a learned α.
        """
        if self.distributed_launch and self.device != "cpu":  # SyncBatchNorm needs a GPU
            torch.nn.SyncBatchNorm.convert_sync_batchnorm(self.network)
        ranks.take_from_main([*(weight.data for weight in self.weights), *self.network.buffers()])

    def _check_hooks(self, ended_epoch: int) -> None:
        if (self.started_epoch, self.progress.epoch) != (self.epoch_counter.current, ended_epoch):
            raise SettingsError(f"the stage hooks of {type(self).__name__} must call super()")

    def _save_if_due(self) -> None:
        minutes = (time.perf_counter() - self.saved_at) / 60
        if self.progress.epoch == self.epoch_counter.limit or minutes >= self.ckpt_interval_minutes:
            self.progress.save(self.checkpoint, self.network, self.recoverables)
            self.saved_at = time.perf_counter()

    def _stop_if_stalled(self) -> None:
        if self.progress.epoch - self.progress.best_epoch >= self.hparams.patience:
            self.epoch_counter.limit = self.progress.epoch

    def _seed(self, epoch: int) -> None:
        torch.manual_seed(hash((self.hparams.seed, epoch)) % 2**32)

    @property
    def _is_last_step(self) -> bool:
        return self.step == len(self.sampler)
