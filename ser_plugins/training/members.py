"""Finding an ensemble's members, and checking that finished runs share its data and folds."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from ser_plugins.corpora import Clip, DataOptions, Fold
from ser_plugins.errors import SettingsError
from ser_plugins.options import format_options, validate
from ser_plugins.training.hparams import Hparams, built_in_hparams, find_hparams
from ser_plugins.training.run_folder import FoldResult, RunFolder
from ser_plugins.training.settings import RunSettings

SOURCES = ("corpus", "data_folder", "manifest")
SPLIT = ("protocol", "folds", "split_seed")

logger = logging.getLogger(__name__)


def list_members(hparams: Hparams) -> list[RunFolder | str]:
    """Each of `members` as a finished run, or as the hparams of a model that is yet to train."""
    listed = hparams.values["members"]
    entries = [str(entry) for entry in listed] if isinstance(listed, list) else []
    if len(entries) < 2:
        raise SettingsError("an ensemble needs two members or more: --members RUN1 RUN2")
    members = [_find_member(entry) for entry in entries]
    places = [(m.path if isinstance(m, RunFolder) else find_hparams(m)).resolve() for m in members]
    for entry, place in zip(entries, places, strict=True):
        if places.count(place) > 1:
            raise SettingsError(f"--members lists {entry} twice")
    return members


def is_finished(run: RunFolder) -> bool:
    return run.identity() is not None and run.metrics.is_file() and run.has_model()


def inherit_settings(hparams: Hparams) -> RunSettings:
    """The settings, with the data options that were left out taken from the first member run."""
    runs = [member for member in list_members(hparams) if isinstance(member, RunFolder)]
    if not runs:
        return hparams.settings
    given = {name: value for name, value in hparams.values.items() if value is not None}
    theirs = _data_options(runs[0])
    if any(given[name] != theirs.get(name) for name in SOURCES if name in given):
        theirs = {name: value for name, value in theirs.items() if name not in SOURCES}
    if given.get("protocol", theirs["protocol"]) != theirs["protocol"]:
        theirs.pop("folds", None)
    inherited = {name: value for name, value in theirs.items() if name not in given}
    if inherited:
        logger.info("As in %s: %s", runs[0].path, format_options(inherited))
    return validate(RunSettings, given | inherited)


def check_member(
    run: RunFolder, identity: Mapping[str, Any], labels: list[str], folds: Sequence[Fold]
) -> None:
    """Refuse a run whose labels, data or folds differ from the ensemble's."""
    theirs, metrics = run.identity() or {}, run.read_metrics()
    if metrics["labels"] != labels:
        raise SettingsError(
            f"{run.path} has other labels ({', '.join(metrics['labels'])}) "
            f"than this data ({', '.join(labels)})"
        )
    if changed := [name for name in SPLIT if theirs[name] != identity[name]]:
        then = format_options({name: theirs[name] for name in changed})
        now = format_options({name: identity[name] for name in changed})
        cause = f"it was run with {then}, and the ensemble with {now}"
    else:
        cause = f"its data ({metrics['data']}, {metrics['clips']} clips) differ from these"
    for number, (fold, their_fold) in enumerate(zip(folds, metrics["folds"], strict=False), 1):
        # A corpus's own split may share speakers between its parts. The run notes that itself.
        unseen = _speakers(fold.test) - _speakers(fold.train + fold.valid)
        if leaked := unseen & {*their_fold["train_speakers"], *their_fold["valid_speakers"]}:
            raise SettingsError(
                f"{run.path} trained on {min(leaked)}, a test speaker of fold {number}: {cause}"
            )
    if theirs["data"] != identity["data"]:
        raise SettingsError(f"{run.path} has other folds: {cause}")
    read_results(run, folds)


def read_results(run: RunFolder, folds: Sequence[Fold]) -> list[FoldResult]:
    results = []
    for number, fold in enumerate(folds, start=1):
        if (result := run.read_fold(number, fold)) is None:
            raise SettingsError(f"{run.path} has lost its predictions for fold {number}")
        results.append(result)
    return results


def _find_member(entry: str) -> RunFolder | str:
    path = Path(entry)
    for run in (RunFolder(path), *([RunFolder(path.parent)] if path.name == "model" else [])):
        if is_finished(run):
            return run
        if run.identity() is not None:
            raise SettingsError(f"the run in {run.path} has not finished: train it to the end")
    if path.is_file() or entry in built_in_hparams():
        return entry
    raise SettingsError(
        f"--members {entry}: that is neither the output folder of a run nor an hparams file"
    )


def _data_options(run: RunFolder) -> dict[str, Any]:
    """The options that chose a run's data and folds. Its YAML is read, never evaluated."""
    try:
        document = dict(YAML().load(run.hyperparams))
    except (OSError, YAMLError, TypeError, ValueError):
        document = {}
    options = {name: document.get(name) for name in DataOptions.model_fields}
    options |= {name: (run.identity() or {})[name] for name in SPLIT}
    return {name: value for name, value in options.items() if value and not _is_tagged(value)}


def _is_tagged(node: Any) -> bool:
    return bool(getattr(getattr(node, "tag", None), "value", None))


def _speakers(clips: Sequence[Clip]) -> set[str]:
    return {clip.speaker for clip in clips if clip.speaker}
