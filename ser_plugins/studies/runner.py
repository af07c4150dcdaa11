"""One study, from its file to its tables and plots."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from ser_plugins.corpora import Dataset, load_dataset
from ser_plugins.corpora.options import OnePath
from ser_plugins.errors import SettingsError
from ser_plugins.evaluation.outputs import describe_data
from ser_plugins.options import Options, format_options, refuse_unknown, validate
from ser_plugins.storage import check_writable, write_text
from ser_plugins.studies.design import PAPER, Study, read_study
from ser_plugins.studies.markdown import tabulate
from ser_plugins.studies.plots import plot
from ser_plugins.studies.results import measure
from ser_plugins.studies.runs import REDONE, Planner, Template
from ser_plugins.training.settings import NOT_IDENTITY

# Options that leave a run comparable with the paper's. Each row checks its own number of folds.
COMPARABLE = {"protocol", "folds", "seed", "split_seed", "precision"}

logger = logging.getLogger(__name__)


class StudyOptions(BaseModel):
    setting: str = Field(default=PAPER, description="paper, or light, which suits a CPU.")
    tables: str | list[str] = Field(default=[], description="Make only these tables.")
    output_folder: OnePath = Field(
        default=None, description="Where it is written (results/studies/<study>/<data>-<setting>)."
    )


def run_study(path: Path, options: Options) -> Iterator[str]:
    """Yield each table as Markdown, once its runs have finished and its files are written.

    Options other than `StudyOptions` go to each model that knows them.
    """
    study, own = read_study(path), validate(StudyOptions, options)
    names = _choose_tables(study, own)
    for name in options.keys() & {"only_fold", "debug"}:
        raise SettingsError(f"--{name} is for one run: split a study with --tables")
    passed = {
        name: value for name, value in options.items() if name not in StudyOptions.model_fields
    }
    models = study.settings[own.setting]
    templates = {name: Template(model, path.parent, passed) for name, model in models.items()}
    known = (name for template in templates.values() for name in template.known)
    refuse_unknown(passed, {*known, *StudyOptions.model_fields})
    dataset = load_dataset(next(iter(templates.values())).vary({}).settings)
    if dataset.rating_names:
        raise SettingsError("--tasks: a study's tables are of labels only")
    default = Path("results/studies", path.resolve().parent.name, f"{dataset.name}-{own.setting}")
    folder = own.output_folder or default
    check_writable(folder)

    # Every row is planned first, so that a bad option stops the study before it trains.
    planner = Planner(study, templates, dataset, folder / "runs")
    plans = {name: planner.plan_table(study.tables[name]) for name in names}
    changes = {name: value for name, value in passed.items() if name not in NOT_IDENTITY}
    differences = _differences(study, own.setting, dataset, changes)
    for name, plan in plans.items():
        table = study.tables[name]
        results = [measure(table, row, run, differences) for row, run in plan]
        caption = [
            f"Percentages over all test clips of {dataset.name} ({len(dataset.clips):,} clips,",
            f"{len(dataset.labels)} labels), from one run of each variant with",
            f"{format_options({'setting': own.setting} | changes)}.",
            *describe_data(dataset, [fold for _, run in plan for fold in run.folds])["notes"],
        ]
        text = tabulate(table, results, caption)
        write_text(folder / f"{name}.md", text)
        plot(table, results, dataset.name, folder / f"{name}.png")
        logger.info("The table and its plot are %s.md and .png", folder / name)
        yield text
    for run in planner.planned.values():
        (run.folder.path / REDONE).unlink(missing_ok=True)


def _choose_tables(study: Study, options: StudyOptions) -> Sequence[str]:
    if options.setting not in study.settings:
        raise SettingsError(f"--setting {options.setting}: choose from {', '.join(study.settings)}")
    offered = study.tables_of(options.setting)
    asked = [options.tables] if isinstance(options.tables, str) else options.tables
    if unknown := [name for name in asked if name not in offered]:
        raise SettingsError(
            f"--tables {unknown[0]}: the {options.setting} setting has {', '.join(offered)}"
        )
    return asked or offered


def _differences(
    study: Study, setting: str, dataset: Dataset, changes: Options
) -> list[str] | None:
    """How this study differs from the paper's, or None if the paper used another corpus."""
    source = study.published_on
    if dataset.name != source.corpus:
        return None
    reasons = [source.incomparable] if source.incomparable else []
    if len(dataset.clips) != source.clips:
        reasons.append(f"the paper used {source.clips:,} clips")
    if setting != PAPER:
        reasons.append(f"the {setting} setting is not the paper's")
    if changed := {name: value for name, value in changes.items() if name not in COMPARABLE}:
        reasons.append(f"the paper's setting was changed with {format_options(changed)}")
    return reasons
