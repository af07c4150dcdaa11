"""`ser adapt`, on a parent that knows the demo corpus."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from ser_plugins import EmotionClassifier
from ser_plugins.inference.loading import open_model
from ser_plugins.inference.model_folder import load_model, save_model
from ser_plugins.publishing.release import prepare_release
from ser_plugins.storage import read_json
from ser_plugins.training.adaptation.parent import with_labels

SPEAKERS = ("f1", "f2", "m1", "m2")


@pytest.fixture(scope="module")
def parent(run, tmp_path_factory):
    """To this model, the demo corpus is as if through a new microphone: offset, and unfamiliar."""
    saved, folder = load_model(run.model), tmp_path_factory.mktemp("parent")
    saved.recognizer.probe.weight[-1, 0] += 30
    saved.recognizer.familiarity.mean += 2 * saved.recognizer.familiarity.scale
    terms = {"licence": "CC BY-NC 4.0", "licences": {"demo": "CC BY-NC 4.0"}}
    save_model(folder, saved.recognizer, saved.about | terms)
    return folder


@pytest.fixture(scope="module")
def clips(demo):
    return [clip for clip in demo.clips if clip.speaker in SPEAKERS]


@pytest.fixture(scope="module")
def calls(clips, tmp_path_factory):
    """The same clips with no labels, in a folder for each month."""
    folder = tmp_path_factory.mktemp("calls")
    for number, clip in enumerate(clips):
        (path := folder / ("may", "june")[number % 2] / f"{number}.wav").parent.mkdir(exist_ok=True)
        shutil.copy(clip.path, path)
    return folder, [
        replace(clip, path=next(folder.glob(f"*/{number}.wav")))
        for number, clip in enumerate(clips)
    ]


@pytest.fixture
def adapt(ser, parent, tmp_path):
    def call(*options, model=parent):
        output = tmp_path / "out"
        status, _, log = ser("adapt", "--model", model, "--output_folder", output, *options)
        return (read_json(output / "metrics.json") if status == 0 else None), log, output

    return call


def results(model, clips):
    return list(open_model(model).predict_many([clip.path for clip in clips]))


def test_labels_mend_a_new_microphone(adapt, parent, calls, write_manifest, ser):
    _, clips = calls
    metrics, log, output = adapt("--manifest", write_manifest(clips))
    found = metrics["adaptation"]
    assert found["kept"] == "adapted" and metrics["ua"] == found["after"]["ua"], log
    assert found["after"]["ua"] > found["before"]["ua"] + 0.1
    assert metrics["speaker_independent"] and metrics["licence"] == "CC BY-NC 4.0"
    assert "Before and after adapting" in (output / "report.html").read_text("utf-8")
    before, after = results(parent, clips), results(output, clips)
    assert np.mean([result.unfamiliar for result in before]) > 0.8
    assert not any(result.unfamiliar for result in after)
    assert np.mean([r.label == clip.label for r, clip in zip(after, clips, strict=True)]) > 0.8
    assert ser("train", output / "hyperparams.yaml", "--output_folder", output)[0] == 0
    assert read_json(output / "metrics.json")["adaptation"] == found


def test_labels_may_be_dropped_added_and_spelled_otherwise(adapt, clips, write_manifest):
    names = {"angry": "Anger", "happy": "frustrated", "sad": "sad"}
    renamed = [replace(clip, label=names[clip.label]) for clip in clips if clip.label in names]
    metrics, log, output = adapt("--manifest", write_manifest(renamed))
    assert metrics["adaptation"]["new_labels"] == ["frustrated"], log
    assert metrics["adaptation"]["before"]["intervals"]["recall"]["frustrated"][0] == 0
    answers = [result.label for result in results(output, renamed)]
    assert np.mean([a == c.label for a, c in zip(answers, renamed, strict=True)]) > 0.8


def test_a_model_that_gains_nothing_keeps_its_answers(
    adapt, parent, clips, write_manifest, monkeypatch
):
    from ser_plugins.training.adaptation import correction

    def reversed_logits(logits, rows, penalty):
        return correction.Correction(-1.0, torch.zeros(rows.statistics.shape[1] + 1, 4))

    monkeypatch.setattr(correction, "fit_correction", reversed_logits)
    metrics, log, output = adapt("--manifest", write_manifest(clips))
    assert metrics["adaptation"]["kept"] == "parent" and "keeps its earlier answers" in log
    assert metrics["ua"] == metrics["adaptation"]["before"]["ua"]
    assert [r.label for r in results(output, clips)] == [r.label for r in results(parent, clips)]


def test_two_speakers_are_split_by_recording(adapt, clips, write_manifest):
    metrics, log, _ = adapt("--manifest", write_manifest(c for c in clips if c.speaker[0] == "f"))
    assert not metrics["speaker_independent"] and "too few speakers" in log


def test_without_labels_it_recentres_and_still_exports_and_publishes(
    adapt, parent, calls, ser, tmp_path
):
    folder, clips = calls
    metrics, log, output = adapt("--data_folder", folder)
    assert "Adapting without labels" in log and metrics["clips"] == len(clips)
    before, after = results(parent, clips), results(output, clips)
    right = [
        np.mean([r.label == c.label for r, c in zip(s, clips, strict=True)])
        for s in (before, after)
    ]
    assert right[1] > right[0] + 0.1
    confidences = [np.mean([max(r.scores.values()) for r in side]) for side in (before, after)]
    assert confidences[1] < confidences[0] + 0.01
    assert not any(result.unfamiliar for result in after)
    assert ser("export", "--model", output, "--output", tmp_path / "a.onnx")[0] == 0
    assert results(tmp_path / "a.onnx", clips[:1])[0].scores == pytest.approx(
        after[0].scores, abs=1e-3
    )
    with prepare_release(output / "model", "me/mine") as files:
        card = next(file for file in files if file.name == "README.md").read_text("utf-8")
    assert "no score of its own" in card and "non-commercial" in card and folder.name not in card


def test_a_model_without_a_probe_is_fine_tuned(
    adapt, train, steady, few_clips, demo, write_manifest
):
    source = train(steady, manifest=few_clips, epochs=3).model
    three = [c for c in demo.clips if c.speaker in SPEAKERS and c.label != "neutral"][::4]
    options = "--manifest", write_manifest(three), "--protocol", "holdout", "--noprogressbar"
    metrics, log, output = adapt(*options, "--epochs", 1, "--lr", "1e-7", model=source)
    assert metrics["labels"] == ["angry", "happy", "sad"], log
    old, new = (EmotionClassifier.from_hparams(m).recognizer for m in (source, output))
    torch.testing.assert_close(new.emotion.weight[[0, 2]], old.emotion.weight, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["expert1_cnn", "expert2_gru", "cross_fusion"])
def test_other_labels_keep_the_shared_labels_logits(hparams, name):
    torch.manual_seed(0)
    network = hparams(name).call("model", labels=["angry", "happy", "sad"]).eval()
    for tensor in [
        *network.parameters(),
        *([network.probe.weight] if name == "cross_fusion" else []),
    ]:
        tensor.data += 0.01 * torch.randn_like(tensor)
    features = network.extract_batch([torch.randn(16_000) / 10])
    logits = with_labels(network, ["sadness", "joy", "angry"])(features).logits
    torch.testing.assert_close(logits, network(features).logits.flip(1))
    assert with_labels(network, ["calm", "sad"])(features).logits.shape == (1, 2)


def test_what_does_not_apply_is_refused(adapt, calls, few_clips, tmp_path):
    folder, clips = calls
    (few := tmp_path / "few").mkdir()
    shutil.copy(clips[0].path, few)
    for options, message in [
        (("--manifest", few_clips, "--epochs", 3), "--epochs does not apply"),
        (("--manifest", few_clips, "--columns", "label=mood"), "no label column ('mood')"),
        (("--data_folder", folder, "--protocol", "loso"), "--protocol does not apply"),
        (("--data_folder", few), "needs 10 stretches of speech, and found 1"),
        ((), "name the data"),
    ]:
        metrics, log, output = adapt(*options)
        assert metrics is None and message in log and not (output / "model").exists(), log
