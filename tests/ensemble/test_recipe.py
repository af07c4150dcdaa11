import csv
import io
import json
import shutil
import sys

import pytest
import torch
from speechbrain.inference.classifiers import EncoderClassifier

from ser_plugins import EmotionClassifier
from ser_plugins.audio import read_audio
from ser_plugins.errors import SettingsError
from ser_plugins.storage import read_json, write_json
from ser_plugins.training.trainer import NetworkTrainer
from tests.experts.small import EXPERTS, LABELS

RULES = ["weighted_vote", "first_scheme", "second_scheme", "soft"]


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(NetworkTrainer, "__init__", lambda *_: pytest.fail("a member trained"))


@pytest.fixture
def clip(small_corpus):
    return min(small_corpus.iterdir())


def test_the_run_scores_every_rule_beside_every_member(ensemble, experts):
    metrics = read_json(ensemble.metrics)
    table = metrics["ensemble"]
    assert (list(table["members"]), list(table["rules"])) == (EXPERTS, RULES)
    assert table["rules"]["soft"]["log_loss"] == metrics["log_loss"]
    for name, folder in zip(EXPERTS, experts, strict=True):
        own = read_json(folder / "metrics.json")
        assert table["members"][name]["log_loss"] == own["log_loss"]
        assert len(own["folds"][0]["history"]) == 1  # it was given the ensemble's --epochs


def test_the_run_prints_a_row_for_each_member_and_rule(ser, experts, tmp_path):
    status, _, printed = ser(
        "train", "ensemble", "--members", *experts, "--output_folder", tmp_path
    )
    rows = {line.split()[0]: line.split() for line in printed.splitlines()}
    table = read_json(tmp_path / "metrics.json")["ensemble"]
    assert status == 0
    for name, row in (table["members"] | table["rules"]).items():
        assert rows[name][1] == f"{row['ua']:.1%}"
        assert rows[name][-3:] == [str(count) for count in row["corrects"].values()]


@pytest.mark.parametrize("rule", ["weighted_vote", "second_scheme", "soft"])
def test_the_saved_model_stands_alone_and_repeats_the_test_predictions(
    train, experts, rule, tmp_path, no_training
):
    copies = [shutil.copytree(folder, tmp_path / "runs" / folder.name) for folder in experts]
    run = train("ensemble", members=copies, rule=rule)
    shutil.rmtree(tmp_path / "runs")
    model = EmotionClassifier.from_hparams(run.model)
    with run.predictions.open(encoding="utf-8") as stream:
        row = next(csv.DictReader(stream))
    tested = {label: float(row[f"p_{label}"]) for label in LABELS}
    assert model.predict(row["path"]).scores == pytest.approx(tested, abs=5e-3)
    assert any("openSMILE" in note for note in model.about["notes"])


def test_a_prediction_holds_each_members_own(ensemble, experts, clip):
    model = EmotionClassifier.from_hparams(ensemble.model)
    opinions = model.predict(clip).members
    assert list(opinions) == model.members == EXPERTS
    for opinion, folder in zip(opinions.values(), experts, strict=True):
        own = EmotionClassifier.from_hparams(folder).predict(clip)
        assert (opinion.label, opinion.scores) == (own.label, pytest.approx(own.scores))
    assert model.predict(torch.zeros(16000), 16000).members == {}


def test_recordings_that_run_in_one_batch_keep_their_own_answers(
    ensemble, clip, monkeypatch, batch_as_a_gpu
):
    monkeypatch.setattr(EmotionClassifier, "_scored_together", 3)
    model, samples = EmotionClassifier.from_hparams(ensemble.model), read_audio(clip)
    clips = [samples, 0 * samples, samples[:2000:-1]]
    expected = [model.predict(audio, 16000) for audio in clips]
    sizes = batch_as_a_gpu(seconds=60)
    for found, alone in zip(model.predict_many(clips, 16000), expected, strict=True):
        assert found.scores == pytest.approx(alone.scores, abs=1e-4)
        for name, opinion in alone.members.items():
            assert found.members[name].scores == pytest.approx(opinion.scores, abs=1e-4)
    assert sizes == [2] * len(EXPERTS)


def test_the_stock_classifier_scores_a_padded_batch_like_each_clip_alone(ensemble, clip):
    samples = torch.tensor(read_audio(clip))
    batch = torch.stack([torch.cat([samples, torch.ones_like(samples)]), samples.repeat(2)])
    stock = EncoderClassifier.from_hparams(str(ensemble.model))
    alone = EmotionClassifier.from_hparams(ensemble.model).classify_file(clip)[0]
    torch.testing.assert_close(stock.classify_batch(batch, torch.tensor([0.5, 1]))[0][:1], alone)


def test_predict_shows_the_members_when_asked(ser, ensemble, experts, clip):
    def output(*options):
        status, out, _ = ser("predict", "--model", ensemble.model, clip, *options)
        assert status == 0
        return out

    assert json.loads(output("--format", "jsonl")).keys() == {
        "path",
        "label",
        "scores",
        "unfamiliar",
    }
    opinions = json.loads(output("--members", "--format", "jsonl"))["members"]
    (row,) = csv.DictReader(io.StringIO(output("--members", "--format", "csv")))
    lines = output("--members").splitlines()[1:]
    for name, line in zip(EXPERTS, lines, strict=True):
        assert line.split()[::2] == [opinions[name]["label"], name]
        assert row[f"{name}.label"] == opinions[name]["label"]
        assert float(row[f"{name}.p_sad"]) == opinions[name]["scores"]["sad"]
    status, _, error = ser("predict", "--model", experts[0], clip, "--members")
    assert status == 1 and "is not an ensemble" in error


def test_any_model_can_join_and_the_schemes_then_stand_aside(train, experts, small_corpus, clip):
    fusion = train("cross_fusion", data_folder=small_corpus)
    run = train("ensemble", members=[*experts, fusion.model])
    assert list(read_json(run.metrics)["ensemble"]["rules"]) == ["weighted_vote", "soft"]
    opinions = EmotionClassifier.from_hparams(run.model).predict(clip).members
    own = EmotionClassifier.from_hparams(fusion.model).predict(clip)
    assert opinions["cross_fusion"].scores == pytest.approx(own.scores)


@pytest.mark.parametrize("repeat_the_folder", [True, False])
def test_data_options_are_taken_from_the_members(
    train, kfold_runs, small_corpus, repeat_the_folder, no_training
):
    given = {"data_folder": small_corpus} if repeat_the_folder else {}
    metrics = read_json(train("ensemble", members=kfold_runs, **given).metrics)
    assert (metrics["labels"], len(metrics["folds"])) == (["angry", "sad"], 2)
    assert list(metrics["ensemble"]["members"]) == ["expert2_gru", "expert2_gru#2"]


def test_rules_never_see_the_test_predictions(train, kfold_runs, tmp_path):
    copies = [shutil.copytree(run, tmp_path / str(index)) for index, run in enumerate(kfold_runs)]
    for path in (copies[0] / "folds").iterdir():
        fold = read_json(path)
        fold["test"]["probabilities"] = [row[::-1] for row in fold["test"]["probabilities"]]
        write_json(path, fold)
    honest, altered = (train("ensemble", members=runs) for runs in (kfold_runs, copies))
    assert read_json(honest.metrics)["log_loss"] != read_json(altered.metrics)["log_loss"]
    fits = [[f["valid"] for f in read_json(run.metrics)["folds"]] for run in (honest, altered)]
    assert fits[0] == fits[1]
    weights = [(run.model / "model.safetensors").read_bytes() for run in (honest, altered)]
    assert weights[0] == weights[1]


def test_another_rule_needs_no_member_to_train_again(
    train, ensemble, small_corpus, tmp_path, no_training
):
    options = {"data_folder": small_corpus, "rule": "first_scheme"}
    options["output_folder"] = shutil.copytree(ensemble.path, tmp_path / "run")
    with pytest.raises(SettingsError, match="different rule"):
        train("ensemble", **options)
    run = train("ensemble", overwrite=True, **options)
    assert read_json(run.metrics)["ensemble"]["rule"] == "first_scheme"


def test_only_the_missing_experts_are_trained(train, experts, small_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = f"{read_json(experts[0] / 'metrics.json')['data']}-holdout"
    shutil.copytree(experts[0], tmp_path / "results" / "expert1_cnn" / name)
    run = train("ensemble", members=["expert1_cnn", "expert2_gru", experts[2]])
    assert [path.name for path in (run.path / "members").iterdir()] == ["expert2_gru"]


def test_a_member_that_was_trained_again_is_noticed(train, kfold_runs, tmp_path):
    member = shutil.copytree(kfold_runs[1], tmp_path / "member")
    options = {"members": [kfold_runs[0], member], "output_folder": tmp_path / "run"}
    train("ensemble", **options)
    shutil.copytree(kfold_runs[0], member, dirs_exist_ok=True)
    with pytest.raises(SettingsError, match="different member runs"):
        train("ensemble", **options)


def test_a_missing_extra_stops_the_run_before_any_expert_trains(
    train, small_corpus, tmp_path, monkeypatch, no_training
):
    monkeypatch.setitem(sys.modules, "opensmile", None)
    with pytest.raises(SettingsError, match="experts extra"):
        train("ensemble", data_folder=small_corpus, output_folder=tmp_path / "run")
    assert not (tmp_path / "run").exists()
