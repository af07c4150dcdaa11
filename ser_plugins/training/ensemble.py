"""Combining runs into an ensemble, after training those that are missing."""

import copy
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ser_plugins.corpora import Dataset, Fold, make_folds
from ser_plugins.ensemble import Ensemble, Rule
from ser_plugins.ensemble.comparison import compare, tabulate
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.inference.location import read_about
from ser_plugins.inference.model_folder import load_model
from ser_plugins.inference.provenance import check_referable, share_frozen_weights
from ser_plugins.model import Recognizer
from ser_plugins.options import Options
from ser_plugins.plugins import warn_if_not_installed
from ser_plugins.storage import fingerprint
from ser_plugins.training import experiment
from ser_plugins.training.hparams import Hparams, find_hparams
from ser_plugins.training.members import (
    SPLIT,
    check_member,
    is_finished,
    list_members,
    read_results,
)
from ser_plugins.training.migration import member_identity
from ser_plugins.training.run_folder import FoldResult, RunFolder
from ser_plugins.training.settings import RunSettings
from ser_plugins.training.trainer import NO_RATINGS, check_entries

logger = logging.getLogger(__name__)


@dataclass
class Member:
    run: RunFolder
    identity: dict[str, Any]
    model: Recognizer  # untrained while `pending`
    pending: Hparams | None = None  # what has to be trained into `run` first


class EnsembleTrainer:
    """Fits rules to the members' stored validation predictions, fold by fold.

    Every member is checked, and its model built, before any of them trains.
    """

    def __init__(self, hparams: Hparams, dataset: Dataset, folder: RunFolder) -> None:
        self.settings, self.dataset, self.folder = hparams.settings, dataset, folder
        settings = self.settings
        hparams.refuse_unused(["members", "rule", "rules"])
        if dataset.rating_names:
            raise SettingsError(f"an ensemble {NO_RATINGS}")
        for name in ("only_fold", "debug"):
            if getattr(settings, name):
                raise SettingsError(
                    f"--{name} is for the members: train them so, and give their runs"
                )
        self.folds = make_folds(dataset, settings.protocol, settings.folds, settings.split_seed)
        entries = list_members(hparams)
        for run in (entry for entry in entries if isinstance(entry, RunFolder)):
            check_member(run, experiment.identify(hparams, self.folds), dataset.labels, self.folds)
        self.members = {
            name: _existing(entry) if isinstance(entry, RunFolder) else self._plan(name, entry)
            for name, entry in zip(_names(entries), entries, strict=True)
        }
        _refuse_shared_folders([folder, *(member.run for member in self.members.values())])
        self.models = [member.model for member in self.members.values()]
        share_frozen_weights(*self.models)
        if settings.refer_to_encoders:
            check_referable(*self.models)
        self.rule = hparams.values["rule"]
        self.rules = _usable_rules(hparams.build("rules") or {}, self.rule, self.models)
        warn_if_not_installed([*self.models, self.rules[self.rule]])

    def identity(self) -> dict[str, Any]:
        """The members' identities, since a member's folder may be overwritten by another run."""
        identities = [member_identity(member.identity) for member in self.members.values()]
        return {"member runs": fingerprint(identities)}

    @cached_property
    def results(self) -> dict[str, list[FoldResult]]:
        """Each member's result on each fold. Members that are missing are trained now."""
        for name, member in self.members.items():
            if member.pending is None:
                continue
            member.run = self._own_folder(name)  # with --overwrite, apart from the old ensemble's
            if not _is_trained(member.run, member.identity):
                logger.info("Training the member %s in %s", name, member.run.path)
                experiment.run(member.pending, self.dataset, self.folds, member.run)
        return {name: read_results(member.run, self.folds) for name, member in self.members.items()}

    def run_fold(self, number: int, fold: Fold) -> FoldResult:
        return self._combine(self.rules[self.rule], number - 1)

    def final_model(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> Ensemble:
        """The members' saved models, under a rule fitted to every fold's validation clips."""
        valid = [Predictions.join([fold.valid for fold in own]) for own in self.results.values()]
        models = {name: load_model(m.run.model).recognizer for name, m in self.members.items()}
        ensemble = Ensemble(models, copy.deepcopy(self.rules[self.rule]))
        _fit(ensemble.rule, valid)
        return ensemble

    def findings(self, results: Sequence[FoldResult]) -> dict[str, Any]:
        """Every rule's scores beside every member's, which are logged too."""
        folds = range(len(self.folds))
        combined = {name: [self._combine(r, i) for i in folds] for name, r in self.rules.items()}
        members = {name: _tested(own, self.members[name].run) for name, own in self.results.items()}
        rules = {name: _tested(own, self.folder) for name, own in combined.items()}
        comparison = compare(members, rules, self.rule)
        for line in tabulate(comparison):
            logger.info("%s", line)
        return {"ensemble": comparison}

    def _combine(self, rule: Rule, fold: int) -> FoldResult:
        valid = [own[fold].valid for own in self.results.values()]
        test = [own[fold].test for own in self.results.values()]
        rule = copy.deepcopy(rule)  # so that no fold's fit reaches another
        rule.connect(self.models)
        _fit(rule, valid)
        return FoldResult(0, [], _decide(rule, valid), _decide(rule, test))

    def _plan(self, name: str, source: str) -> Member:
        """A new run, unless the very same one is finished here or in its own default folder."""
        hparams = Hparams(source, _member_options(self.settings))
        if "members" in hparams.values:
            raise SettingsError(f"--members {source}: train that ensemble first, and give its run")
        check_entries(hparams)
        identity = experiment.identify(hparams, self.folds)
        own = self._own_folder(name)
        for run in (own, RunFolder(experiment.default_folder(hparams, self.dataset))):
            if _is_trained(run, identity):
                logger.info("The member %s is already trained, in %s", name, run.path)
                return Member(run, identity, load_model(run.model).recognizer)
        own.check(identity, self.settings.overwrite)
        return Member(own, identity, hparams.call("model", labels=self.dataset.labels), hparams)

    def _own_folder(self, name: str) -> RunFolder:
        return RunFolder(self.folder.path / "members" / name)


def _is_trained(run: RunFolder, identity: Mapping[str, Any]) -> bool:
    return is_finished(run) and identity.items() <= (run.identity() or {}).items()


def _existing(run: RunFolder) -> Member:
    return Member(run, run.identity() or {}, load_model(run.model).recognizer)


def _refuse_shared_folders(runs: Sequence[RunFolder]) -> None:
    ((path, uses),) = Counter(run.path.resolve() for run in runs).most_common(1)
    if uses > 1:
        raise SettingsError(f"{path} is a member already: give another --output_folder or member")


def _names(entries: Sequence[RunFolder | str]) -> Iterator[str]:
    """Each member goes by its hparams' name, which is numbered if it comes again."""
    seen: Counter[str] = Counter()
    for entry in entries:
        if isinstance(entry, RunFolder):
            name = entry.read_metrics()["hparams"]
        else:
            name = find_hparams(entry).stem
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}#{seen[name]}"


def _member_options(settings: RunSettings) -> Options:
    """The settings that the ensemble was given, as they would be typed for a member."""
    names = (settings.model_fields_set | set(SPLIT)) - {"output_folder", "refer_to_encoders"}
    options: dict[str, str | list[str]] = {}
    for name, value in settings.model_dump(mode="json", include=names).items():
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        if isinstance(value, list):  # less a corpus plugin, which text cannot name
            options[name] = [item for item in value if isinstance(item, str)] or "null"
        else:
            options[name] = str(value)
    return options


def _usable_rules(
    rules: Mapping[str, Rule], chosen: str, members: Sequence[Recognizer]
) -> dict[str, Rule]:
    if chosen not in rules:
        raise SettingsError(f"--rule {chosen}: choose from {', '.join(rules)}")
    usable = {}
    for name, rule in rules.items():
        if (objection := rule.objection(members)) is None:
            usable[name] = rule
        elif name == chosen:
            raise SettingsError(f"--rule {name}: {objection}")
        else:
            logger.info("The rule %s is left out: %s", name, objection)
    return usable


def _tested(results: Sequence[FoldResult], run: RunFolder) -> Predictions:
    tested = Predictions.join([fold.test for fold in results])
    return experiment.with_flattening(tested, read_about(run.model))


def _posteriors(members: Sequence[Predictions]) -> Tensor:
    return torch.tensor(np.stack([member.probabilities for member in members], axis=1)).float()


def _fit(rule: Rule, members: Sequence[Predictions]) -> None:
    members = [member.labelled for member in members]
    rule.fit(_posteriors(members), torch.tensor(members[0].targets))


@torch.no_grad()
def _decide(rule: Rule, members: Sequence[Predictions]) -> Predictions:
    probabilities = rule.eval()(_posteriors(members)).double().numpy()
    distances = [member.distances for member in members if member.distances is not None]
    mean = np.mean(distances, axis=0, dtype=float) if distances else None
    return Predictions(members[0].labels, members[0].clips, probabilities, distances=mean)
