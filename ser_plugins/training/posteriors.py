"""From a network's outputs for segments to its predictions for clips."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ser_plugins.corpora import Clip
from ser_plugins.devices import without_tf32
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.enrolment import Tally, tally_enrolment
from ser_plugins.evaluation.predictions import Predictions, TaskPredictions
from ser_plugins.model import Network, Output
from ser_plugins.training import ranks

DIVERGED = "the loss is no longer finite: try a lower --lr, with --overwrite"


class ClipPosteriors:
    """Averages the posteriors and the embeddings of each clip's segments, over all ranks."""

    def __init__(self, network: Network, clips: Sequence[Clip], device: str) -> None:
        self.network, self.clips = network, list(clips)
        tasks = [head.task for head in network.auxiliary_heads.values()]
        widths = [network.embedding_width, 1, *(task.width for task in tasks)]
        self.sums = torch.zeros(len(clips), sum(widths), device=device)
        self.embeddings, self.segments, *task_sums = self.sums.split(widths, dim=1)
        self.task_sums = list(zip(tasks, task_sums, strict=True))

    def append(self, clips: Tensor, output: Output) -> None:
        """`clips` has the index of each segment's clip."""
        self.embeddings.index_add_(0, clips, output.rows())
        self.segments.index_add_(0, clips, self.sums.new_ones(len(clips), 1))
        for task, sums in self.task_sums:
            sums.index_add_(0, clips, task.predict(output.auxiliary[task.name].float()))

    @torch.no_grad()
    @without_tf32()
    def predictions(self) -> Predictions:
        """Every rank calls this once, after its last batch."""
        if not ranks.sum_over_ranks(self.sums).isfinite().all():
            raise SettingsError(DIVERGED)
        probabilities = self.network.decide(self.embeddings / self.segments).double().cpu().numpy()
        auxiliary = {
            task.name: TaskPredictions.of(task, self.clips, (sums / self.segments).tolist())
            for task, sums in self.task_sums
        }
        return Predictions(self.network.labels, self.clips, probabilities, auxiliary)

    def enrolment(self, predictions: Predictions) -> Tally:
        """What enrolling each speaker would have changed in `predictions`."""
        embeddings = self.embeddings / self.segments

        def classify(tested: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
            probabilities = self.network.decide_enrolled(embeddings[tested], embeddings[enrolled])
            return probabilities.argmax(-1).cpu().numpy()

        return tally_enrolment(predictions, classify) if self.network.can_enrol else {}
