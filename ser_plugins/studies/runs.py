"""A study's runs. They are matched by their settings and data, so that none is trained twice."""

import logging
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ser_plugins.corpora import Dataset, Fold, make_folds
from ser_plugins.corpora.groups import group_clips
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.storage import fingerprint
from ser_plugins.studies.design import Row, Study, Table
from ser_plugins.studies.variants import Template
from ser_plugins.training import experiment
from ser_plugins.training.hparams import Hparams
from ser_plugins.training.members import is_finished, read_results
from ser_plugins.training.run_folder import RunFolder

REDONE = ".redone"  # marks a run that --overwrite has trained, until the study has finished

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Run:
    hparams: Hparams
    dataset: Dataset
    folds: list[Fold]
    folder: RunFolder
    members: list["Run"] = field(default_factory=list)
    tested: Predictions | None = None

    def finish(self) -> Predictions:
        """The predictions for every test clip, after training whatever is missing."""
        if self.tested is None:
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
            self.tested = Predictions.join([result.test for result in results])
        return self.tested


class Planner:
    """Finds each variant's run under `root`, or a new folder for it. It trains nothing."""

    def __init__(
        self, study: Study, templates: dict[str, Template], dataset: Dataset, root: Path
    ) -> None:
        self.study, self.templates, self.dataset, self.root = study, templates, dataset, root
        self.most_folds = len(group_clips(dataset.clips))
        self.earlier = [(run, run.identity() or {}) for run in map(RunFolder, root.glob("*/"))]
        self.planned: dict[str, Run] = {}
        self.plan = cache(self._plan)

    def plan_table(self, table: Table) -> list[tuple[Row, Run]]:
        """Each row at each number of folds, but once where those come to the same run."""
        pairs = ((row, self.plan(row.variant, n)) for n in table.folds for row in table.rows)
        return list({(row.name, run): (row, run) for row, run in pairs}.values())

    def _plan(self, name: str, paper_folds: int) -> Run:
        variant = self.study.variants[name]
        template, overrides = self.templates[variant.model], variant.overrides
        members = [self.plan(member, paper_folds) for member in variant.members]
        if members:
            overrides["members"] = [str(member.folder.path.resolve()) for member in members]
        if template.options.get("protocol", "kfold") == "kfold":
            count = min(template.folds or paper_folds, self.most_folds)
            overrides |= {"protocol": "kfold", "folds": template.options.get("folds", count)}
        hparams = template.vary(overrides)
        settings = hparams.settings
        folds = make_folds(self.dataset, settings.protocol, settings.folds, settings.split_seed)
        identity = experiment.identify(hparams, folds)
        key = fingerprint(identity)
        same = (run for run, theirs in self.earlier if identity.items() <= theirs.items())
        folder = next(same, RunFolder(self.root / f"{name}-{key[:8]}"))
        return self.planned.setdefault(key, Run(hparams, self.dataset, folds, folder, members))
