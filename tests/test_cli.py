import csv
import io
import json
import shutil
from contextlib import redirect_stdout

import numpy as np
import pytest
import soundfile


@pytest.fixture
def folder(demo, tmp_path):
    """A voice, a silence, and a file that is no audio."""
    shutil.copy(demo.clips[0].path, tmp_path / "a voice.wav")
    (tmp_path / "b broken.wav").write_text("version https://git-lfs.github.com/spec/v1\n")
    soundfile.write(tmp_path / "c silence.wav", np.zeros(8000), 16_000)
    return tmp_path


def test_predict_reports_a_bad_file_goes_on_and_fails(ser, run, classifier, folder):
    status, out, err = ser("predict", "--model", run.model, folder, "--format", "jsonl")
    voice, broken, silence = map(json.loads, out.splitlines())
    expected = classifier.predict(folder / "a voice.wav")
    assert voice == {
        "path": str(folder / "a voice.wav"),
        "label": expected.label,
        "unfamiliar": expected.unfamiliar,
        "scores": pytest.approx(expected.scores, abs=1e-5),  # the thread count moves the last bit
    }
    assert broken.keys() == {"path", "error"}
    assert "Git LFS" in broken["error"]
    assert silence["label"] is None
    assert status == 1
    assert err.splitlines() == [
        "Note: this model was trained on synthetic audio.",
        "Error: 1 of 3 files could not be read",
    ]


def test_predict_prints_a_table(ser, run, classifier, folder):
    status, out, _ = ser("predict", "--model", run.path, folder / "a voice.wav")
    assert (status, out.split()[0]) == (0, classifier.predict(folder / "a voice.wav").label)


def test_predict_takes_a_voice_and_a_threshold(ser, run, classifier, demo, tmp_path):
    for clip in demo.clips[1:4]:
        shutil.copy(clip.path, tmp_path)
    arguments = ("predict", "--model", run.model, demo.clips[0].path, "--enroll", tmp_path)
    expected = classifier.predict(demo.clips[0].path, voice=classifier.enroll(tmp_path))
    assert json.loads(ser(*arguments, "--format", "jsonl")[1])["scores"] == expected.scores
    assert ser(*arguments, "--threshold", 1)[1].startswith("unsure")


def test_a_file_name_stays_text_in_csv(ser, run, classifier, folder, monkeypatch):
    monkeypatch.chdir(folder)
    shutil.move("a voice.wav", "=1+1.wav")
    _, out, _ = ser("predict", "--model", run.model, "=1+1.wav", "--format", "csv")
    (row,) = csv.DictReader(out.splitlines())
    assert row["path"] == "'=1+1.wav"
    assert float(row["p_sad"]) == classifier.predict("=1+1.wav").scores["sad"]


def test_redirected_csv_is_the_same_on_windows(ser, run, folder):
    path = (folder / "a voice.wav").rename(folder / "声.wav")
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n")) as as_on_windows:
        ser("predict", "--model", run.model, path, "--format", "csv")
    _, row, end = as_on_windows.detach().getvalue().decode().split("\r\n")
    assert (row.split(",")[0], "\r" in row, end) == (str(path), False, "")


def test_train_by_name_writes_under_results(ser, few_clips, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ("--manifest", few_clips, "--encoder", tiny_encoder, "--epochs", 0)
    status, _, err = ser("train", "cross_fusion", *options)
    assert (status, "Test result: UA" in err) == (0, True)
    assert (tmp_path / "results/cross_fusion/clips-holdout/model/model.json").exists()


def test_inspect_counts_and_lists_bad_files(ser, folder):
    (manifest := folder / "clips.csv").write_text("path,label\na voice.wav,[b]\nb broken.wav,sad\n")
    status, out, _ = ser("inspect", "--manifest", manifest)
    assert status == 1
    assert "[b]" in out
    assert "b broken.wav" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nothing", "neither an hparams file nor one of"),
        ("train cross_fusion --data_folder absent", "absent"),
        ("train cross_fusion --protocl kfold", "did you mean --protocol"),
        ("train cross_fusion --folds 3", "--folds needs --protocol kfold"),
        ("train cross_fusion --device cuda:99", "no such CUDA device"),
        ("train cross_fusion --device mps", "mps"),
        ("train --data_folder .", "name the hparams first"),
        ("train cross_fusion --device cpu --precision bf16", "needs a CUDA device"),
        ("train cross_fusion --probe false", "--probe takes YAML"),
        ("train cross_fusion --encoder {encoder} --lr -1", "Invalid learning rate"),
        ("train cross_fusion --encoder {encoder} --conditioner none", "needs a conditioner"),
        ("evaluate --corpus demo --model . --output_folder {encoder}/config.json/a", "is a file"),
        ("train cross_fusion --encoder .", "cannot load the encoder '.'"),
        ("predict --model absent absent.wav", "absent.wav"),
        ("predict --model absent .", "no audio files"),
        ("evaluate --corpus demo", "--model is needed"),
        ("evaluate --corpus demo --model absent", "no model folder absent"),
        ("evaluate --model absent", "name the data"),
        ("inspect --manifest absent.csv", "absent.csv"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(
    ser, arguments, message, tiny_encoder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    status, _, err = ser(*arguments.format(encoder=tiny_encoder).split())
    assert (status, len(err.splitlines())) == (1, 1)
    assert message in err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["train", "evaluate", "inspect"])
def test_help_lists_the_options(ser, command):
    status, out, _ = ser(command, "--help")
    assert (status, "--data_folder" in out) == (0, True)


def test_help_and_mistakes_do_not_wait_for_torch(python):
    script = """
import contextlib, sys
import ser_plugins.audio
from ser_plugins.cli import main
for words in ("--help", "train cross_fusion --manifest no.csv", "predict --model no no.wav",
              "evaluate --model no --corpus demo"):
    with contextlib.suppress(SystemExit):
        main(words.split())
print("torch" in sys.modules)
"""
    assert python("-c", script).splitlines()[-1] == "False"
