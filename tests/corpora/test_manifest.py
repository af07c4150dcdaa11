import csv
import json
import random

import openpyxl
import pytest

from ser_plugins.corpora import Clip, make_folds
from ser_plugins.errors import DataError
from tests.audio.sounds import voice, write
from tests.corpora.trees import load, plant, reasons

HEADER = ["path", "label", "speaker", "gender", "start", "end"]
ROWS = [
    ["audio/a, b.wav", "Wütend", "03", "female", "0.25", "1.5"],
    ["audio/a, b.wav", "sad", "5", "male", "1.5", "2.0"],
    ["audio/c.wav", "sad", "JK", "male", "", ""],
    ["audio/d.wav", "sad", "04", "female", "", ""],
]


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "audio/a, b.wav", voice(2))
    return plant(tmp_path, "audio/c.wav", "audio/d.wav")


def save(path, lines, encoding="utf-8", **dialect):
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        workbook.active.append(["A cover sheet"])
        sheet = workbook.create_sheet()
        for line in lines:
            sheet.append(line)
        workbook.save(path)
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows(lines)
    return path


def from_text(folder, text, name="clips.csv", **options):
    (folder / name).write_text(text, encoding="utf-8")
    return load(manifest=folder / name, **options)


@pytest.fixture
def clean(folder):
    return load(manifest=save(folder / "clean.csv", [HEADER, *ROWS])).clips


def test_the_clean_file(clean, folder):
    assert [(c.label, c.speaker, c.gender, c.duration) for c in clean] == [
        ("Wütend", "03", "female", 1.25),
        ("sad", "5", "male", 0.5),
        ("sad", "JK", "male", 0.3),
        ("sad", "04", "female", 0.3),
    ]
    assert clean[2] == Clip(
        folder / "audio/c.wav", "sad", "JK", "male", digest=clean[2].digest, duration=0.3
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_way_of_saving_gives_the_clean_result(folder, clean, seed):
    chance = random.Random(seed)

    def maybe(change, value):
        return change(value) if chance.random() < 0.5 else value

    synonyms = ["File Name", "emotion", "Speaker_ID", "sex", "start (s)", "end_time"]
    header = [maybe(str.upper, chance.choice(pair)) for pair in zip(HEADER, synonyms, strict=True)]
    rows = [
        [
            maybe(lambda text: text.replace("/", "\\"), path),
            label,
            speaker,
            maybe(lambda text: text[0].upper() + ".", gender),
            maybe(lambda text: text.replace(".", ","), start),
            maybe(lambda text: text and f"00:00:0{text}", end),
        ]
        for path, label, speaker, gender, start, end in chance.sample(ROWS, len(ROWS))
    ]
    rows[0][1] = maybe(lambda label: label.replace("sad", "SAD"), rows[0][1])
    order = chance.sample(range(6), 6)
    lines = [[maybe(" {} ".format, line[i]) for i in order] + ["note"] for line in [header, *rows]]
    lines.insert(chance.randint(1, 5), [""] * 7)
    lines = maybe(lambda lines: [["Calls; by label, 2024"], [], *lines, []], lines)
    path = save(
        folder / chance.choice(["clips.csv", "clips.TSV", "clips.txt", "clips.xlsx"]),
        lines,
        encoding=chance.choice(["utf-8", "utf-8-sig"]),
        delimiter=chance.choice(",;\t|"),
        lineterminator=chance.choice(["\n", "\r\n", "\r"]),
        quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    assert load(manifest=path).clips == clean


def test_json_in_each_of_its_shapes(folder, clean):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    records[0] |= {"start": 0.25, "end": 1.5}
    records[1] |= {"speaker": 5}
    records[2] |= {"start": None, "end": float("nan")}
    assert from_text(folder, "\n\n".join(map(json.dumps, records)), "a.jsonl").clips == clean
    assert from_text(folder, json.dumps(records, indent=2), "a.json").clips == clean


def test_speechbrain_json(folder):
    records = {
        "u1": {"wav": "{data_root}/audio/c.wav", "length": 0.3, "emo": "neu"},
        "u2": {"wav": {"file": "audio/a, b.wav", "start": 8000, "stop": 24000}, "emo": "ang"},
    }
    (folder / "lists").mkdir()
    dataset = from_text(folder / "lists", json.dumps(records), "a.json", data_folder=folder)
    assert [(c.label, c.start, c.end) for c in dataset.clips] == [
        ("ang", 0.5, 1.5),
        ("neu", None, None),
    ]


def test_an_offset_and_a_duration_make_a_stretch(folder):
    record = {"audio_filepath": "audio/a, b.wav", "offset": 0.5, "duration": 1, "label": 0}
    (clip,) = from_text(folder, json.dumps(record), "a.jsonl").clips
    assert (clip.label, clip.start, clip.end) == ("0", 0.5, 1.5)


def test_an_option_names_any_column(folder):
    text = "take,mood,label,Subject\naudio/c.wav,sad,x,y\n"
    (clip,) = from_text(folder, text, columns="path=Take,label=subject,speaker=label").clips
    assert (clip.label, clip.speaker) == ("y", "x")
    with pytest.raises(DataError, match=r"no speaker column.*'who'"):
        from_text(folder, text, columns="path=take,speaker=who")


def test_a_row_with_no_label_is_counted(folder):
    dataset = from_text(folder, "path,label\naudio/c.wav,sad\naudio/d.wav\n")
    assert reasons(dataset) == {"d.wav": "no label"}


def test_all_bad_rows_are_listed_at_once(folder):
    bad_rows = {
        "audio/absent.wav,sad,,,train": "no such file",
        ",sad,,,train": "path is empty",
        "C:\\audio\\c.wav,sad,,,train": "Windows drive",
        "https://example.invalid/c.wav,sad,,,train": "is a URL",
        "audio/c.wav,sad,soon,,train": "'soon' is not a time",
        "audio/c.wav,sad,#REF!,0.2,train": "'#REF!' is not a time",
        "audio/c.wav,sad,0.1,0.101,train": "too short",
        "audio/c.wav,['sad' 'calm'],,,train": "label is a list",
        "audio/c.wav,sad,0.2,0.1,train": "no stretch",
        "audio/c.wav,sad,0,4800,train": "lasts 0.30 s",
        "audio/c.wav,sad,0,1,0,2,train": "more cells",
        "audio/c.wav,sad,,,later": "'later' is not train",
        "audio/c.wav,sad,,,": "'' is not train",
    }
    with pytest.raises(DataError) as refusal:
        from_text(folder, "\n".join(["path,label,start,end,split", *bad_rows]))
    lines = str(refusal.value).splitlines()[1:]
    for number, (line, cause) in enumerate(zip(lines, bad_rows.values(), strict=True), start=2):
        assert f"clips.csv, line {number}: " in line
        assert cause in line


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b"path,label\n", "no usable clips"),
        ("a.csv", b"audio/c.wav,sad\n", "no path column"),
        ("a.csv", b"Title\npath;mood\n", "no label column.*'mood'.*--columns label="),
        ("a.csv", b"path,emotion,class\n", "'emotion' or 'class'"),
        ("a.csv", b"path,label\nc.wav,sad\nd.wav,sad\n", "nor is any other.*--data_folder"),
        ("a.csv", b'path,label,note\naudio/c.wav,sad,"oh\naudio/d.wav,sad,\n', "quote left open"),
        ("a.csv", "path,label\na.wav,wütend".encode("cp1252"), "not UTF-8"),
        ("a.csv", "path,label\n".encode("utf-16"), "not UTF-8"),
        ("a.csv", b"path,label,start,last\na.wav,sad,0,1\n", "--columns end="),
        ("a.csv", b"path,label,first,end\na.wav,sad,0,1\n", "--columns start="),
        ("a.jsonl", b'{"path": "a"}\n{"path"\n', "line 3: is not valid JSON"),
        ("a.json", b"[1]", "expected an object"),
        ("a.xlsx", b"path,label\n", "not an xlsx"),
        ("a.xls", b"", "save it as xlsx"),
    ],
)
def test_a_file_that_cannot_be_read_gets_one_line_with_the_cause(folder, name, content, cause):
    (folder / name).write_bytes(content)
    with pytest.raises(DataError, match=cause) as refusal:
        load(manifest=folder / name)
    assert "\n" not in str(refusal.value)


def test_shuffling_the_rows_changes_no_fold(tmp_path):
    rows = [[f"{number}.wav", "ab"[number % 2], f"s{number // 4}"] for number in range(24)]
    plant(tmp_path, *(row[0] for row in rows))
    results = [
        make_folds(load(manifest=save(tmp_path / "a.csv", [HEADER[:3], *order])), "kfold")
        for order in (rows, random.Random(0).sample(rows, len(rows)))
    ]
    assert results[0] == results[1]


def test_rs_missing_value_is_no_speaker_and_no_label(folder):
    (path := folder / "r.csv").write_text(
        "path,label,speaker\naudio/c.wav,sad,NA\naudio/c.wav,NA,1"
    )
    dataset = load(manifest=path)
    assert [(clip.label, clip.speaker) for clip in dataset.clips] == [("sad", None)]
    assert not dataset.speaker_independent
