"""A run whose files are damaged, or whose disk is full."""

import errno
import logging
import shutil

import pytest
import torch

from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.inference.model_folder import load_model, save_model
from ser_plugins.storage import read_json, write_json
from ser_plugins.training.progress import Progress, can_resume
from ser_plugins.training.run_folder import RunFolder
from ser_plugins.training.settings import RunSettings


@pytest.fixture(scope="module")
def finished(train, steady, few_clips):
    return train(steady, manifest=few_clips, refit=False)


@pytest.fixture
def copy(finished, tmp_path):
    return RunFolder(shutil.copytree(finished.path, tmp_path / "run"))


@pytest.fixture
def repeat(train, steady, few_clips, copy):
    return lambda: train(steady, manifest=few_clips, refit=False, output_folder=copy.path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("folds/1.json", ""),
        ("folds/1.json", '{"valid": null}'),
        ("run.json", ""),
        ("run.json", '{"format": 2, "identity": null}'),
    ],
)
def test_a_damaged_record_is_named(copy, repeat, name, text):
    (copy.path / name).write_text(text)
    with pytest.raises(SettingsError, match=r"\.json is damaged"):
        repeat()


def test_a_fold_that_lost_a_row_is_refused_and_redone_once_deleted(copy, repeat, finished):
    fold = read_json(path := copy.path / "folds/1.json")
    fold["test"]["probabilities"].pop()
    write_json(path, fold)
    with pytest.raises(SettingsError, match="delete it"):
        repeat()
    path.unlink()
    assert repeat().predictions.read_text() == finished.predictions.read_text()


def test_damaged_weights_are_refused_and_missing_ones_rebuilt(copy, repeat):
    whole = (weights := copy.model / "model.safetensors").read_bytes()
    weights.write_bytes(whole[:-8] + b"\xff" * 8)
    with pytest.raises(ModelError, match=r"damaged.*to train it again"):
        repeat()
    weights.unlink()
    repeat()
    assert weights.read_bytes() == whole


def test_a_damaged_checkpoint_is_not_resumed(tmp_path):
    torch.save(torch.ones(999), path := tmp_path / "final.ckpt")
    whole = path.read_bytes()
    assert can_resume(path)
    for damaged in (b"", whole[:-99], whole.replace(torch.ones(9).numpy().tobytes(), bytes(36))):
        path.write_bytes(damaged)
        assert not can_resume(path)


def test_a_full_disk_is_an_error_that_names_the_file_and_loses_nothing(copy, capsys):
    resource = pytest.importorskip("resource")
    network, limits = load_model(copy.model).recognizer, resource.getrlimit(resource.RLIMIT_FSIZE)
    large = torch.nn.Linear(200, 200)
    with copy.claim({}, "", RunSettings()):
        log = logging.getLogger("ser_plugins").handlers[-1]
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
        try:
            with pytest.raises(OSError, match=r"model\.safetensors"):
                save_model(copy.model, network, {})
            with pytest.raises(OSError, match=r"final\.ckpt") as caught:
                Progress("ua").save(copy.checkpoints / "final.ckpt", network, {"large": large})
            log.handle(logging.makeLogRecord({"msg": "-" * 20_000}))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert "Logging error" not in capsys.readouterr().err
    assert load_model(copy.model).about["clips"] == 8
    assert list(copy.path.rglob(".partial-*")) == []
