import shutil

import pytest

from ser_plugins.storage import read_json, write_json


@pytest.fixture
def refusal(ser, tmp_path):
    """The one-line error for these members and options. Nothing may have been written."""

    def call(*arguments):
        output = tmp_path / "output"
        status, _, errors = ser(
            "train", "ensemble", "--output_folder", output, "--members", *arguments
        )
        assert status == 1 and not output.exists()
        assert errors.splitlines()[-1].startswith("Error: ")
        return errors.splitlines()[-1]

    return call


@pytest.fixture
def member(experts, tmp_path):
    """A copy of a finished run, to spoil."""
    return shutil.copytree(experts[1], tmp_path / "member")


def test_too_few_repeated_and_unknown_members(refusal, experts, tmp_path):
    assert "two members or more" in refusal(experts[0])
    assert "twice" in refusal(experts[0], f"{experts[0]}/.")
    assert "twice" in refusal(experts[0], experts[0] / "model")
    assert "neither the output folder of a run nor" in refusal(experts[0], tmp_path / "typo")
    assert "train that ensemble first" in refusal(experts[0], "ensemble")


def test_an_unfinished_run(refusal, experts, member):
    (member / "metrics.json").unlink()
    assert f"{member} has not finished" in refusal(experts[0], member)


def test_a_run_without_its_fold_predictions(refusal, experts, member):
    shutil.rmtree(member / "folds")
    assert "lost its predictions for fold 1" in refusal(experts[0], member)


def test_other_labels(refusal, experts, kfold_runs):
    message = refusal(experts[0], kfold_runs[0])
    assert "other labels (angry, sad) than this data (angry, happy, neutral, sad)" in message


def test_another_split_names_the_option(refusal, kfold_runs):
    message = refusal(*kfold_runs, "--protocol", "loso")
    assert "run with --protocol kfold --folds 2, and the ensemble with --protocol loso" in message


def test_a_member_that_trained_on_a_test_speaker(refusal, train, experts, small_corpus):
    other = train("expert2_gru", data_folder=small_corpus, split_seed=1)
    (fold,), (their_fold,) = (
        read_json(run / "metrics.json")["folds"] for run in (experts[0], other.path)
    )
    speaker = min(set(fold["test_speakers"]) - set(their_fold["test_speakers"]))
    message = refusal(experts[0], other.path)
    assert f"trained on {speaker}, a test speaker of fold 1" in message
    assert "--split_seed 1" in message


def test_a_test_speaker_among_its_validation_speakers(refusal, experts, member):
    metrics = read_json(member / "metrics.json")
    metrics["folds"][0]["valid_speakers"] += metrics["folds"][0]["test_speakers"]
    write_json(member / "metrics.json", metrics)
    assert "a test speaker of fold 1" in refusal(experts[0], member)


def test_other_clips(refusal, experts, small_corpus, tmp_path):
    fewer = shutil.copytree(small_corpus, tmp_path / "fewer")
    min(fewer.iterdir()).unlink()
    assert "24 clips) differ from these" in refusal(*experts, "--data_folder", fewer)


def test_rules_that_cannot_be_used(refusal, experts):
    assert "choose from weighted_vote," in refusal(*experts, "--rule", "best")
    assert "needs the three experts" in refusal(*experts[:2], "--rule", "first_scheme")


def test_a_member_is_never_overwritten(ser, experts, member):
    before = (member / "metrics.json").read_bytes()
    options = ["--members", experts[0], member, "--output_folder", member, "--overwrite"]
    status, _, errors = ser("train", "ensemble", *options)
    assert status == 1 and "is a member" in errors
    assert (member / "metrics.json").read_bytes() == before


def test_a_members_yaml_is_not_evaluated(train, experts, member, small_corpus, tmp_path):
    planted = tmp_path / "planted"
    text = f"corpus: !apply:os.mkdir [{planted}]\nlayout: !applyref:os.mkdir [{planted}]\n"
    (member / "hyperparams.yaml").write_text(text)
    data = read_json(experts[0] / "metrics.json")
    run = train("ensemble", members=[member, experts[0]], data_folder=small_corpus)
    assert read_json(run.metrics)["clips"] == data["clips"]
    assert not planted.exists()
