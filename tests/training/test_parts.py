"""What a run says of its probe and its fusion, and which of them its model keeps."""

import numpy as np
import pytest
from safetensors.torch import load_file

from ser_plugins import EmotionClassifier
from ser_plugins.errors import SettingsError
from ser_plugins.storage import read_json

FIGURES = ("ua", "wa", "macro_f1", "ece", "log_loss")


def same_figures(one, other):
    return all(one[name] == pytest.approx(other[name], abs=1e-5) for name in FIGURES)


@pytest.fixture(scope="module")
def probe_run(train):
    return train(epochs=0)


def test_the_probes_part_is_what_the_probe_scores_in_a_run_of_its_own(run, probe_run):
    both, alone = read_json(run.metrics), read_json(probe_run.metrics)
    assert list(both["parts"]) == ["probe", "fusion"]
    assert list(alone["parts"]) == ["probe"]
    assert same_figures(both["parts"]["probe"], alone)
    assert same_figures(alone["parts"]["probe"], alone)
    assert not same_figures(both["parts"]["probe"], both)


@pytest.mark.parametrize(("share", "part"), [(0, "probe"), (1, "fusion")])
def test_a_part_with_the_whole_share_scores_as_the_whole_model(train, few_clips, share, part):
    run = train(manifest=few_clips, protocol="kfold", folds=2, calibrate=True, fusion_share=share)
    metrics = read_json(run.metrics)
    assert same_figures(metrics["parts"].pop(part), metrics)
    (other,) = metrics["parts"].values()
    assert not same_figures(other, metrics)


def test_the_log_ends_with_each_part_and_the_report_shows_them(train, few_clips, caplog):
    caplog.set_level("INFO", "ser_plugins")
    run = train(manifest=few_clips)
    metrics, page = read_json(run.metrics), (run.path / "report.html").read_text("utf-8")
    ending = (run.path / "log.txt").read_text().rpartition("Test result")[2]
    rows = {f"{name} alone": own for name, own in metrics["parts"].items()}
    for name, own in (rows | {"whole model": metrics}).items():
        assert f"the {name}: UA {own['ua']:.1%}, log loss {own['log_loss']:.3f}" in ending
        assert f"{own['log_loss']:.3f}" in page.partition(f"The {name}")[2].partition("</tr>")[0]


def test_a_repeated_run_reads_its_parts_from_its_folds(train, few_clips):
    run = train(manifest=few_clips)
    before = read_json(run.metrics)["parts"]
    run.metrics.unlink()
    assert read_json(train(manifest=few_clips, output_folder=run.path).metrics)["parts"] == before


def test_a_new_fuser_changes_the_fusions_part_alone(train, run):
    other = train(epochs=2, fuser="!new:ser_plugins.fusion.Concatenation {width: 8}")
    ours, theirs = (read_json(each.metrics)["parts"] for each in (run, other))
    assert same_figures(ours["probe"], theirs["probe"])
    assert not same_figures(ours["fusion"], theirs["fusion"])


def test_without_a_probe_there_are_no_parts(train, few_clips):
    assert "parts" not in read_json(train(manifest=few_clips, probe=None).metrics)


def test_no_epoch_before_min_epochs_is_kept_or_counts_against_patience(train, few_clips):
    run = train(manifest=few_clips, epochs=9, min_epochs=3, patience=2, lr=0, fusion_share=0)
    (fold,) = read_json(run.metrics)["folds"]
    assert (fold["history"][-1]["epoch"], fold["epochs"]) == (5, 3)


def test_a_run_that_keeps_epoch_0_says_why_the_fusion_has_no_score(train, few_clips):
    run = train(manifest=few_clips, min_epochs=0, lr=0, fusion_share=0)
    assert list(read_json(run.metrics)["parts"]) == ["probe"]
    assert "kept epoch 0 in 1 of 1 folds" in (run.path / "log.txt").read_text()
    assert "No trained fusion was kept" in (run.path / "report.html").read_text("utf-8")


def test_the_default_model_holds_a_trained_fusion(classifier):
    assert not classifier.recognizer.probe_decides_alone


def test_with_no_epochs_the_saved_model_is_the_probe_that_was_tested(probe_run, demo):
    names = load_file(probe_run.model / "model.safetensors")
    kept = {name.split(".")[0] for name in names if ".extractor." not in name}
    assert kept == {"probe", "familiarity", "level", "projection"}
    model = EmotionClassifier.from_hparams(probe_run.model)
    assert not [name for name, w in model.recognizer.named_parameters() if w.requires_grad]
    tested = read_json(probe_run.path / "folds/1.json")["test"]
    clip = next(clip for clip in demo.clips if clip.digest == tested["digests"][0])
    outputs = model.recognizer.run(model.load_audio(clip.path))
    np.testing.assert_allclose(outputs["posteriors"][0], tested["probabilities"][0], atol=0.02)
    np.testing.assert_allclose(outputs["distance"][0], tested["distances"][0], rtol=0.02)


def test_a_model_with_no_fuser_is_not_trained(train, few_clips):
    with pytest.raises(SettingsError, match="give --epochs 0"):
        train(manifest=few_clips, fuser=None)
    with pytest.raises(SettingsError, match="a fuser or a probe"):
        train(manifest=few_clips, fuser=None, probe=None)
