"""From a network's outputs for segments to its predictions for clips."""

from collections.abc import Sequence

import numpy as np
import torch

from ser_plugins.corpora import Clip
from ser_plugins.devices import without_tf32
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.enrolment import Tally, tally_enrolment
from ser_plugins.evaluation.predictions import Predictions, TaskPredictions
from ser_plugins.model import Batch, NamedTensors, Network, Output
from ser_plugins.training import ranks

DIVERGED = "the loss is no longer finite: try a lower --lr, with --overwrite"


class ClipPosteriors:
    """Averages the outputs of each clip's segments, over all ranks."""

    def __init__(self, network: Network, clips: Sequence[Clip], device: str) -> None:
        self.network, self.clips, self.widths = network, list(clips), network.output_widths()
        self.sums = torch.zeros(len(clips), sum(self.widths.values()) + 1, device=device)
        shape = len(clips), len(network.labels) + len(network.rating_scales)
        self.part_sums = {name: self.sums.new_zeros(shape) for name in network.part_names}

    def append(self, batch: Batch, output: Output) -> None:
        outputs = self.network.name_outputs(output, batch.features).values()
        counts = self.sums.new_ones(len(batch.clips), 1)
        self.sums.index_add_(0, batch.clips, torch.cat([*outputs, counts], dim=1))
        for name, scores in output.parts.items():
            logits, ratings = scores.float().tensor_split([len(self.network.labels)], dim=1)
            if self.network.rating_task:
                ratings = self.network.rating_task.predict(ratings)
            answers = torch.cat([logits.softmax(-1), ratings], dim=1)
            self.part_sums[name].index_add_(0, batch.clips, answers)

    @torch.no_grad()
    @without_tf32()
    def predictions(self) -> Predictions:
        """Every rank calls this once, after its last batch."""
        if not ranks.sum_over_ranks(self.sums).isfinite().all():
            raise SettingsError(DIVERGED)
        means = self._means()
        parts = {
            name: self._part(means, sums / self.sums[:, -1:])
            for name, sums in self.part_sums.items()
            if ranks.sum_over_ranks(sums).any()  # an untrained fusion gives none
        }
        auxiliary = {
            name: TaskPredictions.of(head.task, self.clips, means[name].tolist())
            for name, head in self.network.auxiliary_heads.items()
            if name in means
        }
        distances = means["distance"].double().cpu().numpy() if "distance" in means else None
        labels, probabilities = self.network.labels, self._decide(means)
        scales = enumerate(self.network.rating_scales)
        ratings = {name: means["ratings"][:, n].double().cpu().numpy() for n, name in scales}
        return Predictions(labels, self.clips, probabilities, auxiliary, distances, parts, ratings)

    def enrolment(self, predictions: Predictions) -> Tally:
        """What enrolling each speaker would have changed in `predictions`."""

        rows = np.flatnonzero([bool(clip.label) for clip in self.clips])

        def classify(tested: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
            clips, voice = self._means(rows[tested]), self._means(rows[enrolled])
            return self.network.decide_enrolled(clips, voice).argmax(-1).cpu().numpy()

        return tally_enrolment(predictions.labelled, classify) if self.network.can_enrol else {}

    def _part(self, means: NamedTensors, answers: torch.Tensor) -> np.ndarray:
        posteriors, ratings = answers.tensor_split([len(self.network.labels)], dim=1)
        return np.hstack([self._decide(means | {"posteriors": posteriors}), ratings.cpu().numpy()])

    def _decide(self, clips: NamedTensors) -> np.ndarray:
        if not self.network.labels:
            return np.empty((len(self.clips), 0))
        return self.network.decide(clips).double().cpu().numpy()

    def _means(self, clips: np.ndarray | slice = slice(None)) -> NamedTensors:
        *sums, counts = self.sums[clips].split([*self.widths.values(), 1], dim=1)
        return {name: total / counts for name, total in zip(self.widths, sums, strict=True)}
