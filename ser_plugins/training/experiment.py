"""One run, from its hparams to its output folder."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ser_plugins.corpora import Clip, Dataset, Fold, load_dataset, make_folds
from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.evaluation.flattening import describe_lengths, flatten
from ser_plugins.evaluation.metrics import final_score, score, score_parts, summary
from ser_plugins.evaluation.outputs import REPORT, describe_data, write_outputs
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.evaluation.training_clips import save_training_clips
from ser_plugins.inference.location import WEIGHTS, read_about
from ser_plugins.storage import fingerprint
from ser_plugins.training.debug import shrink
from ser_plugins.training.hparams import Hparams
from ser_plugins.training.inventory import using_cache
from ser_plugins.training.members import inherit_settings
from ser_plugins.training.run_folder import FoldResult, RunFolder

if TYPE_CHECKING:
    from ser_plugins.model import Recognizer

logger = logging.getLogger(__name__)


class Trainer(Protocol):
    """What a run delegates. An hparams file may name its own `trainer`, as the ensemble's does.

    It may also have `describe`, which takes the saved model's `about` and returns a fuller one.
    """

    def identity(self) -> dict[str, Any]:
        """Whatever the result depends on that the hparams do not show."""

    def run_fold(self, number: int, fold: Fold) -> FoldResult: ...

    def final_model(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> "Recognizer": ...

    def findings(self, results: Sequence[FoldResult]) -> dict[str, Any]:
        """Further entries for metrics.json."""


def train(hparams: Hparams) -> RunFolder:
    """Train, test and save the model that `hparams` describes, resuming where a run stopped."""
    if "members" in hparams.values:
        hparams.settings = inherit_settings(hparams)
    settings = hparams.settings
    dataset = load_dataset(settings)
    folds = make_folds(dataset, settings.protocol, settings.folds, settings.split_seed)
    folder = RunFolder(settings.output_folder or default_folder(hparams, dataset))
    if settings.debug:
        hparams.settings, folds = shrink(settings, folds[0])
        folder = RunFolder(folder.path / "debug")
    return run(hparams, dataset, folds, folder)


def run(hparams: Hparams, dataset: Dataset, folds: Sequence[Fold], folder: RunFolder) -> RunFolder:
    """`train`, on data that is already loaded and split. Only the main rank touches the folder."""
    settings, identity = hparams.settings, identify(hparams, folds)
    if (settings.only_fold or 1) > len(folds):
        raise SettingsError(f"--only_fold {settings.only_fold}: the last fold is {len(folds)}")
    folder.check(identity, settings.overwrite)

    # Bad input has been refused by now, without the seconds that importing torch takes.
    from speechbrain.utils.distributed import run_on_main

    from ser_plugins.training.ranks import join_ranks
    from ser_plugins.training.trainer import NetworkTrainer

    join_ranks(settings.device)
    make_trainer = hparams.build("trainer") if "trainer" in hparams.values else NetworkTrainer
    work = RunFolder(folder.path)
    trainer: Trainer = make_trainer(hparams, dataset, work)
    claim = folder.claim(identity | trainer.identity(), hparams.text, settings)
    with using_cache(), ExitStack() as stack:
        # With --overwrite, the run is written to a subfolder until it has finished.
        work.move_to(run_on_main(lambda: stack.enter_context(claim)))
        _run_claimed(hparams, dataset, folds, trainer, work)
        run_on_main(stack.close)  # the other ranks wait until the results are in their place
    if settings.only_fold:
        logger.info("To merge the folds, repeat the command without --only_fold")
    else:
        logger.info("The report is %s", folder.path / REPORT)
        logger.info("The model is in %s", folder.model)
    return folder


def _run_claimed(
    hparams: Hparams, dataset: Dataset, folds: Sequence[Fold], trainer: Trainer, folder: RunFolder
) -> None:
    from speechbrain.utils.distributed import run_on_main

    from ser_plugins.inference.model_folder import save_model

    settings = hparams.settings
    about: dict[str, Any] = {"hparams": hparams.name, "protocol": settings.protocol}
    about |= describe_data(dataset, folds)
    about |= describe_lengths([clip.speech_seconds for clip in dataset.clips])
    about = getattr(trainer, "describe", dict)(about)
    _log_data(dataset, about["notes"])
    saved = run_on_main(_has_loadable_model, [folder])
    results = []
    for number in [settings.only_fold] if settings.only_fold else range(1, len(folds) + 1):
        logger.info("Fold %d of %d", number, len(folds))
        result = run_on_main(folder.read_fold, [number, folds[number - 1]])
        if len(folds) == 1 and not (saved and result):
            saved, result = False, None  # a lone fold's scores must be those of the saved model
        if result is None:
            result = trainer.run_fold(number, folds[number - 1])
            run_on_main(folder.write_fold, [number, result])
        if len(folds) > 1:  # a lone fold's checkpoints hold the model that is to be saved
            run_on_main(folder.drop_fold_checkpoints, [number])
        logger.info("  test %s", summary(score(result.test)))
        results.append(result)
    if settings.only_fold:
        return

    model_about = run_on_main(read_about, [folder.model]) if saved else about
    tested = [with_flattening(result.test, model_about) for result in results]
    pooled = Predictions.join(tested)
    scores = final_score(pooled)
    if not saved:
        model = trainer.final_model(folds, results)
        run_on_main(save_model, [folder.model, model, scores | about, settings.refer_to_encoders])
        run_on_main(
            lambda: save_training_clips(folder.model, read_about(folder.model), dataset, folds)
        )
    details = [_describe_fold(*fold) for fold in zip(folds, results, tested, strict=True)]
    metrics = scores | about | trainer.findings(results) | {"folds": details}
    if parts := score_parts(pooled):
        metrics["parts"] = parts
    run_on_main(_finish, [folder, dataset, tested, metrics])


def default_folder(hparams: Hparams, dataset: Dataset) -> Path:
    return Path("results", hparams.name, f"{dataset.name}-{hparams.settings.protocol}")


def identify(hparams: Hparams, folds: Sequence[Fold]) -> dict[str, Any]:
    """What the result depends on. The data are compared by content, not by path."""
    identity = hparams.identity()
    if identity["precision"] is None:  # the trainer chooses it, and records it
        del identity["precision"]
    parts = [part for fold in folds for part in (fold.train, fold.valid, fold.test)]
    content = [[(c.digest, c.label, c.speaker, c.gender) for c in part] for part in parts]
    if len(corpora := dict.fromkeys(c.corpus for part in parts for c in part)) > 1:
        numbers = {name: number for number, name in enumerate(corpora)}
        identity["corpora"] = fingerprint([numbers[c.corpus] for part in parts for c in part])
    return identity | {"data": fingerprint(content)}


def _log_data(dataset: Dataset, notes: list[str]) -> None:
    logger.info("%s: %d clips of %s", dataset.name, len(dataset.clips), ", ".join(dataset.labels))
    for note in notes:
        logger.warning("Note: %s", note)


def _has_loadable_model(folder: RunFolder) -> bool:
    """A missing model is made again. One that does not load may be someone's work, and stays."""
    from ser_plugins.inference.model_folder import load_model

    if not folder.has_model():
        return False
    try:
        load_model(folder.model)
    except ModelError as error:
        raise ModelError(f"{error}. Delete {folder.model / WEIGHTS} to train it again") from error
    return True


def with_flattening(test: Predictions, about: dict[str, Any]) -> Predictions:
    """Flatten short and unfamiliar clips as `predict` does, so that the scores match."""
    seconds = [clip.speech_seconds for clip in test.clips]
    flat = partial(flatten, seconds=seconds, distance=test.distances, about=about)
    parts = {name: flat(probabilities) for name, probabilities in test.parts.items()}
    return replace(test, probabilities=flat(test.probabilities), parts=parts)


def _finish(
    folder: RunFolder, dataset: Dataset, tested: list[Predictions], metrics: dict[str, Any]
) -> None:
    about = read_about(folder.model)
    # A run that is repeated from its own file keeps its name.
    name = {"hparams": about.get("hparams", metrics["hparams"])}
    write_outputs(folder.path, dataset, tested, metrics | name, about)
    folder.drop_checkpoints()
    logger.info("Test result: %s", summary(metrics))
    _log_parts(metrics)
    for note in metrics["notes"]:
        logger.warning("Note: %s", note)


def _log_parts(metrics: dict[str, Any]) -> None:
    rows = {f"the {name} alone": own for name, own in metrics.get("parts", {}).items()}
    if len(rows) > 1:
        rows["the whole model"] = metrics
    for name, own in rows.items():
        logger.info("  %s: UA %.1f%%, log loss %.3f", name, 100 * own["ua"], own["log_loss"])


def _describe_fold(fold: Fold, result: FoldResult, tested: Predictions) -> dict[str, Any]:
    return {
        **score(tested),
        "train_speakers": _speakers(fold.train),
        "valid_speakers": _speakers(fold.valid),
        "test_speakers": _speakers(fold.test),
        "epochs": result.epochs,
        "temperature": result.temperature,
        "valid": score(result.valid),
        "history": result.history,
    }


def _speakers(clips: Sequence[Clip]) -> list[str]:
    return sorted({clip.speaker for clip in clips if clip.speaker is not None})
