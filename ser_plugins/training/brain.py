"""The one Brain that trains every network."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from speechbrain import Stage
from speechbrain.utils.distributed import run_on_main
from speechbrain.utils.epoch_loop import EpochCounter
from torch.utils.data import DataLoader

from ser_plugins.corpora import Clip
from ser_plugins.devices import without_tf32
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.enrolment import Tally, tally_enrolment
from ser_plugins.evaluation.metrics import score, summary
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.model import GENDERS, Batch, Network
from ser_plugins.training import ranks
from ser_plugins.training.cache import FeatureCache
from ser_plugins.training.pipeline import make_loader
from ser_plugins.training.progress import Progress, can_resume
from ser_plugins.training.settings import RunSettings
from ser_plugins.training.steps import DIVERGED, SteppingBrain

logger = logging.getLogger(__name__)


class EmotionBrain(SteppingBrain):
    """Trains one network epoch by epoch, saving its progress to `checkpoint`."""

    def __init__(
        self,
        network: Network,
        opt_class: Callable[..., torch.optim.Optimizer],
        cache: FeatureCache,
        settings: RunSettings,
        checkpoint: Path,
    ) -> None:
        super().__init__(network, opt_class, settings)
        self.cache, self.checkpoint = cache, checkpoint
        self.progress = Progress(settings.select_by)
        self.started = self.saved = time.perf_counter()

    def learn(self, train: Sequence[Clip], valid: Sequence[Clip], epochs: int) -> None:
        """Train for up to `epochs`. With `valid` clips, stop early and keep the best epoch."""
        batches = self._loader(train, training=True)
        self.valid = valid
        self.valid_batches: Iterable[Batch] = self._loader(valid, training=False) if valid else []
        self.sampler = batches.batch_sampler  # type: ignore[assignment]
        self._prepare(batches)
        self.counter = EpochCounter(epochs)
        self.fit(self.counter, batches)
        if self.progress.best_state is None:
            self.average.swap()
        else:
            self.network.load_learned_state(self.progress.best_state)

    @torch.no_grad()
    @without_tf32()
    def predict(self, clips: Sequence[Clip]) -> Predictions:
        """Each clip's probabilities: the mean of its segments' posteriors."""
        batches = self.valid_batches if clips is self.valid else self._loader(clips, training=False)
        widths = [self.network.embedding_width, len(GENDERS), 1]
        sums = torch.zeros(len(clips), sum(widths), device=self.device)
        embeddings, genders, segments = sums.split(widths, dim=1)
        self.network.eval()
        for batch in (batch.to(self.device) for batch in batches):
            output = self.network(batch.features)
            embeddings.index_add_(0, batch.clips, output.rows())
            segments.index_add_(0, batch.clips, sums.new_ones(len(batch.clips), 1))
            if output.gender_logits is not None:
                genders.index_add_(0, batch.clips, output.gender_logits.softmax(-1))
        if not ranks.sum_over_ranks(sums).isfinite().all():
            raise SettingsError(DIVERGED)
        self.embeddings = embeddings / segments
        probabilities = self.network.decide(self.embeddings).double().cpu().numpy()
        guesses = [GENDERS[i] for i in genders.argmax(1).tolist()] if genders.any() else None
        return Predictions(self.network.labels, list(clips), probabilities, guesses)

    def test(self, clips: Sequence[Clip]) -> tuple[Predictions, Tally]:
        """`predict`, and what enrolling each speaker would have changed."""
        predictions, embeddings = self.predict(clips), self.embeddings

        def classify(tested: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
            probabilities = self.network.decide_enrolled(embeddings[tested], embeddings[enrolled])
            return probabilities.argmax(-1).cpu().numpy()

        return predictions, tally_enrolment(predictions, classify) if self.network.can_enrol else {}

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.parts = {"optimizer": self.optimizer, "average": self.average, "scaler": self.scaler}
        if can_resume(self.checkpoint):
            self.progress.restore(self.checkpoint, self.network, self.parts)
            self.counter.current = self.progress.epoch
            logger.info("  resuming after epoch %d", self.progress.epoch)
            self._stop_if_stalled()
        elif self.valid and self.network.starts_fitted:
            self._end_epoch(0, train_loss=None)

    def on_stage_start(self, stage: Stage, epoch: int) -> None:
        self._seed(epoch)
        self.sampler.shuffle(self.settings.one_view_per_epoch)
        self.sampler.split_batches(ranks.rank(), ranks.rank_count())
        self.network.begin_epoch(epoch)
        self.started = time.perf_counter()

    def on_stage_end(self, stage: Stage, stage_loss: float, epoch: int) -> None:
        self._end_epoch(epoch, stage_loss)

    def _end_epoch(self, epoch: int, train_loss: float | None) -> None:
        seconds = time.perf_counter() - self.started
        ranks.take_from_main(self.network.buffers())  # such as BatchNorm's, which drift apart
        with self.average.applied():
            scores = score(self.predict(self.valid)) if self.valid else None
            self.progress.record(epoch, train_loss, scores, self.network)
        self._stop_if_stalled()
        run_on_main(self._save_if_due)
        report = ["closed-form start" if train_loss is None else f"loss {train_loss:.3f}"]
        if scores:
            report.append(f"validation {summary(scores)}, log loss {scores['log_loss']:.3f}")
        logger.info("  epoch %d: %s; %.2f s", epoch, "; ".join(report), seconds)

    def _save_if_due(self) -> None:
        minutes = (time.perf_counter() - self.saved) / 60
        is_last = self.progress.epoch == self.counter.limit
        if is_last or minutes >= self.settings.ckpt_interval_minutes:
            self.progress.save(self.checkpoint, self.network, self.parts)
            self.saved = time.perf_counter()

    def _stop_if_stalled(self) -> None:
        if self.progress.epoch - self.progress.best_epoch >= self.settings.patience:
            self.counter.limit = self.progress.epoch

    @torch.no_grad()
    @without_tf32()
    def _prepare(self, batches: DataLoader) -> None:
        """Every rank sees all the data here, and so comes to the same start."""
        self._seed(0)
        self.sampler.shuffle()
        size = len(batches.dataset)  # type: ignore[arg-type]
        self.started = time.perf_counter()
        self.network.eval().prepare((batch.to(self.device) for batch in batches), size)

    def _seed(self, epoch: int) -> None:
        """Seeding every epoch makes a resumed run equal an unbroken one."""
        torch.manual_seed(hash((self.settings.seed, epoch)) % 2**32)

    def _loader(self, clips: Sequence[Clip], training: bool) -> DataLoader:
        progress = not self.noprogressbar and ranks.rank() == 0
        self.cache.fill(clips, self.settings.views if training else 1, self.device, progress)
        return make_loader(clips, self.network.labels, self.cache, self.settings, training)
