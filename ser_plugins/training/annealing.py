"""Driving the SpeechBrain scheduler that an hparams file names as `lr_annealing`."""

from collections.abc import Mapping, Sequence
from inspect import signature
from types import SimpleNamespace
from typing import Any

from torch.optim import Optimizer

from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.metrics import validation_loss

PER_STEP = {"opt", "num_updates"}
PER_EPOCH = {"current_epoch", "metric_value", "current_loss", "optim_list"}


class Annealing:
    """SpeechBrain's schedulers share no interface, so each gets the arguments that it names.

    They would give all parameter groups one learning rate. Here they set only the first group's,
    and the encoder's rate keeps its ratio to that.
    """

    def __init__(self, scheduler: Any, optimizer: Optimizer) -> None:
        self.scheduler, self.optimizer, self.steps = scheduler, optimizer, 0
        first, *others = optimizer.param_groups
        self.ratios = [group["lr"] / first["lr"] if first["lr"] else 1.0 for group in others]
        self.call = getattr(scheduler, "on_batch_end", scheduler)  # as CyclicLRScheduler has it
        self.arguments = {*signature(self.call).parameters} if callable(self.call) else set()
        known = self.arguments and (self.arguments <= PER_STEP or self.arguments <= PER_EPOCH)
        if scheduler is not None and not known:
            raise SettingsError("lr_annealing takes !new: and one of speechbrain.nnet.schedulers")

    def before_step(self) -> None:
        """Anneal before the optimizer steps, so that a warm-up also covers the first step."""
        self.steps += 1
        if self.arguments & PER_STEP:
            self._anneal(num_updates=self.steps)

    def end_epoch(self, epoch: int, history: Sequence[Mapping[str, Any]]) -> None:
        if self.arguments & PER_EPOCH:
            loss = validation_loss(next(row["valid"] for row in history if row["epoch"] == epoch))
            self._anneal(current_epoch=epoch, metric_value=loss, current_loss=loss)

    def state_dict(self) -> dict[str, Any]:
        """The scheduler's plain attributes. Its own `save` can only write a separate file."""
        attributes = getattr(self.scheduler, "__dict__", {}).items()
        plain = {name: value for name, value in attributes if type(value) in (int, float, list)}
        return {"steps": self.steps, "scheduler": plain}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps = state["steps"]
        for name, value in state["scheduler"].items():
            setattr(self.scheduler, name, value)

    def _anneal(self, **available: Any) -> None:
        first, *others = self.optimizer.param_groups
        optimizer = SimpleNamespace(param_groups=[first])
        available |= {"opt": optimizer, "optim_list": [optimizer]}
        rates = self.call(**{name: available[name] for name in self.arguments})
        if self.arguments & PER_EPOCH:  # these return the old rate and the new, and set neither
            first["lr"] = rates[1]
        for group, ratio in zip(others, self.ratios, strict=True):
            group["lr"] = first["lr"] * ratio
