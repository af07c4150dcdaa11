"""What each release wrote still opens, and answers as it did. make.py made the archives."""

import csv
import tarfile
from pathlib import Path

import pytest
import torch
import transformers
from speechbrain.inference.classifiers import EncoderClassifier
from torch.backends.cpu import get_cpu_capability

from ser_plugins.inference.loading import open_model
from ser_plugins.storage import read_json

RELEASES = ["0.1.0", "0.2.0"]
each_release = pytest.mark.parametrize("release", RELEASES, indirect=True)


@pytest.fixture
def release(request, tmp_path, monkeypatch):
    """Unpacks a release's files into the working folder, and gives the answers that it gave."""
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return read_json(Path("expected.json"))


@pytest.fixture
def same_platform(release):
    """A network's run records a digest of its random starting weights."""
    if release["platform"] != [torch.__version__, transformers.__version__, get_cpu_capability()]:
        pytest.skip(f"the starting weights were drawn under {release['platform']}")


def assert_answers(model, expected):
    result = model.predict("unseen.flac")
    assert result.scores == pytest.approx(expected["scores"], abs=1e-4)
    assert list(result.members) == list(expected["members"])
    for name, scores in expected["members"].items():
        assert result.members[name].scores == pytest.approx(scores, abs=1e-4), name


def assert_repeats(ser, run):
    """Repeating a finished run trains nothing, and keeps its model and its figures."""

    def results():
        metrics = read_json(run / "metrics.json")
        rows = csv.DictReader((run / "predictions.csv").read_text().splitlines())
        return (
            [metrics[name] for name in ("ua", "wa", "macro_f1", "log_loss", "hparams", "clips")],
            [fold["history"] for fold in metrics["folds"]],
            [(row["speaker"], row["predicted"], row["p_angry"]) for row in rows],
            (run / "model/model.safetensors").read_bytes(),
        )

    before = results()
    status, _, err = ser("train", run / "hyperparams.yaml", "--output_folder", run)
    assert status == 0, err
    after = results()
    assert after[0] == pytest.approx(before[0])
    assert after[1:] == before[1:]
    assert (run / "report.html").is_file()


@each_release
def test_an_ensemble_and_each_kind_of_member_give_their_old_scores(release):
    assert_answers(open_model("ensemble/model"), release["ensemble"])


@each_release
def test_a_cross_fusion_model_gives_its_old_scores_through_both_classes(release):
    model, expected = open_model("cross_fusion/model"), release["cross_fusion"]
    assert_answers(model, expected)
    assert read_json(Path("cross_fusion/model/model.json"))["about"].items() <= model.about.items()
    log_scores = EncoderClassifier.from_hparams("cross_fusion/model").classify_file("unseen.flac")
    assert log_scores[0][0].exp().tolist() == pytest.approx([*expected["scores"].values()], 1e-3)


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)  # the first with exports
def test_an_export_gives_its_old_scores(release):
    model = open_model("model.onnx")
    assert_answers(model, release["model.onnx"])
    voice = model.enroll(["unseen.flac"])  # one clip changes nothing
    expected = release["model.onnx"]["scores"]
    assert model.predict("unseen.flac", voice=voice).scores == pytest.approx(expected, abs=1e-4)


@each_release
def test_a_finished_run_repeats_from_its_own_hparams(release, same_platform, ser):
    assert_repeats(ser, Path("cross_fusion"))


@each_release
def test_a_finished_ensemble_repeats_from_its_own_hparams(release, ser):
    assert_repeats(ser, Path("ensemble"))


@each_release
def test_a_run_that_stopped_after_one_epoch_goes_on_from_there(release, same_platform, ser):
    status, _, err = ser("train", "stopped/hyperparams.yaml", "--output_folder", "stopped")
    assert status == 0, err
    assert "resuming after epoch 1" in Path("stopped/log.txt").read_text()
    resumed, unbroken = (
        read_json(Path(run, "metrics.json"))["folds"][0]["history"]
        for run in ("stopped", "cross_fusion")
    )
    assert len(resumed) == 3
    assert resumed[:2] == unbroken[:2]
    assert resumed[2]["valid"]["log_loss"] == pytest.approx(unbroken[2]["valid"]["log_loss"], 0.05)
