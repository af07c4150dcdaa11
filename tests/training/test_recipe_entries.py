"""What a SpeechBrain user adds to an hparams file: a Brain, a scheduler, a logger, augmentation."""

import copy
import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file
from speechbrain.nnet import schedulers

from ser_plugins.audio import read_audio
from ser_plugins.errors import SettingsError
from ser_plugins.training import experiment
from ser_plugins.training.annealing import Annealing
from ser_plugins.training.augmentation import Augmentation
from ser_plugins.training.brain import EmotionBrain
from ser_plugins.training.cache import FeatureCache
from ser_plugins.training.hparams import NETWORK_ENTRIES, Hparams, built_in_hparams
from ser_plugins.training.trainer import check_entries

MANUAL = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")


def example(word):
    (block,) = [text for text in re.findall(r"```\w+\n(.*?)```", MANUAL, re.S) if word in text]
    return block


@pytest.fixture
def extended(steady, tmp_path):
    """`extended(*lines)`: the small hparams file, with further entries."""

    def write(*lines):
        (path := tmp_path / "mine.yaml").write_text("\n".join([steady.read_text(), *lines]))
        return path

    return write


def test_the_manuals_brain_and_logger(train, extended, few_clips, tmp_path, monkeypatch, capsys):
    (tmp_path / "focal.py").write_text(example("class FocalBrain"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    path = extended(example("brain: !name"), example("FileTrainLogger"))
    runs = [
        train(path, manifest=few_clips, refit=False, output_folder=None),
        train(path, manifest=few_clips, refit=False, focal_gamma=0),
    ]
    focal, plain = (run.read_metrics()["folds"][0]["history"][0]["train_loss"] for run in runs)
    assert focal < plain / 2
    assert "epoch 1: focal loss 0." in capsys.readouterr().out
    epoch, test = (runs[0].path / "train_log.txt").read_text().splitlines()
    assert epoch.startswith(f"fold: 1, epoch: 1, lr: 1.00e-01 - train loss: {focal:.2e} - valid ua")
    assert " - test ua: " in test
    assert runs[0].identity()["focal_gamma"] == 2 and "train_logger" not in runs[0].identity()


class Forgetful(EmotionBrain):
    def on_stage_start(self, stage, epoch=None):
        pass


def test_a_hook_that_skips_super_is_named(train, steady, few_clips, monkeypatch):
    monkeypatch.setattr("ser_plugins.training.brain.Forgetful", Forgetful, raising=False)
    with pytest.raises(SettingsError, match="Forgetful must call super"):
        train(steady, manifest=few_clips, brain="!name:ser_plugins.training.brain.Forgetful")


def test_a_schedule_starts_anew_in_each_fit_and_resumes(
    train, extended, few_clips, tmp_path, monkeypatch
):
    scheduler = "NewBobScheduler {initial_value: 0.1, improvement_threshold: 9}"
    path = extended(f"lr_annealing: !new:speechbrain.nnet.schedulers.{scheduler}")
    rates, step = [], EmotionBrain.optimizers_step

    def watched(brain):
        step(brain)
        rates.append(brain.optimizer.param_groups[0]["lr"])
        if len(rates) == fatal_step:
            raise KeyboardInterrupt

    monkeypatch.setattr(EmotionBrain, "optimizers_step", watched)
    monkeypatch.setattr("ser_plugins.training.progress.Progress._rank_by", lambda _, r: r["epoch"])
    options, fatal_step = {"manifest": few_clips, "epochs": 3}, None
    unbroken = train(path, **options)
    expected = [0.1, 0.1, 0.05]
    assert rates == pytest.approx(expected * 2)
    rates.clear()
    fatal_step = 5
    with pytest.raises(KeyboardInterrupt):
        train(path, **options, output_folder=tmp_path / "run")
    resumed = train(path, **options, output_folder=tmp_path / "run")
    assert rates[5:] == pytest.approx(expected[1:])
    weights = [load_file(run.model / "model.safetensors") for run in (resumed, unbroken)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("scheduler", "rate"),
    [
        (schedulers.LinearScheduler(1, 0, epoch_count=5), 0.5),
        (schedulers.StepScheduler(1, decay_factor=0.5, decay_drop=1), 0.125),
        (schedulers.ReduceLROnPlateau(patience=0, dont_halve_until_epoch=0), 0.5),
        (schedulers.NoamScheduler(0.8, n_warmup_steps=4), 0.4),
        (schedulers.CyclicLRScheduler(0, 1, step_size=8), 0.25),
        (schedulers.WarmCoolDecayLRSchedule(1, warmup=10, cooldown=1, total_steps=99), 0.2),
    ],
)
def test_each_kind_of_scheduler_resumes_and_keeps_the_encoders_ratio(scheduler, rate):
    groups = [{"params": [torch.zeros(1)], "lr": lr} for lr in (1, 0.01)]
    optimizer, state = torch.optim.SGD(groups), None
    for epoch in (1, 2):
        annealing = Annealing(copy.deepcopy(scheduler), optimizer)
        if state:  # as in a resumed run
            annealing.load_state_dict(state)
        annealing.before_step()
        annealing.end_epoch(epoch, [{"epoch": epoch, "valid": {"log_loss": epoch}}])
        state = annealing.state_dict()
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([rate, rate / 100])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("lr_anealing: 3", "nothing uses `lr_anealing` .* did you mean `lr_annealing`"),
        ("place: a\npretrainer: !ref <place>", "nothing uses `place`"),
        (example("SpeedPerturb"), "nothing uses `wav_augment` .* --views 2"),
        ("views: 2\nwav_augment: [speed]", "wav_augment takes a list"),
        ("lr_annealing: !name:torch.optim.lr_scheduler.StepLR", "lr_annealing takes"),
        ("brain: !name:speechbrain.Brain", "subclass of EmotionBrain"),
        ("dataloader_options: {shuffle: false}", "dataloader_options.shuffle"),
        ("dataloader_options: {batch_size: 3}", "!ref <batch_size>"),
        ("epochs: 2\nnumber_of_epochs: 3", "epochs is 2 and number_of_epochs is 3"),
    ],
)
def test_no_entry_is_ignored(extended, few_clips, tmp_path, lines, message):
    options = {"manifest": str(few_clips), "output_folder": str(tmp_path / "run")}
    with pytest.raises(SettingsError, match=message):
        experiment.train(Hparams(extended(lines), options))
    assert not (tmp_path / "run").exists()


def test_entries_are_used_through_references_and_aliases(extended):
    lines = ["a: {b: 1}", "seed: !ref <a[b]> + 1", "c: &c {num_workers: 0}"]
    Hparams(extended(*lines, "dataloader_options: {<<: *c}")).refuse_unused(NETWORK_ENTRIES)
    for name in built_in_hparams().keys() - {"ensemble", "ensemble_paper"}:
        Hparams(name).refuse_unused(NETWORK_ENTRIES)


def test_an_option_may_put_entries_out_of_use_but_must_be_used_itself(train, hparams, few_clips):
    options = {"fuser": "!new:ser_plugins.fusion.Concatenation", "views": 1}
    run = train(manifest=few_clips, epochs=0, refit=False, **options)
    Hparams(run.hyperparams).refuse_unused(NETWORK_ENTRIES)
    with pytest.raises(SettingsError, match="nothing uses `target`"):
        hparams(target="mfcc", **options).refuse_unused(NETWORK_ENTRIES)


def test_the_two_names_of_a_setting_are_one(extended):
    path = extended("number_of_epochs: 7", "patience: !ref <number_of_epochs>")
    assert Hparams(path).settings.epochs == 7
    ours, theirs = (Hparams(path, {name: "3"}) for name in ("epochs", "number_of_epochs"))
    assert ours.identity() == theirs.identity()
    assert (ours.settings.epochs, ours.settings.patience) == (3, 3)
    assert Hparams("expert2_gru", {"weight_averaging": "0.5"}).values["averaging"] == 0.5


def test_dataloader_options_reach_the_loader(train, extended, few_clips, monkeypatch):
    workers, start = [], EmotionBrain.on_fit_start
    monkeypatch.setattr(
        EmotionBrain,
        "on_fit_start",
        lambda b: workers.append(b.train_batches.num_workers) or start(b),
    )
    path = extended("dataloader_options: {num_workers: 1, shuffle: true, batch_size: 32}")
    train(path, manifest=few_clips, refit=False)
    assert workers == [1]


def test_debug_tries_a_few_clips_beside_the_run(train, steady, tmp_path):
    options = {"protocol": "kfold", "epochs": 9, "batch_size": 2, "output_folder": tmp_path}
    metrics = json.loads(train(steady, debug=True, **options).metrics.read_text())
    assert [path.name for path in tmp_path.iterdir()] == ["debug"]
    assert [len(fold["history"]) for fold in metrics["folds"]] == [2]
    assert len((tmp_path / "debug" / "predictions.csv").read_text().splitlines()) == 1 + 4
    assert "--debug" in metrics["notes"][-1]


def test_the_built_in_steps_are_those_of_a_file_that_names_none():
    assert "wav_augment" in (hparams := Hparams("cross_fusion")).values
    assert "wav_augment" not in hparams.identity()
    assert Augmentation.from_hparams(hparams) == Augmentation()


def test_a_noise_folder_is_taken_as_typed_and_its_files_name_the_views(tmp_path, monkeypatch):
    def key():
        return Augmentation.from_hparams(Hparams("cross_fusion_fast", options)).key

    monkeypatch.chdir(tmp_path)
    options = {"noise_folder": "007"}
    Path("007").mkdir()
    soundfile.write("007/fan.wav", np.ones(800) / 4, 8000)
    before = key()
    soundfile.write("007/street.wav", np.ones(800) / 4, 8000)
    assert key() != before
    with pytest.raises(SettingsError, match="nothing uses `noise_folder`"):
        check_entries(Hparams("cross_fusion_fast", options | {"views": "1"}))


def test_speechbrains_steps_are_seeded_by_the_view_and_cached_apart(
    extended, hparams, demo, tmp_path, monkeypatch
):
    def entries(augmentation, threads):
        monkeypatch.setenv("SER_CACHE", str(folder := tmp_path / f"{augmentation.key}-{threads}"))
        torch.set_num_threads(threads)
        FeatureCache(network, augmentation).fill(demo.clips[:2], 3, "cpu", progress=False)
        return {path.name: load_file(path) for path in folder.rglob("*.safetensors")}

    path = extended("views: 3", example("SpeedPerturb"))
    named, before = Augmentation.from_hparams(Hparams(path)), torch.get_num_threads()
    network = hparams(path).call("model", labels=demo.labels)
    try:
        first, again, default = entries(named, 1), entries(named, 2), entries(Augmentation(), 1)
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(first, again, atol=0.05, rtol=0.01)
    assert len(first.keys() & default.keys()) == 2  # the clips themselves


def test_recorded_noise_varies_by_view_and_not_by_order(extended, demo, tmp_path):
    rows = ["ID,duration,wav,wav_format,wav_opts"]
    for hertz in (1000, 3000):
        tone = np.sin(2 * np.pi * hertz * np.arange(16_000) / 16_000)
        soundfile.write(noise := tmp_path / f"{hertz}.wav", tone / 2, 16_000)
        rows.append(f"{hertz},1.0,{noise},wav,")
    (listing := tmp_path / "noise.csv").write_text("\n".join(rows))
    step = f"!new:speechbrain.augment.time_domain.AddNoise {{csv_file: '{listing}'}}"
    hparams = Hparams(extended("views: 2", f"wav_augment: {step}"))
    augmentation, voice = Augmentation.from_hparams(hparams), read_audio(demo.clips[0].path)

    def loudest(view):
        return np.abs(np.fft.rfft(augmentation(voice, "ab", view), 16_000)).argmax()

    tones = [loudest(view) for view in range(8)]
    assert {*tones} == {1000, 3000}
    assert [loudest(view) for view in reversed(range(8))] == tones[::-1]
    listing.write_text("\n".join(rows[:2]))
    assert Augmentation.from_hparams(hparams).key != augmentation.key
