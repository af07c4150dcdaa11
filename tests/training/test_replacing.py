"""`--overwrite`, stopped at any moment."""

import shutil

import pytest

from ser_plugins import storage
from ser_plugins.errors import SettingsError
from ser_plugins.inference.model_folder import load_model
from ser_plugins.storage import files_under, read_json, write_json, write_text
from ser_plugins.training import experiment, replacing
from ser_plugins.training.run_folder import RunFolder
from ser_plugins.training.settings import RunSettings
from ser_plugins.training.trainer import NetworkTrainer

MINE = ["model/model.onnx", "folds/notes.txt", "checkpoints/best.ckpt"]
OURS = ["model/model.json", "model/model.safetensors", "predictions.csv", "folds/1.json"]
OURS += ["members/a/folds/1.json", "members/a/metrics.json", "metrics.json"]


def contents(folder):
    names = (path.relative_to(folder) for path in files_under(folder))
    shown = (name for name in names if not any(part[0] == "." for part in name.parts))
    return {name.as_posix(): (folder / name).read_bytes() for name in shown}


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.fixture
def folds_run(monkeypatch):
    numbers, run_fold = [], NetworkTrainer.run_fold
    monkeypatch.setattr(
        NetworkTrainer, "run_fold", lambda *given: numbers.append(given[1]) or run_fold(*given)
    )
    return numbers


@pytest.fixture
def again(train, steady, few_clips, tmp_path):
    options = {"manifest": few_clips, "refit": False, "output_folder": tmp_path / "run"}
    return lambda name=steady, **changes: train(name, **options | changes)


def test_the_old_run_stays_until_the_new_one_is_whole(again, folds_run, tmp_path, monkeypatch):
    run = again(protocol="kfold", folds=3)
    for name in MINE:
        write_text(run.path / name, "mine")
    old, new, warnings = contents(run.path), {"protocol": "kfold", "folds": 2, "seed": 1}, []
    monkeypatch.setattr(replacing.logger, "warning", lambda _, path: warnings.append(path))
    folds_run.clear()
    again(**new, overwrite=True, only_fold=2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(experiment, "write_outputs", interrupt)
        again(**new, overwrite=True)
    with pytest.raises(SettingsError, match="different folds"):
        again(**new)
    assert contents(run.path) == old

    again(**new, overwrite=True)
    assert folds_run == [2, 1]
    now, fresh = contents(run.path), contents(again(**new, output_folder=tmp_path / "fresh").path)
    assert [now.pop(name) for name in MINE] == [b"mine"] * 3
    assert now.keys() == {*fresh, "folds/2.log"}
    for name in ("metrics.json", "predictions.csv", "model/model.safetensors"):
        assert now[name] == fresh[name] != old[name]
    assert now["training_clips.npz"] != old["training_clips.npz"]
    assert warnings == [run.model / "model.onnx"]
    assert not (run.path / ".replacement").exists()


def test_an_ensembles_members_stay_with_it(again, steady, tmp_path, monkeypatch):
    options = {"members": [steady, shutil.copy(steady, tmp_path / "other.yaml")], "overwrite": True}
    run = again("ensemble", **options)
    old = contents(run.path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ser_plugins.training.ensemble.compare", interrupt)
        again("ensemble", **options, seed=1)
    assert contents(run.path) == old
    monkeypatch.setattr(NetworkTrainer, "run_fold", lambda *_: pytest.fail("it trained again"))
    again("ensemble", **options, seed=1)
    assert contents(run.path).keys() == old.keys()
    assert read_json(run.path / "members/other/run.json")["identity"]["seed"] == 1
    assert list(load_model(run.model).recognizer.members) == ["steady", "other"]


def pretend_to_train(folder, name, extra=()):
    """Writes `name` into each of a run's files. Returns whether they were all there already."""
    with RunFolder(folder).claim({"name": name}, name, RunSettings(overwrite=True)) as place:
        if (place / "metrics.json").exists():
            return True
        write_json(place / "members/a/run.json", name)
        for file in [*extra, *OURS]:
            write_text(place / file, name)
    return False


def test_a_kill_or_ctrl_c_at_any_step_of_the_exchange_loses_nothing(tmp_path, monkeypatch):
    def results(folder):
        return contents(folder) | {"log.txt": "", "run.json": RunFolder(folder).identity()}

    def move(source, destination):
        killed.append(shutil.copytree(old, tmp_path / str(len(killed))))
        if len(killed) == 7:
            raise KeyboardInterrupt
        storage.move(source, destination)

    pretend_to_train(old := tmp_path / "old", "old", ["folds/2.json", "members/a/folds/2.json"])
    pretend_to_train(new := tmp_path / "new", "new")
    killed = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(replacing, "move", move)
        pretend_to_train(old, "new")
    assert results(old) == results(new)
    assert len(killed) > len(OURS)
    for folder in killed:
        assert not (folder / "metrics.json").exists()  # nothing takes it for a finished run
        assert pretend_to_train(folder, "new")
        assert results(folder) == results(new)


def test_an_abandoned_replacement_gives_nothing_to_the_next(tmp_path):
    pretend_to_train(tmp_path, "old")
    job = RunSettings(overwrite=True, only_fold=2)
    with RunFolder(tmp_path).claim({"name": "abandoned"}, "", job) as place:
        write_text(place / "folds/2.json", "abandoned")
    pretend_to_train(tmp_path, "new")
    assert [path.name for path in (tmp_path / "folds").iterdir()] == ["1.json"]
