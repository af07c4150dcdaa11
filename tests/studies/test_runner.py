import csv
import json
from pathlib import Path

import pytest

from ser_plugins.errors import SettingsError
from ser_plugins.studies.runner import run_study
from ser_plugins.training import experiment
from ser_plugins.training.trainer import NetworkTrainer

RECIPES = Path(__file__).parents[2] / "recipes"

# The demo corpus stands in for IEMOCAP. `twin` is `small` by another name.
STUDY = """
format: 1
published_on: {corpus: demo, clips: CLIPS}
settings:
  paper:
    gru: {hparams: expert2_gru, epochs: 1, layers: 1, hidden: 8}
variants:
  small: {model: gru}
  twin: {model: gru, hidden: 8}
  plain: {model: gru, pooling: last, augmentation.warp: 0.0}
tables:
  first:
    title: First
    folds: [2]
    baselines: [small]
    rows:
      - {name: Small, variant: small, published: {2: [60.25, 61]}}
      - {name: Plain, variant: plain, published: {10: [50, 51]}}
  classes:
    title: Classes
    folds: [2]
    by_class: true
    rows:
      - {name: Twin, variant: twin, published: {2: {sad: [1, 2, 3]}}}
"""


def read_rows(markdown):
    header, _, *rows = (line[2:-2].split(" | ") for line in markdown.splitlines() if "|" in line)
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def study(demo, tmp_path_factory):
    """`study(**options)`: its tables. `study.folder` is where they are written."""
    folder = tmp_path_factory.mktemp("study")
    clips = sum(clip.label in ("angry", "sad") for clip in demo.clips)
    (folder / "study.yaml").write_text(STUDY.replace("CLIPS", str(clips)))

    def call(**options):
        usual = {"labels": "angry,sad", "output_folder": str(folder), "noprogressbar": True}
        return list(run_study(folder / "study.yaml", usual | options))

    call.folder = folder
    return call


@pytest.fixture(scope="module")
def tables(study):
    return study()


def test_a_table_shows_its_runs_scores_beside_the_published_ones(study, tables):
    small, plain = read_rows(tables[0])
    scores = {
        run.name.split("-")[0]: json.loads((run / "metrics.json").read_text())
        for run in (study.folder / "runs").iterdir()
    }
    assert scores.keys() == {"small", "plain"}  # and no run of `twin`
    assert [small["UA"], plain["WA"]] == [
        f"{100 * scores['small']['ua']:.1f}",
        f"{100 * scores['plain']['wa']:.1f}",
    ]
    gain = 100 * (scores["plain"]["ua"] - scores["small"]["ua"])
    assert plain["UA over baseline"] == f"{gain:+z.1f}"
    assert (small["Published WA"], plain["Published WA"]) == ("60.25", "50 (1)")
    assert "(1) Not comparable: the published figure is from 10 folds." in tables[0]
    assert "synthetic" in tables[0]
    assert (study.folder / "first.md").read_text(encoding="utf-8") == tables[0]
    assert all((study.folder / f"{name}.png").stat().st_size for name in ("first", "classes"))


def test_a_table_by_class(study, tables):
    angry, sad = read_rows(tables[1])
    with next(study.folder.glob("runs/small-*/predictions.csv")).open() as stream:
        answers = [row["predicted"] for row in csv.DictReader(stream) if row["label"] == "sad"]
    assert sad["Recall"] == f"{100 * answers.count('sad') / len(answers):.1f}"
    assert (angry["Published Recall"], sad["Published Recall"]) == ("–", "2")


def test_finished_runs_are_reused(study, tables, monkeypatch):
    monkeypatch.setattr(experiment, "run", lambda *_: pytest.fail("it trained again"))
    assert study(tables="classes") == tables[1:]


def test_an_interrupted_overwrite_goes_on_where_it_stopped(study, tables, monkeypatch):
    def stop_at_the_second(hparams, dataset, folds, folder):
        started.append(folder.path.name.split("-")[0])
        if len(started) == 2:
            raise KeyboardInterrupt

    started = []
    monkeypatch.setattr(experiment, "run", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        study(overwrite=True)
    study(overwrite=True)
    study(overwrite=True, tables="classes")
    assert started == ["small", "plain", "plain", "small"]


def test_changed_options_make_a_new_run_which_resumes_and_is_marked(study, tmp_path, monkeypatch):
    options = {"tables": "classes", "lr": "0.01", "output_folder": str(tmp_path)}
    run_fold, started = NetworkTrainer.run_fold, []

    def fail_once(trainer, number, fold):
        started.append(number)
        if started == [1, 2]:
            raise KeyboardInterrupt
        return run_fold(trainer, number, fold)

    monkeypatch.setattr(NetworkTrainer, "run_fold", fail_once)
    with pytest.raises(KeyboardInterrupt):
        study(**options)
    (table,) = study(**options)
    assert started == [1, 2, 2]
    assert "Not comparable: the paper's setting was changed with --lr 0.01." in table
    study(**options | {"lr": "0.02", "protocol": "holdout"})
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": "third"}, "the paper setting has first, classes"),
        ({"setting": "huge"}, "choose from paper"),
        ({"epoch": "1"}, "did you mean --epochs"),
        ({"only_fold": "1"}, "split a study with --tables"),
        ({"lr": "fast"}, "--lr takes a number"),
        ({"augmentation": "none"}, "changes augmentation.warp"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(study, tmp_path, options, message):
    with pytest.raises(SettingsError, match=message):
        study(output_folder=str(tmp_path), **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs: 3", "is not a study"),
        ("format: 2", "upgrade"),
        ("{", "cannot read"),
        (STUDY.replace("CLIPS", "1").replace("  twin:", "  other:"), "no variant twin"),
        (STUDY.replace("CLIPS", "1").replace("{model: gru}", "{model: rgu}"), "the model rgu"),
    ],
)
def test_a_bad_study_file_is_refused(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        list(run_study(tmp_path / "study.yaml", {}))


def test_the_ensemble_study_trains_each_expert_once_for_all_rules(ser, few_clips, tmp_path):
    status, out, err = ser(
        *("study", RECIPES / "ensemble/study.yaml", "--setting", "light", "--tables", "rules"),
        *("--manifest", few_clips, "--protocol", "holdout", "--epochs", 1, "--functionals", "none"),
        *("--output_folder", tmp_path),
    )
    assert status == 0, err
    rows = read_rows(out)
    assert len(rows) == 7
    assert "Published UA" not in rows[0]
    assert len(list(tmp_path.glob("runs/expert*"))) == 3
    assert not list(tmp_path.glob("runs/*/members"))
    rules = [
        json.loads(path.read_text()).get("ensemble") for path in tmp_path.rglob("metrics.json")
    ]
    assert len({ensemble["rule"] for ensemble in rules if ensemble}) == 4
