"""The training history of one fit, and its checkpoint."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch
from torch import Tensor

from ser_plugins.evaluation.metrics import validation_loss
from ser_plugins.model import Network
from ser_plugins.storage import atomic
from ser_plugins.training.migration import upgrade_checkpoint

logger = logging.getLogger(__name__)


class Progress:
    """Each epoch's scores and the best weights.

    Without validation, or before `min_epochs`, the last epoch counts as the best.

    The checkpoint is one atomically replaced file. SpeechBrain's `Checkpointer` marks a folder
    as valid before it fills it, so a run killed while saving could not resume.
    """

    def __init__(self, select_by: str, min_epochs: int = 0) -> None:
        self.select_by, self.min_epochs = select_by, min_epochs
        self.history: list[dict[str, Any]] = []
        self.best_state: dict[str, Tensor] | None = None

    @property
    def epoch(self) -> int:
        return self.history[-1]["epoch"] if self.history else 0

    @property
    def best_epoch(self) -> int:
        validated = [
            row
            for row in self.history
            if row["valid"] is not None and row["epoch"] >= self.min_epochs
        ]
        return max(validated, key=self._rank_by)["epoch"] if validated else self.epoch

    def record(
        self, epoch: int, loss: float | None, scores: dict[str, float] | None, network: Network
    ) -> None:
        self.history.append({"epoch": epoch, "train_loss": loss, "valid": scores})
        if scores is not None and self.best_epoch == epoch:
            self.best_state = network.learned_state()

    def save(self, path: Path, network: Network, recoverables: Mapping[str, Any]) -> None:
        """`recoverables`, such as the optimizer, each have a `state_dict`."""
        checkpoint = {
            "history": self.history,
            "best": self.best_state,
            "network": network.learned_state(),
            **{name: item.state_dict() for name, item in recoverables.items()},
        }
        with atomic(path) as draft, draft.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # it hides the OSError of a full disk
                raise error.__context__ or error from None

    def restore(self, path: Path, network: Network, recoverables: Mapping[str, Any]) -> None:
        checkpoint = upgrade_checkpoint(torch.load(path, map_location="cpu", weights_only=True))
        self.history, self.best_state = checkpoint["history"], checkpoint["best"]
        network.load_learned_state(checkpoint["network"])
        for name in recoverables.keys() & checkpoint.keys():
            recoverables[name].load_state_dict(checkpoint[name])

    def _rank_by(self, row: dict[str, Any]) -> tuple[float, float]:
        scores = row["valid"]
        return scores.get("ua", 0.0) if self.select_by == "ua" else 0.0, -validation_loss(scores)


def can_resume(path: Path) -> bool:
    """Whether an intact checkpoint exists. `torch.load` does not verify its zip checksums."""
    if not path.exists():
        return False
    with suppress(Exception), ZipFile(path) as archive:  # damage raises errors of many kinds
        if archive.testzip() is None:
            return True
    logger.warning("  %s is damaged, so this fit starts again", path)
    return False
