"""What the columns and cells of a manifest are taken to mean. Most of this needs no audio."""

import io
import json
import re
import zipfile
from datetime import time

import numpy as np
import openpyxl
import pytest
from rich.console import Console

from ser_plugins.cli.printing import Printer
from ser_plugins.corpora import Clip, DataOptions, Dataset, inspect_dataset, print_inspection
from ser_plugins.corpora.manifest import Manifest
from ser_plugins.corpora.vocabulary import speaker_key
from ser_plugins.errors import DataError
from ser_plugins.evaluation.matching import match_labels
from ser_plugins.inference.rows import nested_row
from ser_plugins.inference.timeline import Stretch
from tests.audio.sounds import voice, write
from tests.corpora.trees import load, noted, plant, reasons


@pytest.fixture
def read(tmp_path):
    def read(*lines, **columns):
        (tmp_path / "a.csv").write_text("\n".join(lines), encoding="utf-8")
        return Manifest(str(tmp_path / "a.csv"), columns).read(tmp_path)

    return read


@pytest.fixture
def listed(tmp_path):
    """Plants a clip for each row, and gives the manifest."""

    def listed(header, *rows):
        plant(tmp_path, *(f"{number}.wav" for number in range(len(rows))))
        lines = [f"path,{header}", *(f"{n}.wav,{row}" for n, row in enumerate(rows))]
        (tmp_path / "a.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "a.csv"

    return listed


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("Start (seconds),End (seconds)", "1.5,75"),
        ("start_ms,end_ms", "1500,75000"),
        ("start_ms,end_ms", '"1,500.0",75 000'),
        ("start_us,end_ms", '1.500.000,"75.000,0"'),
        ("startTimeMs,durationMs", "1500,73500"),
        ("Start [min],End [min]", "0.025,1.25"),
        ("start_sample,end_sample", "12000,600000"),
        ("from,to", "1.5,1:15"),
        ("onset,offset", "1.5,75"),
        ("start_offset,endOffsetMs", "1.5,75000"),
        ("tmin,tmax", "1.5,75"),
        ("segment_start,length", "1.5,73.5"),
        ("Begin Time - ss.msec,End Time - hh:mm:ss.ms", "1.5,00:01:15.000"),
        ("start,end", "1500 ms,1m15s"),
        ("start,end", "0 days 00:00:01.500000,P0DT0H1M15S"),
        ("start_time,end_time,from,to,length", "1.5,75,3,4,5"),
    ],
)
def test_times_in_any_unit(read, tmp_path, header, times):
    write(tmp_path / "a.wav", voice(0.1, 8_000), 8_000)
    (clip,) = read(f"path,label,{header}", f"a.wav,sad,{times}")
    assert (clip.start, clip.end) == (1.5, 75)


def test_a_named_column_keeps_its_unit(read):
    lines = ["path,label,cueInMs,cue out (ms),in_frame", "a.wav,sad,1500,2000,40"]
    (clip,) = read(*lines, start="cueInMs", end="cue out (ms)")
    assert (clip.start, clip.end) == (1.5, 2)
    (fault,) = read(*lines, start="in_frame", end="cue out (ms)")
    assert "in_frame '40' is not a time" in fault.reason


def test_a_named_column_is_used_or_refused(read):
    with pytest.raises(DataError, match="no start"):
        read("path,label,len", "a.wav,sad,1", duration="len")
    with pytest.raises(ValueError, match="needs its path and its label"):
        DataOptions(columns="label=none")


def test_an_open_end_is_the_recordings_but_a_duration_of_zero_is_not(read):
    assert read("file,emotion,start,end", "a.wav,sad,0 days 00:00:01,NaT")[0].end is None
    assert read("path,label,start,duration", "a.wav,sad,0.1,0")[0].reason == "the duration is 0"


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("start_frame,end_frame", "30,90"),
        ("start_frame,num_frames", "30,60"),
        ("time", "1.5-3.0"),
        ("timestamp", '"[1.5, 3.0]"'),
        ("von,bis", "0:01,0:03"),
        ("in,out", "1.5,3"),
        ("timestamp", "1.5\na.wav,sad,12.5"),
    ],
)
def test_times_that_are_not_understood_stop_the_run(read, header, values):
    lines = [f"path,label,{header}", f"a.wav,sad,{values}"]
    with pytest.raises(DataError, match=r"looks like a time.*start=none"):
        read(*lines)
    assert read(*lines, start="none")[0].end is None


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("from,to,duration", "07700900123,Ann,0", "07700900124,07700900125,5"),
        ("from,to", "101,205", "333,102"),
        ("to,finish,end_user,stop_words", "2,1,1234,3", "3,0,77,0"),
        ("timestamp,time,length", "20240501_1000,10:31,0:02", "1714557600,2:02 PM,0:03"),
        ("timestamp,time,range,duration", "1 May 2024,1,3,2.5", "01-05-2024 10:00,2,5,2"),
        ("start_date,end_date", "20240501,20240502", "20240502,20240509"),
        ("call_start,call_end,duration", "09:31:00,09:35:00,240", "10:00:00,10:02:00,120"),
        ("speakers,data_split,age_range", "2,fold1,20-30", "1,fold2,30-40"),
    ],
)
def test_columns_that_only_sound_like_ours_are_ignored(read, header, first, second):
    plain = read("path,label", "a.wav,sad", "b.wav,sad")
    assert read(f"path,label,{header}", f"a.wav,sad,{first}", f"b.wav,sad,{second}") == plain


def test_speechbrains_start_and_stop_are_samples_or_seconds(read, tmp_path):
    write(tmp_path / "a.wav", voice(0.1, 8_000), 8_000)
    for times in ("12000,600000", "1.5,75"):
        (clip,) = read("ID,duration,wav,start,stop,emo", f"u1,90,$data_root/a.wav,{times},sad")
        assert (clip.start, clip.end) == (1.5, 75)


def test_a_hugging_face_audio_column(read, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"audio": {"bytes": null, "path": "a.wav"}, "label": 3}')
    assert Manifest(str(tmp_path / "a.jsonl")).read(tmp_path) == read("path,label", "a.wav,3")


def test_times_from_before_the_clips_were_cut_get_the_way_out(listed):
    with pytest.raises(DataError, match="whole files with --columns start=none"):
        load(manifest=listed("label,segment_start,segment_end", "sad,61.5,64"))


def test_columns_are_named_in_the_log_and_not_in_the_notes(listed, caplog, monkeypatch):
    monkeypatch.setattr("ser_plugins.corpora.loading.logger.handlers", [caplog.handler])
    manifest = listed("Emotion,diagnosis", "sad,x")
    words = "Columns used: path, 'Emotion' as label. Ignored: 'diagnosis'."
    assert not noted(load(manifest=manifest), "diagnosis")
    assert words in caplog.text
    print_inspection(
        inspect_dataset(DataOptions(manifest=manifest)), Console(file=(page := io.StringIO()))
    )
    assert words in page.getvalue()


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for line in lines:
            sheet.append(line)
    book.save(path)
    return Manifest(str(path))


def test_every_visible_sheet_is_read(tmp_path):
    manifest = workbook(
        tmp_path / "a.xlsx",
        hidden=["old"],
        old=[["path", "label"], ["a.wav", "wrong"]],
        Train=[["path", "label"], ["a.wav", "sad"]],
        notes=[["path", "remark"], ["a.wav", "noisy"]],
        Test_set=[["Second day"], ["emotion", "file"], ["calm", "b.wav"]],
        more=[["path", "label"], ["c.wav", "sad"]],
    )
    clips = manifest.read(tmp_path)
    assert [(c.path.name, c.label, c.split) for c in clips] == [
        ("a.wav", "sad", "train"),
        ("b.wav", "calm", "test"),
        ("c.wav", "sad", None),
    ]
    assert "sheet 'Test_set', row 3" in clips[1].origin
    old, notes = manifest.remarks()[3:]
    assert ("'old'" in old, "hidden" in old, "no label column" in notes) == (True, True, True)


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    lines = [["path", "label", "speaker", "start", "end"], ["a.wav", 1, "Ann", "'1.5", time(0, 1)]]
    manifest = workbook(tmp_path / "a.xlsx", clips=[*lines, ["b.wav", 2]])
    book = openpyxl.load_workbook(manifest.file)
    book["clips"].merge_cells("C2:C3")
    book.save(manifest.file)
    clips = manifest.read(tmp_path)
    assert [(c.speaker, c.start, c.end) for c in clips] == [("Ann", 1.5, 60), ("Ann", None, None)]


def test_a_formula_gives_its_result_and_is_no_time_without_one(tmp_path):
    lines = [["path", "label", "start", "end"], *(["a.wav", "sad", 0, f] for f in ("=1+1", "=2+2"))]
    manifest = workbook(tmp_path / "a.xlsx", clips=lines)
    with zipfile.ZipFile(manifest.file) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(manifest.file, "w") as book:
        for name, xml in parts.items():
            book.writestr(name, re.sub(rb"(?<=1\+1</f>)(<v ?/>|<v></v>)", b"<v>2</v>", xml))
    clip, fault = manifest.read(tmp_path)
    assert clip.end == 2
    assert "NEVER CALCULATED" in fault.reason


def test_what_cannot_be_seen_in_a_cell_does_not_count(read):
    labels = ["sad\0\0", "\x1b[32msad\x1b[0m", "\u200bsad"]
    assert {c.label for c in read("path,label", *(f"a.wav,{x}" for x in labels))} == {"sad"}


def test_errors_and_placeholders_are_missing_values(read):
    gaps = ["#REF!", "#DIV/0!", "#NAME?", "#N/A", "Err:502", "-", "--", "?", "<NA>", "n.a."]
    gaps += ["#¿NOMBRE?", "#¡DIV/0!", "#N/D", "#BEZUG!"]
    assert {e.reason for e in read("path,label", *(f"a.wav,{g}" for g in gaps))} == {"no label"}
    rows = (f"a.wav,sad,{gap}" for gap in [*gaps, "Unknown"])
    assert {clip.speaker for clip in read("path,label,speaker", *rows)} == {None}
    clips = read("path,label", "a.wav,'+", "b.wav,'-", "c.wav,#1", "d.wav,none")
    assert [clip.label for clip in clips] == ["+", "-", "#1", "none"]


def test_a_number_is_one_class_however_it_is_written(listed):
    manifest = listed("label", "1.0", "1.0", "'1", '"=""01"""', "10", "2.0")
    assert load(manifest=manifest).labels == ["1", "10", "2.0"]
    assert load(manifest=manifest, labels="2").labels == ["2.0"]


def test_one_speaker_in_several_spellings(listed):
    spellings = ["03", "3.0", "3.0", "spk-03", "spk_03", "spk_03", "SPK 3", "007"]
    manifest = listed("label,speaker", *(f"sad,{speaker}" for speaker in spellings))
    inspection = inspect_dataset(DataOptions(manifest=manifest))
    assert [c.speaker for c in inspection.dataset.clips] == [*["03"] * 3, *["spk_03"] * 4, "007"]
    assert "'3.0' as '03'" in inspection.remarks[-1]
    others = ["1_11", "11_1", "111", "1.1", "1.10", "1", "-1", "10", "a/1", "b/1", "राम", "रमा"]
    assert len(set(map(speaker_key, others))) == len(others)


def test_msp_podcasts_table(read):
    *clips, disputed = read(
        "FileName,EmoClass,EmoAct,SpkrID,Gender,Split_Set",
        "a.wav,A,3,Unknown,Unknown,Train",
        "b.wav,N,3,12,Male,Development",
        "c.wav,S,3,13,Female,Test2",
        "d.wav,X,3,13,Female,Test1",
    )
    assert [(c.label, c.speaker, c.gender, c.split) for c in clips] == [
        ("A", None, None, "train"),
        ("N", "12", "male", "valid"),
        ("S", "13", "female", "test"),
    ]
    assert disputed.reason == "its raters did not agree"


def test_a_path_without_its_suffix(read, tmp_path):
    for name in ("a.mp3", "a.wav", "b.1.flac", "c", "c.wav"):
        (tmp_path / name).touch()
    clips = read("path,label", "a,sad", "b.1,sad", "c,sad", "d,sad")
    assert [clip.path.name for clip in clips] == ["a.wav", "b.1.flac", "c", "d"]


@pytest.mark.parametrize(
    ("values", "channels"),
    [
        (["1", "2.0", ""], [1, 2, None]),
        (["0", "1", "mix"], [1, 2, None]),
        (["Left", "R", "ch3"], [1, 2, 3]),
        (["A", "B"], [1, 2]),
        (["phone", "web", "1"], [None, None, None]),
    ],
)
def test_channels(read, values, channels):
    rows = (f"{number}.wav,sad,{value}" for number, value in enumerate(values))
    assert [clip.channel for clip in read("path,label,channel", *rows)] == channels


def test_every_sheet_counts_channels_alike(tmp_path):
    sheets = {f"day{n}": [["path", "label", "channel"], ["a.wav", "sad", n]] for n in (0, 1)}
    assert [c.channel for c in workbook(tmp_path / "a.xlsx", **sheets).read(tmp_path)] == [1, 2]


def test_channels_that_are_not_understood_are_not_mixed(read, listed):
    lines = ["path,label,channel", "a.wav,sad,agent", "a.wav,calm,caller"]
    assert "the channel 'agent' is not a number" in read(*lines)[0].reason
    assert read(*lines, channel="none")[0].channel is None
    with pytest.raises(DataError, match=r"has no channel 2.*--columns channel=none"):
        load(manifest=listed("label,channel", "sad,B"))


def test_our_own_timeline_reads_back(tmp_path):
    sides = [voice(1, pitch=120), voice(1, pitch=220)]
    write(call := tmp_path / "call.wav", np.stack(sides, axis=1))
    stretches = [
        Stretch(label, {"-1": 0.5, "sad": 0.5}, start=0.0, end=1.0, channel=channel)
        for label, channel in [("-1", 1), ("sad", 2), ("unsure", 2)]
    ]
    printer = Printer("csv", ["-1", "sad"], places := ["start", "end", "channel"])
    rows = [printer.line(nested_row(stretch, places) | {"path": call}) for stretch in stretches]
    (tmp_path / "a.csv").write_text(printer.header() + "".join(rows), newline="")
    dataset = load(manifest=tmp_path / "a.csv")
    assert sorted((c.channel, c.label) for c in dataset.clips) == [(1, "-1"), (2, "sad")]
    assert len({clip.digest for clip in dataset.clips}) == 2
    assert "unsure" in reasons(dataset)["call.wav"]
    assert load(manifest=tmp_path / "a.csv", labels="unsure").labels == ["unsure"]


def test_ratings_and_regions_are_not_taken_for_classes(read, tmp_path):
    for labels in ([number / 7 for number in range(12)], range(50)):
        with pytest.raises(DataError, match=r"ratings.*--tasks"):
            read("path,label", *(f"{label}.wav,{label}" for label in labels))
    records = [{"audio": "a.wav", "label": label} for label in ([{"start": 0}], ["sad"])]
    (tmp_path / "a.json").write_text(json.dumps(records))
    regions, choice = Manifest(str(tmp_path / "a.json")).read(tmp_path)
    assert ("a list or an object" in regions.reason, choice.label) == (True, "sad")


def test_forms_of_one_word_are_one_label(listed):
    manifest = listed("label", "happiness", "Happiness", "happy", "disgusted", "joy")
    assert load(manifest=manifest).labels == ["disgusted", "happy", "joy"]
    assert len(load(manifest=manifest, labels="happy,disgust").clips) == 4
    assert load(manifest=manifest, merge_labels="disgust=joy").labels == ["happy", "joy"]


def test_several_sources_share_their_synonyms(tmp_path):
    plant(tmp_path, "a/joy/1.wav", "a/disgusted/2.wav", "b/03a01Fa.wav", "b/03a01Ea.wav")
    assert load(data_folder=[tmp_path / "a", tmp_path / "b"]).labels == ["disgust", "happy"]


def test_a_model_takes_the_closest_of_its_labels(tmp_path):
    words = ["happiness", "joyful", "Disgusted", "scared", "1.0"]
    dataset = Dataset("data", [Clip(tmp_path, word) for word in words])
    labels = ["happy", "joy", "disgust", "fear", "1"]
    assert [clip.label for clip in match_labels(dataset, labels).clips] == labels


def test_a_folder_whose_labels_are_in_a_table_is_pointed_to_it(tmp_path):
    plant(tmp_path, "samples/1.wav")
    (tmp_path / "data.tsv").write_text("file_id\temotion\n1.wav\tsad\n")
    with pytest.raises(DataError, match=r"--manifest \S+data.tsv'? --data_folder \S+samples"):
        load(data_folder=tmp_path)
    assert load(manifest=tmp_path / "data.tsv", data_folder=tmp_path / "samples").labels == ["sad"]
    assert load(data_folder=tmp_path, corpus="folders").labels == ["samples"]

    (tmp_path / "samples").rename(tmp_path / "sad")
    (remark,) = inspect_dataset(DataOptions(data_folder=tmp_path)).remarks
    assert "data.tsv: Not read" in remark


def test_damaged_clips_are_counted_and_listed(listed):
    manifest = listed("label", "sad", "calm")
    cut = write(manifest.parent / "1.wav", voice(2))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 3 // 4])
    inspection = inspect_dataset(DataOptions(manifest=manifest))
    assert noted(inspection.dataset, "damaged in 1 of 2 clips")
    print_inspection(inspection, Console(file=(page := io.StringIO())))
    assert f"1.wav: {inspection.dataset.clips[1].warning}" in page.getvalue()
