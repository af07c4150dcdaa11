"""Timelines go out to annotation tools, and come back as training data."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from praatio import textgrid as praat

from ser_plugins.corpora import (
    Clip,
    DataOptions,
    Dataset,
    Fault,
    LeftOut,
    inspect_dataset,
    make_folds,
)
from ser_plugins.corpora.sources import find_sources
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.inference.annotations import FORMATS
from ser_plugins.inference.timeline import Stretch
from tests.audio.sounds import voice, write
from tests.corpora.trees import load, noted, plant

TOOLS = ("textgrid", "audacity", "labelstudio")


def stretch(label, start, end, speaker=None, channel=None, **more):
    return Stretch(label, {}, start=start, end=end, speaker=speaker, channel=channel, **more)


TIMELINE = [
    stretch('très "calme"', 0.032, 1.5),
    stretch("angry", 1.0, 2.25, "Zoë [2], <b>"),
    stretch("sad", 1.0, 2.25, "Bob", 2),
    stretch("unsure", 3.0, 3601.125, channel=1, warning="the end is missing"),
]


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.wav", "may/a.wav", "may/b (2).v1.mp3"):
        save(f"calls/{name}", "")


def save(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text), encoding)
    return name


def export(tool, recording, stretches, folder="labels"):
    """Write a recording's file. In Label Studio, an annotator then accepts the prediction."""
    text = FORMATS[tool].write(Path("calls", recording), stretches, 4.0)
    if tool == "labelstudio":
        text = [task | {"annotations": task["predictions"]} for task in json.loads(text)]
    return save(Path(folder, recording).with_suffix(FORMATS[tool].suffix), text)


def read(manifest, **options):
    """The entries and the remarks, with no audio decoded."""
    (source,) = find_sources(DataOptions(manifest=manifest, data_folder="calls", **options))
    return list(source.corpus.read(source.folder)), " ".join(source.corpus.remarks())


def spans(items):
    kept = (item for item in items if isinstance(item, Clip | Stretch))
    return sorted((s.start, s.label, s.end, s.speaker, s.channel) for s in kept)


def reasons(entries, kind=LeftOut):
    return [entry.reason for entry in entries if isinstance(entry, kind)]


def region(label, start=1.0, end=2.0, control="label", kind="labels", **more):
    value = {"start": start, "end": end, "channel": 0, kind: [label]}
    return {"id": f"r{start}", "from_name": control, "type": kind, "value": value, **more}


def task(*annotations, audio="a.wav", **data):
    full = [a if isinstance(a, dict) else {"result": a} for a in annotations]
    return {"data": {"audio": audio, **data}, "annotations": full}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_round_trip_returns_the_same_stretches(tool):
    file = export(tool, "may/b (2).v1.mp3", TIMELINE)
    for manifest in (file, "labels"):
        entries, _ = read(manifest)
        assert spans(entries) == spans(TIMELINE)
        assert {e.path.name for e in entries if isinstance(e, Clip)} == {"b (2).v1.mp3"}
    assert reasons(entries).count("not annotated") == 2


def test_a_round_trip_through_json_min():
    (full,) = json.loads(FORMATS["labelstudio"].write(Path("calls/a.wav"), TIMELINE[1:], 4.0))
    row = full["data"] | {"id": 7, "annotation_id": 1}
    for result in full["predictions"][0]["result"]:
        row.setdefault(result["from_name"], []).append(result["value"])
    entries, _ = read(save("min.json", [row, full["data"] | {"id": 8, "annotation_id": None}]))
    assert spans(entries) == spans(TIMELINE[1:])
    assert "no annotation was submitted" in reasons(entries)[0]


def test_a_cue_names_its_speaker():
    text = FORMATS["vtt"].write(Path("a.wav"), TIMELINE, 4.0)
    assert "<v speaker Zoë [2], &lt;b&gt;>angry" in text
    assert "<v speaker Bob, channel 2>sad" in text


@pytest.mark.parametrize(
    ("tool", "folder"), [("textgrid", "labels"), ("audacity", "calls"), ("labelstudio", "labels")]
)
def test_a_folder_is_one_corpus(tool, folder):
    for number, name in enumerate(("a.wav", "may/a.wav")):
        write(Path("calls", name), voice(1.2) / (number + 1))
        export(tool, name, [stretch("sad", 0.1, 0.5), stretch("unsure", 0.5, 1.0)], folder)
    export(tool, "may/b (2).v1.mp3", [], folder)  # It has no speech.
    dataset = load(data_folder="calls", manifest=[folder] * (folder != "calls"))
    assert [(c.corpus, c.label, c.path.parent.name) for c in dataset.clips] == [
        (folder, "sad", "calls"),
        (folder, "sad", "may"),
    ]


def test_files_given_one_by_one_are_one_corpus_and_folders_give_splits():
    files = [export("textgrid", name, TIMELINE) for name in ("may/a.wav", "may/b (2).v1.mp3")]
    assert {source.name for source in find_sources(DataOptions(manifest=files))} == {"may"}
    for split in ("train", "test"):
        export("audacity", "a.wav", TIMELINE[:1], split)
    sources = find_sources(DataOptions(manifest=["train", "test"], data_folder="calls"))
    assert [s.corpus.read(s.folder)[0].split for s in sources] == ["test", "train"]


def test_folders_named_for_emotions_still_give_the_labels():
    plant(Path("sorted"), "sad/a.wav")
    save("sorted/sad/a.txt", "0\t0.2\thello\n")
    inspection = inspect_dataset(DataOptions(data_folder="sorted"))
    assert inspection.dataset.labels == ["sad"]
    assert "a.txt: Not read" in inspection.remarks[0]


@pytest.mark.parametrize("speakers", [(None, None), ("SPEAKER_00", "SPEAKER_01")])
def test_a_recording_stays_on_one_side_unless_its_speakers_are_named(speakers):
    for name in ("a.wav", "may/a.wav", "may/b (2).v1.mp3"):
        turns = [stretch("ab"[n // 2], n, n + 1, speakers[n % 2]) for n in range(4)]
        export("audacity", name, turns)
    clips, remarks = read("labels")
    assert ("only within a recording" in remarks) == any(speakers)
    assert len({clip.speaker for clip in clips}) == (6 if any(speakers) else 1)
    (fold,) = make_folds(Dataset("calls", clips))
    parts = fold.train, fold.valid, fold.test
    assert [len({clip.path for clip in part}) for part in parts] == [1, 1, 1]
    assert not fold.speaker_independent
    with pytest.raises(DataError, match=r"too few recordings.*--ignore_speakers"):
        make_folds(Dataset("calls", clips[:8]))
    by_clip = [replace(clip, speaker=None, split_by_recording=False) for clip in clips[:8]]
    assert noted(make_folds(Dataset("calls", by_clip))[0], "Segments of one recording")


def test_a_diarisers_speakers_are_noted_and_can_be_ignored():
    plant(Path("calls"), "a.wav")
    file = export("audacity", "a.wav", [stretch("sad", 0, 0.25, "SPEAKER_00")], "calls")
    assert noted(load(manifest=file), "only within a recording")
    assert not load(manifest=file, ignore_speakers=True).clips[0].split_by_recording


def test_faults_of_a_folder():
    export("textgrid", "june/a.wav", TIMELINE)
    save("labels/notes.txt", "Checked on Monday")
    save("labels/a.txt", "1\t2\tfâché", "latin-1")
    entries, remarks = read("labels")
    assert reasons(entries, Fault) == [
        "is not UTF-8 or UTF-16 text: save it as UTF-8",
        "no such file",
    ]
    assert "notes.txt" in remarks
    export("textgrid", "a.wav", TIMELINE), export("audacity", "a.wav", TIMELINE)
    with pytest.raises(DataError, match=r"both .*a\.TextGrid and .*a\.txt"):
        read("labels")
    with pytest.raises(DataError, match="holds no TextGrid"):
        read("calls")
    with pytest.raises(SettingsError, match="gender"):
        read("labels", columns="gender=sex")


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16-be", "utf-16-le"])
def test_the_forms_of_a_textgrid(form, encoding):
    grid = praat.Textgrid()
    grid.addTier(praat.IntervalTier("words", [(0, 1, "hello")], 0, 3))
    grid.addTier(praat.PointTier("emotion", [(1, "angry")], 0, 3))
    grid.addTier(praat.IntervalTier("emotion@Zoë", [(0.5, 1, "sad"), (2, 3, "calm")], 0, 3))
    grid.save("a.TextGrid", form, includeBlankSpaces=True)
    text = "\ufeff" * ("16" in encoding) + Path("a.TextGrid").read_text("utf-8").strip()
    entries, remarks = read(save("a.TextGrid", text.replace("\n", "\r\n"), encoding))
    assert spans(entries) == [(0.5, "sad", 1, "Zoë", None), (2, "calm", 3, "Zoë", None)]
    assert all(words in remarks for words in ("'words' is not", "points", "uncorrected"))
    assert spans(read("a.TextGrid", columns="label=words")[0]) == [(0, "hello", 1, None, None)]
    assert "only ['words'" in read("a.TextGrid", columns="label=mood")[0][0].reason
    for end in (text.rindex("intervals [" if "long" in form else "\n"), 20):
        (fault,), _ = read(save("a.TextGrid", text[:end], encoding))
        assert "cut off" in fault.reason or "is damaged" in fault.reason
    assert "binary" in read(save("a.TextGrid", "ooBinaryFile"))[0][0].reason


def test_a_textgrid_as_elan_writes_it():
    text = FORMATS["textgrid"].write(Path("a.wav"), TIMELINE, 4.0)
    for number in "12345":
        text = text.replace(f"item [{number}]", f"item[{number}]")
        text = text.replace(f"intervals [{number}]:", f"intervals [{number}]")
    assert spans(read(save("a.TextGrid", text.replace(" \n", "\n")))[0]) == spans(TIMELINE)


def test_the_lines_of_a_label_track():
    lines = ["5e-1\t1,25\tsad\0 ", "\\\t100.0\t4000.0", "2\t2\tangry", "2.5\tangry", "3\t4\t", ""]
    bad = ["5 6 sad", "5\t6\tsad [Ann]", "5\t6\tsad [channel 0]", "5\t6\tsad [channel 1]?"]
    entries, _ = read(save("a.txt", "\r\n".join(lines + bad)))
    assert spans(entries) == [(0.5, "sad", 1.25, None, None)]
    assert [reason[:8] for reason in reasons(entries)] == ["a point ", "a point ", "no label"]
    assert [e.origin for e in entries if isinstance(e, Fault)] == [
        f"a.txt, line {number}" for number in (7, 8, 9, 10)
    ]
    title, clip = read(save("a.txt", "My labels\n0.5\t1.0\tsad"))[0]
    assert (title.origin, clip.label) == ("a.txt, line 1", "sad")
    table = save("a.txt", "start\tend\tpath\tlabel\n0.5\t1.0\ta.wav\tsad")
    assert "Columns used" in read(table)[1]


@pytest.mark.parametrize(
    "url",
    [
        "/data/upload/3/0a1b2c3d-b_2.v1.mp3",
        "/data/local-files/?d=home/calls/may/b%20%282%29.v1.mp3",
        "/data/local-files/?d=calls%5Cmay%5Cb (2).v1.mp3",
        "s3://bucket/may/b (2).v1.mp3",
        "../calls/may/b (2).v1.mp3",
    ],
)
def test_a_tasks_url_finds_its_recording(url):
    (clip,), _ = read(save("export.json", [task([region("sad")], audio=url)]))
    assert clip.path.resolve() == Path("calls/may/b (2).v1.mp3").resolve()


def test_a_url_is_not_taken_for_a_namesake():
    upload = task([region("sad")], audio="/data/upload/3/0a1b2c3d-a.wav")
    assert "could be" in reasons(read(save("export.json", [upload]))[0], Fault)[0]
    Path("calls/may/a.wav").unlink()
    local = task([region("sad")], audio="/data/local-files/?d=calls/may/a.wav")
    assert reasons(read(save("export.json", [local]))[0], Fault) == ["no such file"]


def test_only_submitted_annotations_are_used():
    predicted = json.loads(FORMATS["labelstudio"].write(Path("calls/a.wav"), TIMELINE, 4.0))
    cancelled = task({"result": [region("sad")], "was_cancelled": True})
    accepted = task([region("calm", origin="prediction"), {"type": "relation"}])
    entries, remarks = read(save("export.json", [*predicted, cancelled, task([]), accepted]))
    assert spans(entries) == [(1, "calm", 2, None, None)]
    assert [reason.split()[-1] for reason in reasons(entries)] == ["used", "cancelled", "empty"]
    assert "submitted unchanged, and that are used: 1." in remarks
    with pytest.raises(DataError, match="predictions are not used"):
        load(manifest=save("export.json", predicted))


def test_several_annotators():
    def labels(*annotations):
        entries, _ = read(save("export.json", [task(*annotations)]))
        return [entry.label if isinstance(entry, Clip) else None for entry in entries]

    sad, calm = [region("sad")], [region("calm")]
    assert labels(calm, sad, [region("sad", 1.1, 2.2)]) == [None, "sad"]
    assert labels(sad, calm) == labels(sad, [region("sad", 1.8, 3)]) == [None, None]
    assert labels(sad, sad, {"result": calm, "ground_truth": True}) == ["calm"]
    first = {"result": sad, "completed_by": 1, "updated_at": "2026-01-01"}
    assert labels(first, first | {"result": calm, "updated_at": "2026-02-01"}) == ["calm"]
    rows = [{"id": 1, "audio": "a.wav", "label": [r[0]["value"]]} for r in (sad, calm, sad)]
    assert spans(read(save("min.json", rows))[0]) == [(1, "sad", 2, None, None)]


def test_other_labelling_configs():
    results = [region("Speech", control="kind"), region("sad", control="mood", kind="choices")]
    file = save("export.json", [task(results, speaker="Ann", age=30)])
    assert "--columns label=NAME" in read(file)[0][0].reason
    entries, remarks = read(file, columns="label=mood")
    assert spans(entries) == [(1, "sad", 2, "Ann", None)]
    assert "Ignored: 'kind', 'age'." in remarks
    whole = {"from_name": "emotion", "value": {"choices": ["sad"]}}
    row = {"audio": "/data/local-files/?d=a.wav", "emotion": "sad"}
    for content in (task([whole]), row):
        assert spans(read(save(file, [content]))[0]) == [(None, "sad", None, None, None)]
    for content, cause in (
        (row | {"label": [results[0]["value"]]}, "rather than JSON-MIN"),
        (task([whole | {"value": {"choices": ["sad", "calm"]}}]), "a clip takes one"),
        (task([region("sad", end=None)]), "not a Label Studio export"),
    ):
        assert cause in reasons(read(save(file, [content]))[0], Fault)[0]
