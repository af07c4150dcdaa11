import csv
import json
import math
import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch
from safetensors.torch import load_file, save_file
from speechbrain.inference.classifiers import EncoderClassifier

from ser_plugins import EmotionClassifier
from ser_plugins.errors import ModelError
from ser_plugins.inference.model_folder import load_model, save_model
from tests.audio.sounds import phrase, ring, talk, write

LOADERS = [EmotionClassifier, EncoderClassifier]


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.model, tmp_path / "moved model")


def edit_description(folder, change):
    description = json.loads((folder / "model.json").read_text())
    change(description)
    (folder / "model.json").write_text(json.dumps(description))


def test_a_moved_model_repeats_its_test_predictions_offline_in_a_fresh_process(
    run, copy, python, tmp_path
):
    tested = list(csv.DictReader(run.predictions.read_text().splitlines()))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    output = python(
        *("-c", "from ser_plugins.cli import main; main()"),
        *("predict", "--model", copy, "--format", "jsonl", *(row["path"] for row in tested)),
        cwd=elsewhere,
        HF_HUB_OFFLINE=1,
        HF_HOME=tmp_path / "empty",
        SER_CACHE=tmp_path / "empty",
    )
    for row, result in zip(tested, map(json.loads, output.splitlines()), strict=True):
        expected = {label: float(row[f"p_{label}"]) for label in result["scores"]}
        assert result["label"] == row["predicted"]
        assert result["scores"] == pytest.approx(expected, abs=1e-3)
    assert list(elsewhere.iterdir()) == []


def test_the_model_names_no_local_path(run, tmp_path_factory):
    assert str(tmp_path_factory.getbasetemp()) not in (run.model / "model.json").read_text()


def test_the_stock_classifier_gives_the_same_scores(classifier, copy, tmp_path, monkeypatch):
    stereo = np.concatenate([ring(), talk(1)[0]])[:, None].repeat(2, axis=1)
    soundfile.write(tmp_path / "a.wav", soxr.resample(stereo, 16_000, 48_000), 48_000)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    stock = EncoderClassifier.from_hparams(str(copy))
    for path in (write(tmp_path / "b.wav", phrase(seed=1)), tmp_path / "a.wav"):
        theirs, ours = stock.classify_file(str(path)), classifier.classify_file(path)
        torch.testing.assert_close(theirs[:3], ours[:3], atol=1e-4, rtol=0)
        assert theirs[3] == ours[3]
    assert list(elsewhere.iterdir()) == []


@pytest.mark.parametrize("loader", LOADERS)
def test_a_reused_savedir_serves_the_model_that_was_asked_for(loader, run, copy, tmp_path):
    edit_description(copy, lambda saved: saved["model"]["settings"].update(labels=list("wxyz")))
    loader.from_hparams(str(run.model), savedir=tmp_path / "savedir")
    second = loader.from_hparams(str(copy), savedir=tmp_path / "savedir")
    assert second.hparams.label_encoder.decode_ndim([0, 3]) == ["w", "z"]


@pytest.mark.parametrize("loader", LOADERS)
def test_a_missing_tensor_fails_by_name(loader, copy):
    weights = load_file(copy / "model.safetensors")
    del weights["probe.weight"]
    save_file(weights, copy / "model.safetensors")
    with pytest.raises(ModelError, match=r"probe\.weight"):
        loader.from_hparams(str(copy))


def test_no_code_that_a_model_names_is_run(copy, tmp_path):
    marker = tmp_path / "marker"
    (copy / "hyperparams.yaml").write_text(f"modules: !apply:os.mkdir ['{marker}']")
    EmotionClassifier.from_hparams(copy)
    stranger = {"plugin": "os.mkdir", "settings": {"path": str(marker)}}
    edit_description(copy, lambda saved: saved.update(model=stranger))
    with pytest.raises(ModelError, match=r"unknown plugin 'os\.mkdir'"):
        EmotionClassifier.from_hparams(copy)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_description(folder, lambda saved: saved.update(format=99)), "newer"),
        (lambda folder: edit_description(folder, lambda saved: saved.update(model=3)), "cannot"),
        (lambda folder: (folder / "model.json").write_text("{"), "cannot load"),
        (lambda folder: (folder / "model.json").unlink(), "no model.json"),
        (lambda folder: (folder / "model.safetensors").write_text("cut"), "cannot load"),
        (shutil.rmtree, "no model folder"),
    ],
)
def test_a_damaged_folder_is_explained(copy, damage, message):
    damage(copy)
    with pytest.raises(ModelError, match=message):
        EmotionClassifier.from_hparams(copy)


@pytest.mark.parametrize(
    ("labels", "about", "message"),
    [
        (["a", "b", "a", "c"], {}, "name 'a' twice"),
        ("abcd", {}, "not a list of texts"),
        (["a", "b", "c", None], {}, "not a list of texts"),
        (["a", "b", "c", ""], {}, "not a list of texts"),
        (list("abcd"), None, "`about` is not"),
        (list("abcd"), {"notes": None}, "notes are not"),
        (list("abcd"), {"ua": math.nan}, "NaN"),
    ],
)
def test_unusable_labels_and_facts_are_refused(copy, labels, about, message):
    edit_description(copy, lambda saved: saved["model"]["settings"].update(labels=labels))
    edit_description(copy, lambda saved: saved.update(about=about))
    with pytest.raises(ModelError, match=message):
        load_model(copy)


def test_one_flipped_bit_in_the_weights_is_refused(copy):
    content = bytearray((copy / "model.safetensors").read_bytes())
    content[-100] ^= 1
    (copy / "model.safetensors").write_bytes(content)
    with pytest.raises(ModelError, match="checksum differs"):
        load_model(copy)


def test_a_model_without_a_checksum_opens_unless_its_values_show_damage(copy):
    edit_description(copy, lambda saved: (saved.pop("checksum"), saved.update(format=1)))
    weights = {k: v.clone() for k, v in load_file(copy / "model.safetensors").items()}
    weights["probe.half_trust"].fill_(math.inf)  # as after training on two speakers
    save_file(weights, copy / "model.safetensors")
    assert torch.equal(load_model(copy).recognizer.probe.weight, weights["probe.weight"])
    for change, message in (
        ({"probe.weight": weights["probe.weight"] * math.nan}, r"probe\.weight is not finite"),
        ({"emotion.bias": weights["emotion.bias"] + math.inf}, r"emotion\.bias is not finite"),
        ({name: torch.zeros_like(tensor) for name, tensor in weights.items()}, "only zeros"),
    ):
        save_file(weights | change, copy / "model.safetensors")
        with pytest.raises(ModelError, match=message):
            load_model(copy)


def test_saving_keeps_other_files_and_refuses_nan(copy):
    (copy / "model.onnx").write_text("mine")
    recognizer = load_model(copy).recognizer
    save_model(copy, recognizer, {"data": "new"})
    recognizer.probe.weight[0, 0] = math.nan
    with pytest.raises(ModelError, match="not saved"):
        save_model(copy, recognizer, {"data": "diverged"})
    assert (load_model(copy).about["data"], (copy / "model.onnx").read_text()) == ("new", "mine")
