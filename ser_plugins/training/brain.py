"""The Brain that trains every network. An hparams file may name a subclass as its `brain`."""

from speechbrain import Stage
from torch import Tensor

from ser_plugins.evaluation.metrics import score
from ser_plugins.model import Batch, Output
from ser_plugins.training.base_brain import BaseBrain
from ser_plugins.training.posteriors import ClipPosteriors


class EmotionBrain(BaseBrain):
    """A batch holds segments of clips, as cached features, and is already on the device."""

    def compute_forward(self, batch: Batch, stage: Stage) -> Output:
        # In training, the probe scores each segment with a fit that left its speaker out.
        speakers = batch.speakers if stage == Stage.TRAIN else None
        return self.modules.model(batch.features, speakers)

    def compute_objectives(self, predictions: Output, batch: Batch, stage: Stage) -> Tensor:
        """Class-weighted cross-entropy, plus the losses of the model's auxiliary tasks."""
        return self.modules.model.loss(predictions, batch)

    def on_stage_start(self, stage: Stage, epoch: int | None = None) -> None:
        if stage == Stage.TRAIN:
            self.start_epoch()
        else:
            self.posteriors = ClipPosteriors(self.modules.model, self.evaluated_clips, self.device)

    def on_stage_end(self, stage: Stage, stage_loss: float, epoch: int | None = None) -> None:
        if stage == Stage.TRAIN:
            self.end_training_pass(stage_loss)
            return
        self.predictions = self.posteriors.predictions()
        stats = score(self.predictions)
        if stage == Stage.TEST:
            self.log_stats({"epoch": self.progress.best_epoch}, test_stats=stats)
        elif epoch is not None:
            self.end_epoch(epoch, stats)
