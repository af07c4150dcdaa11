import csv
import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ser_plugins.audio import read_audio
from ser_plugins.corpora import make_folds
from ser_plugins.evaluation.training_clips import (
    TRAINING_CLIPS,
    count_trained_on,
    save_training_clips,
)
from ser_plugins.inference.location import read_about
from tests.audio.sounds import RATE, encode, write


@pytest.fixture
def evaluate(ser, run, tmp_path):
    def call(manifest, *options, model=run.model):
        folder = tmp_path / "scores"
        arguments = ("--model", model, "--manifest", manifest, "--output_folder", folder)
        status, _, err = ser("evaluate", *arguments, *options)
        return json.loads((folder / "metrics.json").read_text()) if status == 0 else err

    return call


def test_the_test_speakers_get_the_runs_own_scores(evaluate, run, demo, write_manifest):
    trained = json.loads(run.metrics.read_text())
    tested = [clip for clip in demo.clips if clip.speaker in trained["folds"][0]["test_speakers"]]
    metrics = evaluate(write_manifest(tested))
    for name in ("ua", "wa", "macro_f1", "log_loss"):
        assert metrics[name] == pytest.approx(trained[name], abs=1e-3)
    assert "The model was trained on synthetic audio." in metrics["notes"]
    assert (metrics["trained_on"], metrics["speaker_independent"]) == (0, None)


def test_copies_of_training_clips_are_counted(ser, run, demo, write_manifest, tmp_path):
    (fold,) = make_folds(demo)
    renamed = shutil.copy(fold.train[0].path, tmp_path / "renamed.wav")
    coded = [
        encode(tmp_path / f"{number}.mp3", "libmp3lame", read_audio(clip.path), RATE)
        for number, clip in enumerate((fold.train[3], fold.valid[0], fold.test[0]))
    ]
    manifest = write_manifest(replace(fold.test[0], path=path) for path in (renamed, *coded))
    log = ser("evaluate", "--model", run.path, "--manifest", manifest, "--output_folder", tmp_path)[
        2
    ]
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["trained_on"], metrics["speaker_independent"]) == (3, False)
    for text in (log, (tmp_path / "report.html").read_text("utf-8")):
        assert "trained on 3 of these 4 clips" in text


def test_a_model_that_is_passed_on_says_nothing_of_its_clips(evaluate, run, few_clips, tmp_path):
    metrics = evaluate(few_clips, model=shutil.copytree(run.model, tmp_path / "model"))
    assert metrics["trained_on"] is None
    assert metrics["notes"][0].startswith("It is unknown whether the model was trained on")


def test_only_a_models_own_sound_record_is_used(run, classifier, demo, tmp_path):
    model, about = shutil.copytree(run.model, tmp_path / "model"), classifier.about
    save_training_clips(model, read_about(model), demo, make_folds(demo, "kfold"))
    assert count_trained_on(model / "export.onnx", about, demo.clips) == len(demo.clips)
    assert count_trained_on(model, about | {"log_loss": 0.1}, demo.clips) is None
    (record := tmp_path / TRAINING_CLIPS).write_bytes(record.read_bytes()[:5000])
    assert count_trained_on(model, about, demo.clips) is None


def test_each_channel_is_scored_alone_and_reads_back(evaluate, classifier, demo, tmp_path):
    sides = [read_audio(clip.path)[:RATE] for clip in (demo.clips[0], demo.clips[-1])]
    write(tmp_path / "call.wav", np.stack(sides, axis=1))
    (manifest := tmp_path / "a.csv").write_text(
        "path,label,channel\ncall.wav,sad,1\ncall.wav,sad,2"
    )
    expected = -np.mean([np.log(classifier.predict(side, RATE).scores["sad"]) for side in sides])
    assert evaluate(manifest)["log_loss"] == pytest.approx(expected, abs=1e-3)
    again = shutil.copy(tmp_path / "scores/predictions.csv", tmp_path)
    assert evaluate(again, "--overwrite")["log_loss"] == pytest.approx(expected, abs=1e-3)


def test_a_damaged_clip_is_scored_and_listed(evaluate, demo, write_manifest, tmp_path):
    (cut := tmp_path / "cut.wav").write_bytes(demo.clips[0].path.read_bytes()[:-6000])
    metrics = evaluate(write_manifest([replace(demo.clips[0], path=cut), demo.clips[1]]))
    (damaged,) = metrics["damaged"]
    assert (metrics["clips"], damaged["path"]) == (2, str(cut))
    rows = csv.DictReader((tmp_path / "scores/predictions.csv").read_text().splitlines())
    assert {row["warning"] for row in rows} == {"", damaged["warning"]}


def test_labels_match_by_name_and_the_rest_are_named(evaluate, demo, write_manifest, tmp_path):
    names = ["Anger", "SAD", "bored"]
    clips = [replace(clip, label=name) for clip, name in zip(demo.clips, names, strict=False)]
    metrics = evaluate(write_manifest(clips))
    rows = csv.DictReader((tmp_path / "scores/predictions.csv").read_text().splitlines())
    assert sorted(row["label"] for row in rows) == ["angry", "sad"]
    assert metrics["left_out"] == [
        {"path": str(clips[2].path), "reason": "the model has no label bored"}
    ]
    assert "Clips left out because the model lacks their label: bored (1)." in metrics["notes"]


def test_a_degradation_is_applied_and_recorded(evaluate, few_clips):
    clean = evaluate(few_clips)
    noisy = evaluate(few_clips, "--overwrite", "--degrade", "babble")
    assert (clean["degrade"], noisy["degrade"]) == (None, "babble")
    assert noisy["log_loss"] != clean["log_loss"]


def test_no_shared_label_is_explained(evaluate, demo, write_manifest):
    assert "--merge_labels" in evaluate(write_manifest([replace(demo.clips[0], label="x")]))


@pytest.mark.parametrize("part", ["test", "valid"])
def test_split_data_is_scored_on_its_held_out_part(evaluate, demo, tmp_path, part):
    rows = [f"{demo.clips[0].path},sad,train", f"{demo.clips[1].path},sad,{part}"]
    (manifest := tmp_path / "split.csv").write_text("\n".join(["path,label,split", *rows]))
    metrics = evaluate(manifest)
    assert (metrics["clips"], metrics["left_out"][0]["reason"]) == (1, "in the train split")


def test_results_are_not_overwritten_unasked_and_a_run_never(evaluate, ser, run, few_clips):
    first = evaluate(few_clips)
    assert "--overwrite" in evaluate(few_clips)
    assert evaluate(few_clips, "--overwrite") == first
    data = ("--manifest", few_clips, "--output_folder", run.path, "--overwrite")
    assert "holds a training run" in ser("evaluate", "--model", run.model, *data)[2]


def test_a_run_that_died_in_its_first_fold_is_not_written_into(evaluate, run, few_clips, tmp_path):
    (folder := tmp_path / "scores").mkdir()
    shutil.copy(run.path / "run.json", folder)
    assert "holds a training run" in evaluate(few_clips, "--overwrite")
    assert [path.name for path in folder.iterdir()] == ["run.json"]


def test_an_evaluation_has_intervals_and_a_report(evaluate, few_clips, tmp_path):
    metrics = evaluate(few_clips)
    assert (metrics["intervals"]["speakers"], metrics["model"]["data"]) == (4, "demo")
    page = (tmp_path / "scores/report.html").read_text("utf-8")
    assert f"{metrics['ua']:.1%}" in page
    assert "The model was trained on synthetic audio." in page


def test_an_unknown_degradation_is_refused(evaluate, few_clips):
    assert "choose from noise, babble" in evaluate(few_clips, "--degrade", "rain")


def test_a_stretch_is_scored_alone(evaluate, classifier, demo, tmp_path):
    path = demo.clips[0].path
    (manifest := tmp_path / "a.csv").write_text(f"path,label,start,end\n{path},sad,0.2,0.9")
    likelihood = classifier.predict(path, start=0.2, end=0.9).scores["sad"]
    assert evaluate(manifest)["log_loss"] == pytest.approx(-math.log(likelihood), abs=1e-3)


def test_an_exported_model_gets_its_folders_scores(evaluate, ser, run, few_clips, tmp_path):
    assert ser("export", "--model", run.model, "--output", tmp_path / "model.onnx")[0] == 0
    exported = evaluate(few_clips, model=tmp_path / "model.onnx")
    folder = evaluate(few_clips, "--overwrite")
    assert exported["log_loss"] == pytest.approx(folder["log_loss"], abs=1e-3)
    assert (exported["model"], exported["notes"][1:]) == (folder["model"], folder["notes"][1:])
    assert exported["trained_on"] is None
