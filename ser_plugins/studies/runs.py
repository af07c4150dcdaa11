"""From a study's variants to its runs. Variants with the same settings and data share one run."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ser_plugins.corpora import Dataset, Fold, make_folds
from ser_plugins.corpora.groups import group_clips
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.options import Options
from ser_plugins.storage import fingerprint
from ser_plugins.studies.design import Model, Row, Study, Table
from ser_plugins.training import experiment
from ser_plugins.training.hparams import SETTINGS, Hparams, built_in_hparams, with_one_epoch_count
from ser_plugins.training.members import is_finished, read_results
from ser_plugins.training.run_folder import RunFolder

REDONE = ".redone"  # marks a run that --overwrite has trained, until the study has finished

logger = logging.getLogger(__name__)


class Template:
    """A study's hparams file, with the setting's overrides and the user's options applied."""

    def __init__(self, model: Model, beside: Path, options: Options) -> None:
        self.path = built_in_hparams().get(model.hparams) or beside / model.hparams
        self.folds = model.folds
        self.known = {*Hparams(self.path).values, *SETTINGS}
        own = {name: value for name, value in options.items() if name in self.known}
        self.options = with_one_epoch_count(model.overrides) | with_one_epoch_count(own)

    def vary(self, overrides: Mapping[str, Any]) -> Hparams:
        """Apply a variant's overrides. `entry.key` sets an entry's key, or removes it if null."""
        overrides = with_one_epoch_count(overrides)
        options = self.options | {k: value for k, value in overrides.items() if "." not in k}
        if inner := {name: value for name, value in overrides.items() if "." in name}:
            document = YAML().load(self._load(options).text)
            for name, value in inner.items():
                entry, _, key = name.partition(".")
                options[entry] = _change(document.get(entry), key, value, name)
        return self._load(options)

    def _load(self, options: Mapping[str, Any]) -> Hparams:
        typed = {name: "null" if value is None else value for name, value in options.items()}
        return Hparams(self.path, typed, shared_options=True)


def _change(entry: Any, key: str, value: Any, name: str) -> Any:
    try:
        place = int(key) if isinstance(entry, list) else key
        if value is None:
            del entry[place]
        else:
            entry[place] = value
    except (LookupError, TypeError, ValueError):
        raise SettingsError(f"a variant changes {name}, which its hparams do not have") from None
    return entry


@dataclass(eq=False)
class Run:
    hparams: Hparams
    dataset: Dataset
    folds: list[Fold]
    folder: RunFolder
    members: list["Run"] = field(default_factory=list)
    predictions: Predictions | None = None

    def finish(self) -> Predictions:
        """The predictions for every test clip, after training whatever is missing."""
        if self.predictions is None:
            for member in self.members:
                member.finish()
            overwrite, redone = self.hparams.settings.overwrite, self.folder.path / REDONE
            if is_finished(self.folder) and (not overwrite or redone.exists()):
                logger.info("Already trained: %s", self.folder.path)
            else:
                logger.info("Training %s", self.folder.path)
                experiment.run(self.hparams, self.dataset, self.folds, self.folder)
                if overwrite:
                    redone.touch()
            results = read_results(self.folder, self.folds)
            self.predictions = Predictions.join([result.test for result in results])
        return self.predictions


class Planner:
    """Finds each variant's run under `root`, or a new folder for it. It trains nothing."""

    def __init__(
        self, study: Study, templates: dict[str, Template], dataset: Dataset, root: Path
    ) -> None:
        self.study, self.templates, self.dataset, self.root = study, templates, dataset, root
        self.max_folds = len(group_clips(dataset.clips))
        self.existing = [(run, run.identity() or {}) for run in map(RunFolder, root.glob("*/"))]
        self.planned: dict[str, Run] = {}
        self.plan = cache(self._plan)

    def plan_table(self, table: Table) -> list[tuple[Row, Run]]:
        """A run for each row and number of folds. Numbers that give the same run count once."""
        pairs = ((row, self.plan(row.variant, n)) for n in table.folds for row in table.rows)
        return list({(row.name, run): (row, run) for row, run in pairs}.values())

    def _plan(self, name: str, paper_folds: int) -> Run:
        variant = self.study.variants[name]
        template, overrides = self.templates[variant.model], variant.overrides
        members = [self.plan(member, paper_folds) for member in variant.members]
        if members:
            overrides["members"] = [str(member.folder.path.resolve()) for member in members]
        if template.options.get("protocol", "kfold") == "kfold":
            count = min(template.folds or paper_folds, self.max_folds)
            overrides |= {"protocol": "kfold", "folds": template.options.get("folds", count)}
        hparams = template.vary(overrides)
        settings = hparams.settings
        folds = make_folds(self.dataset, settings.protocol, settings.folds, settings.split_seed)
        identity = experiment.identify(hparams, folds)
        key = fingerprint(identity)
        same = (run for run, theirs in self.existing if identity.items() <= theirs.items())
        folder = next(same, RunFolder(self.root / f"{name}-{key[:8]}"))
        return self.planned.setdefault(key, Run(hparams, self.dataset, folds, folder, members))
