"""Several manifests, folders and corpora, given together."""

import csv
from importlib.metadata import version

import numpy as np
import pytest

from ser_plugins.corpora import DataOptions, EmoDB, inspect_dataset, make_folds
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.evaluation.metrics import final_score
from ser_plugins.evaluation.outputs import describe_data, write_outputs
from ser_plugins.evaluation.predictions import Predictions
from tests.corpora.trees import load, plant


@pytest.fixture
def manifest(tmp_path):
    """Writes a table, and plants a clip for each row in `audio`, or else beside the table."""

    def write(name, *rows, header="path,label,speaker", audio=None):
        path = tmp_path / name
        files = [f"{name.replace('/', '_')}{number}.wav" for number in range(len(rows))]
        plant(audio or path.parent, *files)
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join([header, *map(",".join, zip(files, rows, strict=True))]))
        return path

    return write


def origins(dataset):
    return [(clip.corpus, clip.speaker) for clip in dataset.clips]


def test_no_speaker_of_two_manifests_is_on_two_sides(manifest):
    may = manifest("may/clips.csv", *(f"sad,0{number}" for number in range(1, 5)))
    june = manifest("june/clips.csv", *(f"calm,{number}" for number in range(1, 5)))
    inspection = inspect_dataset(DataOptions(manifest=[may, june]))
    assert inspection.dataset.name == "june_clips+may_clips"
    assert "each taken for one person: 1, 2, 3, 4." in inspection.remarks[-1]
    folds = make_folds(inspection.dataset, "loso")
    assert [[c.corpus for c in fold.test] for fold in folds] == [["june/clips", "may/clips"]] * 4
    assert folds == make_folds(load(manifest=[june, may, june]), "loso")


def test_only_a_corpus_has_speakers_of_its_own(manifest, tmp_path):
    plant(tmp_path, "berlin/03a01Fa.wav", "sorted/03/sad/1.wav")
    dataset = load(
        corpus="emodb,folders",
        data_folder=[tmp_path / "berlin", tmp_path / "sorted"],
        layout="speaker/label",
        manifest=manifest("calls.csv", "sad,03", "sad,emodb/03"),
    )
    expected = [("emodb", "emodb/03"), ("sorted", "03"), ("calls", "03"), ("calls", "emodb/03")]
    assert origins(dataset) == expected
    assert (dataset.licence, dataset.standard_folds) == (EmoDB.licence, [])
    assert origins(load(data_folder=tmp_path / "berlin")) == [("emodb", "03")]


def test_whose_the_data_folders_are(manifest, tmp_path, monkeypatch):
    berlin, one, two = plant(tmp_path / "berlin", "03a01Fa.wav"), tmp_path / "1", tmp_path / "2"
    monkeypatch.setattr(EmoDB, "fetch", lambda _: berlin)
    a, b = manifest("a.csv", "sad,x", audio=one), manifest("b.csv", "sad,y", audio=two)
    beside, c = manifest("beside.csv", "sad,z"), manifest("c.csv", "sad,z", audio=one)
    for corpus, folders, manifests, expected in [
        (None, [one], [a, c], "a+c"),
        (None, [two, one], [b, a], "a+b"),
        ("emodb", [berlin, one], [a], "emodb+a"),
        ("emodb", [berlin], [beside], "emodb+beside"),
        ("emodb", [one], [a], "emodb+a"),
    ]:
        dataset = load(corpus=corpus, data_folder=folders, manifest=manifests)
        assert "+".join(clip.corpus for clip in dataset.clips) == dataset.name == expected
    with pytest.raises(SettingsError, match="one for each"):
        load(data_folder=[one, two], manifest=a)


def test_a_folder_or_a_manifest_that_gives_nothing_is_named(manifest, tmp_path):
    (path,) = plant(tmp_path / "elsewhere", "1.wav").iterdir()
    (tmp_path / "a.csv").write_text(f"path,label\n{path},sad")
    folder = plant(tmp_path / "sorted", "sad/2.wav")
    options = DataOptions(manifest=[tmp_path / "a.csv", manifest("b.csv")], data_folder=folder)
    remarks = " ".join(inspect_dataset(options).remarks)
    assert "sorted: Not used" in remarks
    assert "No clip is used of b." in remarks


def test_a_named_column_applies_to_the_manifests_that_have_it(manifest):
    files = [
        manifest("a.csv", "sad,x,ann", header="path,mood,label,caller"),
        manifest("b.csv", "calm,bob", header="take,Feeling,speaker"),
        manifest("c.csv", "angry,cy"),
    ]
    dataset = load(manifest=files, columns="label=mood,label=feeling,speaker=caller,path=take")
    found = [(clip.label, clip.speaker) for clip in dataset.clips]
    assert found == [("sad", "ann"), ("calm", "bob"), ("angry", "cy")]
    options = DataOptions(columns="label=mood,label=feeling")
    assert options == DataOptions(columns={"label": ["mood", "feeling"]})
    for wrong, cause in {
        "speaker=who": "no manifest has",
        "label=mood,label=label": "both",
    }.items():
        with pytest.raises(SettingsError, match=cause):
            load(manifest=files, columns=f"path=take,{wrong}")


def test_manifests_named_after_splits_give_them(manifest):
    files = [manifest(f"{name}.csv", "sad,x") for name in ("train", "dev", "test")]
    assert [clip.split for clip in load(manifest=files).clips] == ["valid", "test", "train"]
    assert len({clip.corpus for clip in load(manifest=files).clips}) == 1
    assert {clip.split for clip in load(manifest=files, columns="split=none").clips} == {None}
    assert load(manifest=files[2]).clips[0].split is None


def test_a_manifest_for_each_rater_is_refused(manifest, tmp_path):
    first = manifest("ann.csv", *["sad,x"] * 3)
    (tmp_path / "bob.csv").write_text(first.read_text().replace("sad", "calm", 1))
    with pytest.raises(DataError, match=r"bob.csv, line 2: .* ann.csv, line 2 .*votes"):
        load(manifest=[first, tmp_path / "bob.csv"])


def test_each_source_has_its_own_licence_and_a_manifest_may_state_one(manifest, tmp_path):
    header = "path,label,license"
    files = [
        manifest("mixed.csv", "sad,CC BY-NC 4.0", "sad,CC BY 4.0", "sad,n/a", header=header),
        manifest("plain.csv", "sad,x"),
    ]
    berlin = plant(tmp_path / "berlin", "03a01Fa.wav")
    dataset = load(corpus="emodb", data_folder=berlin, manifest=files)
    assert dataset.licences == {"emodb": "CC BY 4.0", "mixed": "CC BY 4.0; CC BY-NC 4.0"}
    assert dataset.licence == "CC BY 4.0; CC BY-NC 4.0"


def test_results_are_given_by_corpus(manifest, tmp_path, ser):
    files = [manifest("studio.csv", "calm,x"), manifest("calls.csv", "sad,y")]
    assert "│ studio " in ser("inspect", "--manifest", files[0], "--manifest", files[1])[1]
    dataset = load(manifest=files)
    predictions = Predictions(dataset.labels, dataset.clips, np.array([[0.1, 0.9]] * 2))
    metrics = final_score(predictions) | describe_data(dataset, [])
    write_outputs(tmp_path / "out", dataset, [predictions], metrics, {})
    with (tmp_path / "out/predictions.csv").open() as file:
        assert [row["corpus"] for row in csv.DictReader(file)] == ["calls", "studio"]
    section = (tmp_path / "out/report.html").read_text("utf-8").split('id="corpora"')[1]
    assert section.index("calls") < section.index("100.0") < section.index("studio")


def test_the_version(ser):
    assert ser("--version") == (0, f"ser-plugins {version('ser-plugins')}\n", "")
