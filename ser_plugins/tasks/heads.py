"""What a network learns for an auxiliary task."""

import math

import torch
from torch import Tensor, nn

from ser_plugins.tasks.base import Targets, Task


class AuxiliaryHead(nn.Module):
    """A task's head, and α, the weight of its loss.

    In `uncertainty` mode α is learned as a task precision (Kendall et al., 2018): the loss
    gains -½ log α, without which α would only run to zero.
    """

    def __init__(self, task: Task, width: int) -> None:
        super().__init__()
        self.task, self.linear = task, task.head(width)
        learned = task.alpha_mode == "uncertainty"
        self.log_alpha = nn.Parameter(torch.tensor(math.log(task.alpha))) if learned else None

    def forward(self, embedding: Tensor) -> Tensor:
        return self.linear(embedding)

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        """With no target in the batch it is 0, and still gives every weight a gradient."""
        outputs, any_known = outputs[targets.rows].float(), len(targets.rows) > 0
        loss = self.task.loss(outputs, targets.values) if any_known else outputs.sum()
        if self.log_alpha is None:
            return self.task.alpha * loss
        return self.log_alpha.exp() * loss - any_known * self.log_alpha / 2
