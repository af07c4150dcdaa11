"""A moving average of the weights that training changes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ser_plugins.errors import SettingsError


class WeightAverage:
    """An exponential moving average. With a decay of 0, the weights are left as they are.

    Unlike torch's `AveragedModel`, it copies no frozen encoder.

    Args:
        decay: The run's `weight_averaging`. It is corrected for bias, as Adam's moments are,
            since an epoch on a small corpus has only a dozen steps.
        model_decay: An expert's `averaging`. This average begins at the starting weights, and
            is updated before each batch, as it was when the experts' results were measured.
    """

    def __init__(self, weights: Iterable[nn.Parameter], decay: float, model_decay: float) -> None:
        if decay and model_decay:
            raise SettingsError("averaging and weight_averaging are both set: keep one of them")
        self.decay, self.from_start, self.steps = decay or model_decay, bool(model_decay), 0
        self.weights = list(weights) if self.decay else []
        self.average = [weight.detach().clone() for weight in self.weights]

    def before_batch(self) -> None:
        if self.from_start:
            self._update(keep=self.decay)

    def after_step(self) -> None:
        if self.weights and not self.from_start:
            self._update(keep=1 - (1 - self.decay) / (1 - self.decay ** (self.steps + 1)))

    @torch.no_grad()
    def swap(self) -> None:
        """Exchange the network's weights and their average."""
        for index, weight in enumerate(self.weights):
            average, self.average[index] = self.average[index], weight.clone()
            weight.copy_(average)

    @contextmanager
    def applied(self) -> Iterator[None]:
        self.swap()
        yield
        self.swap()

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "average": self.average}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        for average, saved in zip(self.average, state["average"], strict=False):
            average.copy_(saved)

    def _update(self, keep: float) -> None:
        self.steps += 1
        get_ema_multi_avg_fn(keep)(self.average, self.weights, self.steps)
