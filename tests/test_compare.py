"""`ser compare`, on folders as training and evaluation write them."""

import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ser_plugins.corpora import Dataset
from ser_plugins.evaluation.metrics import final_score
from ser_plugins.evaluation.outputs import describe_data, write_outputs
from ser_plugins.evaluation.predictions import Predictions
from ser_plugins.evaluation.stored import read_outputs
from ser_plugins.storage import read_json, write_json
from tests.evaluation.test_comparison import answers, changed, clips_of

CLIPS = clips_of(8, 4)
WORSE, BETTER = answers(CLIPS, [clip.label == "a" for clip in CLIPS]), answers(CLIPS, [1] * 32)


@pytest.fixture
def write(tmp_path):
    def call(name, predictions, **metrics):
        dataset = Dataset("data", predictions.clips)
        metrics = final_score(predictions) | describe_data(dataset, []) | metrics
        write_outputs(tmp_path / name, dataset, [predictions], metrics, {})
        return tmp_path / name

    return call


def rows(out):
    return {title: cells for title, *cells in (re.split(r"  +", line) for line in out.split("\n"))}


def test_it_prints_each_difference_and_the_classes_that_moved(ser, write):
    status, out, err = ser("compare", write("a", WORSE), write("b", BETTER))
    assert (status, err) == (0, "")
    assert "32 test clips, paired by speakers (8)" in out and out.endswith(": b (+100.0)\n")
    assert rows(out)["UA"] == ["50.0", "100.0", "+50.0", "+50.0 to +50.0", "0.008"]
    assert rows(out)["Log loss"][:3] == ["1.204", "0.105", "-1.099"]
    assert rows(out)["Recall of a"][2:] == ["+0.0", "+0.0 to +0.0", "1.000"]


def test_two_speakers_are_too_few_unless_it_pairs_by_recording(ser, write):
    two = {"speaker": lambda clip: str(clip.speaker < "s4")}
    folders = write("a", changed(WORSE, **two)), write("b", changed(BETTER, **two))
    _, out, err = ser("compare", *folders)
    assert rows(out)["UA"][3:] == ["unbounded", "0.500"] and "Too few speakers: with 2" in err
    _, out, err = ser("compare", *folders, "--by_recording")
    assert rows(out)["UA"][-1] == "<0.001" and "may not hold for other speakers" in err


def test_it_says_what_else_may_explain_a_difference(ser, write):
    a = write("a", WORSE, degrade="noise", speaker_independent=False, gender_ua=0.5)
    err = ser("compare", a, write("b", BETTER, trained_on=7, gender_ua=0.75))[2]
    for note in ("A was scored with --degrade noise", "A's test is not", "on 7 of", "(+25.0)"):
        assert note in err


def test_stretches_odd_labels_and_near_ties_are_read_back(write):
    clips = [replace(clip, label="-1", start=1.5, end=2.0, channel=2) for clip in CLIPS[:2]]
    written = Predictions(["+1", "-1"], clips, np.array([[0.5 - 1e-8, 0.5 + 1e-8], [1, 0]]))
    read, _ = read_outputs(write("a", written))
    assert (read.labels, read.clips, read.predicted.tolist()) == (written.labels, clips, [1, 0])


def test_a_copy_of_the_data_compares_and_other_files_of_its_names_do_not(ser, write, tmp_path):
    folders = []
    for name in ("here", "there"):
        moved = changed(WORSE, path=lambda c, n=name: tmp_path / n / c.path.relative_to("/data"))
        for clip in moved.clips:
            clip.path.parent.mkdir(parents=True, exist_ok=True)
            clip.path.write_text("audio")
        folders.append(write(f"{name}-run", moved))
    assert ser("compare", *folders)[0] == 0
    (tmp_path / "there/3/1.wav").write_text("other")
    status, _, err = ser("compare", *folders)
    assert status == 1 and "1.wav is not a copy of" in err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("metrics.json", None, "holds no metrics.json"),
        ("metrics.json", '{"format": 99}', "newer ser-plugins"),
        ("metrics.json", "{", "cannot be read"),
        ("predictions.csv", "", "cannot be read"),
        ("predictions.csv", "path,label,p_a\nx.wav,a", "cannot be read"),
        ("predictions.csv", "path,label,p_a\nx.wav,a,nan", "do not add up"),
    ],
)
def test_a_folder_without_sound_results_is_refused(ser, write, name, text, message):
    good, bad = write("a", WORSE), write("b", BETTER)
    (bad / name).unlink()
    if text is not None:
        (bad / name).write_text(text)
    status, out, err = ser("compare", good, bad)
    assert (status, out) == (1, "") and message in err and str(bad) in err


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_released_runs_compare_without_torch(python, tmp_path, release):
    with tarfile.open(Path(__file__).parent / "released" / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folders = [str(tmp_path / name) for name in ("expert2_gru", "cross_fusion")]
    code = f"from ser_plugins.cli.compare import *; compare(*map(Path, {folders}))"
    out = python("-c", f"import sys; {code}; assert 'torch' not in sys.modules")
    scores = [read_json(Path(folder, "metrics.json"))["log_loss"] for folder in folders]
    assert list(map(float, rows(out)["Log loss"][:2])) == pytest.approx(scores, abs=1e-3)


def test_training_runs_know_their_clips_by_audio(ser, write, tmp_path):
    a = write("a", WORSE)
    renamed = write("b", changed(BETTER, path=lambda c: Path(f"{c.speaker}_{c.path.name}")))
    assert "0 in both; 32 only in A" in ser("compare", a, renamed)[2]
    for folder in (a, renamed):
        write_json(folder / "folds/1.json", {"test": {"digests": [f"d{i}" for i in range(32)]}})
    assert ser("compare", a, renamed)[::2] == (0, "")
    other = shutil.copytree(a, tmp_path / "c")
    write_json(other / "folds/1.json", {"test": {"digests": [f"d{i + 1}" for i in range(32)]}})
    assert "31 in both" in ser("compare", a, other)[2]
