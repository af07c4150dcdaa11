"""Every variant of the two papers' studies, in each of their settings."""

import json
from pathlib import Path

import pytest
import torch

from ser_plugins.corpora import DataOptions, load_dataset
from ser_plugins.levels import stack_levels
from ser_plugins.model import Batch
from ser_plugins.plugins import describe
from ser_plugins.studies.design import read_study
from ser_plugins.studies.runs import Planner, Template
from ser_plugins.tasks.base import Targets

RECIPES = Path(__file__).parents[2] / "recipes"
TINY = {"alexnet_weights": "none", "image_size": ["8", "8"], "mel_bands": "24", "components": "4"}


@pytest.mark.parametrize("setting", ["paper", "light"])
@pytest.mark.parametrize("recipe", ["cross_fusion", "ensemble"])
def test_each_row_of_a_table_is_another_model_that_takes_a_step(
    recipe, setting, tiny_encoder, few_clips, tmp_path
):
    study = read_study(RECIPES / recipe / "study.yaml")
    options = TINY | {"encoder": str(tiny_encoder)}
    models = study.settings[setting].items()
    templates = {name: Template(model, RECIPES / recipe, options) for name, model in models}
    dataset = load_dataset(DataOptions(manifest=few_clips))
    planner, stepped, seen = Planner(study, templates, dataset, tmp_path), {}, set()
    for name in study.tables_of(setting):
        # A rule is fitted, not stepped: test_runner.py runs those.
        plan = [pair for pair in planner.plan_table(study.tables[name]) if not pair[1].members]
        for row, run in plan:
            stepped[run] = stepped.get(run) or take_a_step(run.hparams)
            seen.add(row.variant)
        assert len({stepped[run] for _, run in plan}) == len(plan), name
    assert seen == {
        name
        for name, variant in study.variants.items()
        if variant.model in templates and not variant.members
    }


def take_a_step(hparams):
    """Train on one segment, and return the model's description."""
    torch.manual_seed(0)
    network = hparams.call("model", labels=["angry", "sad"])
    optimizer = hparams.call("opt_class", params=network.parameters())
    before = [weight.clone() for weight in network.parameters()]
    (segment,) = network.conditioner(torch.randn(24_000) / 10)
    with torch.no_grad():
        features = stack_levels([network.extract(segment)])
    zero = torch.zeros(1, dtype=torch.long)
    targets = {task.name: Targets(zero, zero) for task in network.all_tasks()}
    batch = Batch(
        features,
        zero,
        targets,
        zero,
        torch.ones(1),
        zero,
        zero,
        torch.ones(1, len(network.labels)) > 0,
    )
    loss = network.loss(network(features), batch)
    loss.backward()
    optimizer.step()
    moved = zip(before, network.parameters(), strict=True)
    assert loss.isfinite()
    assert any(new.grad is not None and new.grad.any() and (old != new).any() for old, new in moved)
    return json.dumps(describe(network))


@pytest.mark.parametrize("recipe", ["cross_fusion", "ensemble"])
def test_each_published_row_has_its_tables_figures(recipe):
    for table in read_study(RECIPES / recipe / "study.yaml").tables.values():
        for row in table.rows:
            assert row.published.keys() <= set(table.folds)
            for figures in row.published.values():
                lists = figures.values() if table.by_class else [figures]
                assert {len(values) for values in lists} == {
                    3 if table.by_class else len(table.figures)
                }
