import csv
import json
import os
import random
import shutil
import sys
from dataclasses import replace

import pytest
import soundfile
import torch
from filelock import FileLock
from safetensors.torch import load_file

from ser_plugins import EmotionClassifier
from ser_plugins.audio import read_audio
from ser_plugins.errors import DataError, ModelError, SettingsError
from ser_plugins.training import experiment
from ser_plugins.training.brain import EmotionBrain
from ser_plugins.training.hparams import Hparams
from ser_plugins.training.migration import LATER_SETTINGS


def metrics(run):
    return json.loads(run.metrics.read_text())


def predictions(run):
    return list(csv.DictReader(run.predictions.read_text().splitlines()))


def weights(run):
    return load_file(run.model / "model.safetensors")


def assert_same_weights(run, other):
    torch.testing.assert_close(weights(run), weights(other), atol=0, rtol=0)


def test_a_run_learns_and_writes_its_outputs(run):
    rows, scores = predictions(run), metrics(run)
    labels = ["angry", "happy", "neutral", "sad"]
    assert [*rows[0]] == ["path", "fold", "speaker", "label", "predicted"] + [
        f"p_{label}" for label in labels
    ] + ["unfamiliar"]
    assert scores["wa"] == pytest.approx(
        sum(r["label"] == r["predicted"] for r in rows) / len(rows)
    )
    first, last = (row["train_loss"] for row in scores["folds"][0]["history"][-2:])
    assert last < first
    assert {row["speaker"] for row in rows} == set(scores["folds"][0]["test_speakers"])
    assert scores["enrolment"].keys() == {"5 clips", "neutral clips"}
    assert not run.checkpoints.exists()


def test_the_log_the_metrics_and_the_model_say_that_the_demo_is_synthetic(run, classifier):
    assert "synthetic" in (run.path / "log.txt").read_text()
    assert metrics(run)["synthetic"] is classifier.about["synthetic"] is True


@pytest.mark.parametrize(("options", "count"), [({"folds": 2}, 2), ({"protocol": "loso"}, 4)])
def test_cross_validation_tests_each_clip_once_on_unseen_speakers(train, few_clips, options, count):
    run = train(manifest=few_clips, **{"protocol": "kfold"} | options)
    assert len({row["path"] for row in predictions(run)}) == len(predictions(run)) == 8
    assert len(metrics(run)["folds"]) == count
    for fold in metrics(run)["folds"]:
        speakers = fold["train_speakers"] + fold["valid_speakers"] + fold["test_speakers"]
        assert sorted(speakers) == ["f1", "f2", "m1", "m2"]


def test_the_test_speakers_have_no_say_in_the_model(train, run, demo, write_manifest, tmp_path):
    tested = metrics(run)["folds"][0]["test_speakers"]
    swap = {"angry": "sad", "sad": "angry", "happy": "neutral", "neutral": "happy"}

    def alter(clip):
        soundfile.write(path := tmp_path / clip.path.name, read_audio(clip.path), 11_025)
        return replace(clip, path=path, label=swap[clip.label])

    clips = [alter(clip) if clip.speaker in tested else clip for clip in demo.clips]
    other = train(manifest=write_manifest(clips), epochs=2)
    assert metrics(other)["log_loss"] != metrics(run)["log_loss"]
    assert_same_weights(run, other)


def test_shuffling_the_manifest_changes_nothing(train, run, demo, write_manifest):
    shuffled = random.Random(0).sample(demo.clips, len(demo.clips))
    other = train(manifest=write_manifest(shuffled), epochs=2)
    assert predictions(other) == predictions(run)


def test_the_seed_matters_and_leaves_the_speakers_alone(train, run):
    other = train(epochs=2, seed=1)
    assert predictions(other) != predictions(run)
    assert metrics(other)["folds"][0]["test_speakers"] == metrics(run)["folds"][0]["test_speakers"]


def test_training_stops_early_and_keeps_the_probe_if_nothing_beats_it(train, few_clips):
    run = train(manifest=few_clips, epochs=9, min_epochs=0, patience=2, lr=0, fusion_share=0)
    (fold,) = metrics(run)["folds"]
    assert ([row["epoch"] for row in fold["history"]], fold["epochs"]) == ([0, 1, 2], 0)


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "variant",
    [
        {"overwrite": True, "views": 2, "one_view_per_epoch": True},
        {
            "protocol": "kfold",
            "folds": 2,
            "probe": None,
            "weight_averaging": 0.5,
            "calibrate": True,
        },
    ],
)
def test_a_killed_run_resumes_to_the_unbroken_result(
    train, few_clips, tmp_path, monkeypatch, variant
):
    options = {"manifest": few_clips, "epochs": 3} | variant
    steps, fit_batch = [], EmotionBrain.fit_batch

    def counted(brain, batch):
        steps.append(None)
        if len(steps) in fatal_steps:
            raise Killed
        return fit_batch(brain, batch)

    monkeypatch.setattr(EmotionBrain, "fit_batch", counted)
    fatal_steps = []
    unbroken = train(**options)
    total = len(steps)
    steps.clear()
    fatal_steps = [2, total // 2 + 3, total + 2]
    for _ in fatal_steps:
        with pytest.raises(Killed):
            train(**options, output_folder=tmp_path)
    resumed = train(**options, output_folder=tmp_path)
    assert len(steps) == total + len(fatal_steps)  # no finished step was taken again
    assert metrics(resumed) == metrics(unbroken)
    assert_same_weights(resumed, unbroken)


def test_a_changed_run_neither_resumes_nor_overwrites_unasked(train, run, few_clips, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    for change, named in (({"lr": 0.1}, "lr"), ({"manifest": few_clips}, "data")):
        with pytest.raises(SettingsError, match=f"different {named}"):
            train(epochs=2, output_folder=folder, **change)
    assert (folder / "metrics.json").read_text() == run.metrics.read_text()
    replaced = train(manifest=few_clips, output_folder=folder, overwrite=True)
    assert EmotionClassifier.from_hparams(replaced.model).labels == ["angry", "sad"]
    assert (folder / "notes.txt").read_text() == "mine"


def test_only_a_finished_run_outlives_a_change_of_augmentation(train, few_clips, monkeypatch):
    options = {"manifest": few_clips, "views": 2, "epochs": 0, "refit": False}
    run = train(**options)
    monkeypatch.setattr("ser_plugins.training.trainer.AUGMENTATION_VERSION", -1)
    train(**options, output_folder=run.path).metrics.unlink()
    with pytest.raises(SettingsError, match="different augmentation"):
        train(**options, output_folder=run.path)


def test_repeating_a_finished_run_from_its_own_file_changes_no_record(train, few_clips):
    run = train(manifest=few_clips, views=2, epochs=0, refit=False)
    before = run.identity(), metrics(run)
    experiment.train(Hparams(run.hyperparams))
    assert (run.identity(), metrics(run)) == before


def test_a_run_of_the_first_format_is_taken_up(train, steady, few_clips, tmp_path):
    run = train(steady, manifest=few_clips)
    folder = shutil.copytree(run.path, tmp_path / "run")
    record, fold = (
        json.loads((folder / name).read_text()) for name in ("run.json", "folds/1.json")
    )
    identity = {
        key: value for key, value in record["identity"].items() if key not in LATER_SETTINGS
    }
    (folder / "run.json").write_text(json.dumps({"format": 1, "identity": identity}))
    del fold["temperature"]
    (folder / "folds/1.json").write_text(json.dumps(fold))
    assert metrics(train(steady, manifest=few_clips, output_folder=folder)) == metrics(run)


def test_a_folder_that_is_not_ours_is_left_alone(train, few_clips, tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(SettingsError, match="is not a run"):
        train(manifest=few_clips, output_folder=tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_two_runs_cannot_share_a_folder(train, few_clips, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(SettingsError, match="another run"):
        train(manifest=few_clips, output_folder=tmp_path)


def test_bad_files_are_found_before_anything_is_written(train, demo, write_manifest, tmp_path):
    (bad := tmp_path / "bad.wav").write_text("not audio")
    manifest = write_manifest([*demo.clips, replace(demo.clips[0], path=bad)])
    with pytest.raises(DataError, match=r"bad\.wav"):
        train(manifest=manifest, output_folder=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_diverging_run_says_so(train, few_clips):
    with pytest.raises(SettingsError, match="lower --lr"):
        train(manifest=few_clips, lr=1e30, epochs=4)


def test_gradients_left_over_at_the_end_of_an_epoch_are_used(train, few_clips):
    options = {"manifest": few_clips, "probe": None, "refit": False}
    accumulated, still = train(**options, grad_accumulation_factor=5), train(**options, lr=0)
    assert not torch.equal(weights(accumulated)["emotion.bias"], weights(still)["emotion.bias"])


def test_a_runs_own_hyperparams_take_options_and_no_leave_to_overwrite(train, few_clips):
    run = train(manifest=few_clips, epochs=0, overwrite=True)
    again = Hparams(run.hyperparams, {"lr": "0.1"})
    assert again.build("opt_class").keywords["lr"] == 0.1
    assert (again.settings.manifest, again.settings.overwrite) == ((few_clips,), False)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf_8_reaches_the_results(train, demo, tmp_path):
    for number, clip in enumerate(demo.clips[:8]):
        (folder := tmp_path / clip.label).mkdir(exist_ok=True)
        shutil.copy(clip.path, folder / os.fsdecode(b"\xe4rger%d.wav" % number))
    (stray := folder / os.fsdecode(b"\xe4rger.txt")).touch()
    run = train(data_folder=tmp_path, epochs=0)
    assert "rger" in predictions(run)[0]["path"]
    assert metrics(run)["left_out"] == [
        {"path": str(stray), "reason": "not named like an audio file"}
    ]


def test_fine_tuning_is_one_override_away(train, run, few_clips):
    def first_layer(run):
        name = "encoder.layers.0.attention.q_proj.weight"
        return next(tensor for key, tensor in weights(run).items() if key.endswith(name))

    tuned = train(manifest=few_clips, freeze=False, probe=None, refit=False)
    step = (first_layer(tuned) - first_layer(run)).abs().max()
    assert 0 < step < 2e-5  # one step at encoder_lr, not at lr


def test_levels_and_fuser_are_chosen_in_yaml_alone(train, few_clips, demo, tmp_path):
    (custom := tmp_path / "custom.yaml").write_text(
        "model: !name:ser_plugins.fusion.FusionNetwork\n"
        "  conditioner: !new:ser_plugins.audio.conditioning.Conditioner\n"
        "  levels: {cepstrum: !new:ser_plugins.levels.MfccLevel {hidden: 4}}\n"
        "  fuser: !new:ser_plugins.fusion.Concatenation {width: 3}\n"
        "opt_class: !name:torch.optim.Adam\n"
    )
    model = EmotionClassifier.from_hparams(train(custom, manifest=few_clips).model)
    assert model.encode_batch(model.load_audio(demo.clips[0].path)).shape == (1, 1, 2 * 3 + 2)
    with pytest.raises(ModelError, match="cannot enrol"):
        model.enroll([demo.clips[0].path])


def test_an_untrained_gender_head_gets_no_figure(train, few_clips):
    trained, untrained = (
        json.loads(train(manifest=few_clips, **options).metrics.read_text())
        for options in ({"probe": "none"}, {"epochs": 0})
    )
    assert "gender_ua" in trained
    assert "gender_ua" not in untrained
