"""A run's output folder: the record of its settings, its locks and its finished folds."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ser_plugins.corpora import Clip, Fold
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.evaluation.enrolment import Tally
from ser_plugins.evaluation.outputs import METRICS, PREDICTIONS, REPORT, RUN_RECORD
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.evaluation.training_clips import TRAINING_CLIPS
from ser_plugins.inference.location import DESCRIPTION, WEIGHTS
from ser_plugins.storage import (
    TEXT,
    check_writable,
    discard,
    is_locked,
    read_json,
    remove_abandoned_drafts,
    write_json,
    write_text,
)
from ser_plugins.training.migration import upgrade_identity, upgrade_predictions
from ser_plugins.training.replacing import (
    CHECKPOINT,
    REPLACEMENT,
    delete_matching,
    replace_run,
    was_interrupted,
)
from ser_plugins.training.settings import RunSettings

FORMAT = 3
RESULTS = (METRICS, PREDICTIONS, REPORT, TRAINING_CLIPS, "model")
OUTPUTS = (*RESULTS, "hyperparams.yaml", "log.txt", "folds", "checkpoints")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FoldResult:
    """`valid` is predicted before any refit, by a model that did not train on those speakers."""

    epochs: int
    history: list[dict[str, Any]]
    valid: Predictions
    test: Predictions
    enrolment: Tally = field(default_factory=dict)
    temperature: float | None = None  # with --calibrate; `valid` and `test` have it applied


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.move_to(path)

    def move_to(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self.predictions = path / PREDICTIONS
        self.metrics = path / METRICS
        self.hyperparams = path / "hyperparams.yaml"
        self.checkpoints = path / "checkpoints"

    def has_model(self) -> bool:
        return all((self.model / name).is_file() for name in (DESCRIPTION, WEIGHTS))

    def identity(self) -> dict[str, Any] | None:
        """Everything that the run's result depends on, if the folder holds a run."""
        if not (self.path / RUN_RECORD).is_file():
            return None
        with _reading(self.path / RUN_RECORD, "give another --output_folder"):
            record = read_json(self.path / RUN_RECORD)
            version, identity = int(record["format"]), dict(record["identity"])
        if version > FORMAT:
            raise SettingsError(f"{self.path} was written by a newer ser-plugins: upgrade it")
        return upgrade_identity(identity)

    def check(self, identity: dict[str, Any], overwrite: bool) -> None:
        """Refuse a folder that holds files other than a run's, or a run with another identity."""
        check_writable(self.path)
        if self.identity() is None:
            if taken := [name for name in OUTPUTS if (self.path / name).exists()]:
                raise SettingsError(
                    f"{self.path} is not a run, yet holds {taken[0]}: give another --output_folder"
                )
        elif not overwrite and (changed := self._changed(identity)):
            raise SettingsError(
                f"{self.path} holds a run with different {', '.join(changed)}: "
                "give another --output_folder, or --overwrite to replace it"
            )

    @contextmanager
    def claim(
        self, identity: dict[str, Any], hparams: str, settings: RunSettings
    ) -> Iterator[Path]:
        """Start or resume a run, as the only writer of the folder or of `only_fold`.

        Yields the folder to write to: this one, or a subfolder while --overwrite replaces a run.
        """
        fold = settings.only_fold
        own = self.path / (f".lock-{fold}" if fold else ".lock")
        with ExitStack() as stack:
            with FileLock(self.path / ".claiming"):  # jobs that start together take turns here
                held = {path.name for path in self.path.glob(".lock*") if is_locked(path)}
                # The folder is shared only by jobs that train different folds of the same run.
                if held and (not fold or held & {own.name, ".lock"}):
                    raise SettingsError(f"another run is writing to {self.path}")
                run = self._destination(identity, settings.overwrite)
                if held and run._changed(identity):
                    raise SettingsError(f"another run is writing to {self.path}")
                stack.enter_context(FileLock(own))
                if not held:
                    if run is not self and run.path.exists() and run._changed(identity):
                        discard(run.path)  # an unfinished replacement with other settings
                    run._start(identity, hparams)
            with _logging_to(run.path / (f"folds/{fold}.log" if fold else "log.txt")):
                yield run.path
            if run is not self and not fold:
                replace_run(self.path)

    def read_fold(self, number: int, fold: Fold) -> FoldResult | None:
        """A finished fold's result. The clips are those of `fold`, which may have moved since."""
        if not self._fold_file(number).exists():
            return None
        with _reading(self._fold_file(number), "delete it and repeat the run, to redo that fold"):
            data = read_json(self._fold_file(number))
            valid, test = (
                _read_predictions(data["valid"], fold.valid),
                _read_predictions(data["test"], fold.test),
            )
            return FoldResult(**data | {"valid": valid, "test": test})

    def read_metrics(self) -> dict[str, Any]:
        """What an ensemble needs of metrics.json."""
        with _reading(self.metrics, "repeat that run, to write it again"):
            metrics = read_json(self.metrics)
            return {name: metrics[name] for name in ("hparams", "data", "clips", "labels", "folds")}

    def write_fold(self, number: int, result: FoldResult) -> None:
        tables = {"valid": result.valid.to_data(), "test": result.test.to_data()}
        write_json(self._fold_file(number), vars(result) | tables)

    def drop_fold_checkpoints(self, number: int) -> None:
        for fit in ("select", "refit"):
            (self.checkpoints / f"{number}-{fit}.ckpt").unlink(missing_ok=True)

    def drop_checkpoints(self) -> None:
        delete_matching(self.checkpoints, CHECKPOINT)

    def _destination(self, identity: dict[str, Any], overwrite: bool) -> "RunFolder":
        """Repeating an interrupted command resumes it, even if it says --overwrite."""
        if just_replaced := was_interrupted(self.path):
            replace_run(self.path)
        self.check(identity, overwrite)
        new = RunFolder(self.path / REPLACEMENT)
        finished = self.metrics.exists() and not just_replaced
        begun = not new._changed(identity)
        if overwrite and self.identity() and (finished or begun or self._changed(identity)):
            logger.info("The run in %s stays until the new one has finished", self.path)
            return new
        if new.identity():
            logger.warning("%s holds an unfinished run, which only --overwrite resumes", new.path)
        return self

    def _start(self, identity: dict[str, Any], hparams: str) -> None:
        for folder in (self.path, self.path / "folds", self.checkpoints, self.model):
            remove_abandoned_drafts(folder)
        # Stored entries that `identity` lacks stay, such as a finished run's augmentation version.
        identity = (self.identity() or {}) | identity
        write_json(self.path / RUN_RECORD, {"format": FORMAT, "identity": identity})
        write_text(self.hyperparams, hparams)

    def _changed(self, identity: dict[str, Any]) -> list[str]:
        earlier = self.identity() or {}
        return [name for name, value in identity.items() if earlier.get(name) != value]

    def _fold_file(self, number: int) -> Path:
        return self.path / "folds" / f"{number}.json"


def _read_predictions(data: dict[str, Any], clips: list[Clip]) -> Predictions:
    table = Predictions.from_data(upgrade_predictions(data, clips), clips)
    if table.probabilities.shape != (len(clips), len(table.labels)):
        raise ValueError("its probabilities do not match its clips")
    if table.labels and not np.allclose(table.probabilities.sum(1), 1, atol=0.01):
        raise ValueError("its probabilities do not add up to 1")
    return table


@contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, DataError) as error:
        raise SettingsError(f"{path} is damaged, or not this run's: {remedy}") from error


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, logging would print a traceback for each line."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(exist_ok=True)
    handler = _LogFile(path, **TEXT)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("ser_plugins").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("ser_plugins").removeHandler(handler)
        with suppress(OSError):
            handler.close()
