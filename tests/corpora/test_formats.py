"""Parquet, Hugging Face datasets, Kaldi data folders and labels in file names."""

import json
import sys

import pyarrow
import pytest
from pyarrow import ipc, parquet

from ser_plugins.corpora import read_unlabelled
from ser_plugins.errors import DataError, SettingsError
from tests.audio.sounds import voice, write
from tests.corpora.trees import described, load, plant, reasons


@pytest.fixture
def sounds(tmp_path, monkeypatch):
    monkeypatch.setenv("SER_CACHE", str(tmp_path / "cache"))
    return sorted(plant(tmp_path / "audio", "a.wav", "b.wav", "c.wav").iterdir())


def write_arrow(file, **columns):
    """As `datasets` saves a table whose `label` is a ClassLabel."""
    features = {"label": {"_type": "ClassLabel", "names": ["sad", "calm"]}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.table(columns, metadata=about)
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".parquet":
        parquet.write_table(table, file)
    else:
        with ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    return file


def test_parquet_with_embedded_audio_and_class_names(sounds, tmp_path):
    audio = [
        {"bytes": sounds[0].read_bytes(), "path": "../../a.wav"},
        {"bytes": None, "path": "audio/b.wav"},
        {"bytes": sounds[2].read_bytes(), "path": "c.wav"},
    ]
    file = write_arrow(
        tmp_path / "x.parquet", path=["/gone.wav"] * 3, audio=audio, label=[0, 1, -1]
    )
    dataset = load(manifest=file)
    assert described(dataset) == {"a.wav": ("sad", None, None), "b.wav": ("calm", None, None)}
    assert tmp_path / "cache" in dataset.clips[1].path.parents
    assert reasons(dataset) == {"c.wav": "no label"}
    assert [row.path.name for row in read_unlabelled(file)[0]] == ["a.wav", "b.wav", "c.wav"]


def test_audio_as_samples_or_as_bare_bytes(sounds, tmp_path):
    samples = {"array": voice(0.5).tolist(), "sampling_rate": 8000}
    for audio, seconds in ((samples, 1.0), (sounds[0].read_bytes(), 0.3)):
        (clip,) = load(manifest=write_arrow(tmp_path / "x.parquet", audio=[audio], label=[0])).clips
        assert clip.duration == pytest.approx(seconds, abs=0.01)


@pytest.mark.parametrize(
    "form", ["data/{}-0000{}-of-00002.parquet", "{}/data-0000{}-of-00002.arrow"]
)
def test_a_dataset_folder_keeps_its_splits(sounds, tmp_path, form):
    for number, split in enumerate(["train", "train", "test"]):
        audio = [{"bytes": sounds[number].read_bytes(), "path": sounds[number].name}]
        write_arrow(tmp_path / "set" / form.format(split, number), audio=audio, label=[number % 2])
    for option in ("data_folder", "manifest"):
        dataset = load(**{option: tmp_path / "set"})
        splits = {clip.path.stem: clip.split for clip in dataset.clips}
        assert (dataset.name, splits) == ("set", {"a": "train", "b": "train", "c": "test"})


def test_unreadable_parquet(tmp_path, monkeypatch):
    (file := tmp_path / "x.parquet").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(DataError, match="Git LFS pointer"):
        load(manifest=file)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(SettingsError, match="parquet extra"):
        load(manifest=file)


def write_kaldi(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_kaldi_segments(tmp_path):
    write(tmp_path / "audio/my call.wav", voice(2.0))
    files = {
        "wav.scp": "call audio/my call.wav\n",
        "segments": "u1 call 0 0.5\nu2\tcall 1.25 -1\n\n",
        "utt2spk": "u1 al\nu2 bo\n",
        "spk2gender": "al m\nbo f\n",
        "utt2emo": "u2 calm\nu1 sad\n",
        "utt2arousal": "u1 1\nu2 4.5\n",
        "utt2dur": "u1 0.5\nu2 0.75\n",
    }
    folder = write_kaldi(tmp_path / "data/all", files)
    for source in ({"data_folder": folder}, {"manifest": folder / "wav.scp"}):
        clips = load(**source, tasks="label,arousal").clips
        assert [(c.start, c.end, c.label, c.speaker, c.gender, c.ratings) for c in clips] == [
            (0, 0.5, "sad", "al", "male", {"arousal": 1}),
            (1.25, None, "calm", "bo", "female", {"arousal": 4.5}),
        ]
    for name, text, message in (
        ("segments", "u1 call 0 1\nu2 other 1 2", "u2 needs a recording"),
        ("segments", "u1 call 0 1", "u2 has .*, but is not in segments"),
        ("utt2emo", "u1 sad\nu1 calm", "line 2: u1 is listed twice"),
    ):
        with pytest.raises(DataError, match=message):
            load(data_folder=write_kaldi(folder, files | {name: text}))


def test_kaldi_splits_and_a_command_that_is_never_run(sounds, tmp_path):
    for split, sound in zip(("train", "dev"), sounds, strict=False):
        write_kaldi(tmp_path / "data" / split, {"wav.scp": f"u {sound}", "text": "u sad"})
    clips = load(data_folder=tmp_path / "data", columns="label=text").clips
    assert [clip.split for clip in clips] == ["train", "valid"]
    (tmp_path / "data/dev/wav.scp").write_text(f"u touch {tmp_path / 'ran'} |")
    with pytest.raises(DataError, match="is a command, which is never run"):
        load(data_folder=tmp_path / "data", columns="label=text")
    assert not (tmp_path / "ran").exists()


def test_a_pattern_reads_a_folder(tmp_path):
    plant(tmp_path, "f/EN_01_A_1.wav", "m/en_02_S_2_b.wav", "f/DK_01_A_1.wav")
    dataset = load(data_folder=tmp_path, pattern="{gender}/EN_{speaker}_{label}_*")
    assert described(dataset) == {
        "EN_01_A_1.wav": ("A", "01", "female"),
        "en_02_S_2_b.wav": ("S", "02", "male"),
    }
    assert "not named like" in reasons(dataset)["DK_01_A_1.wav"]
    assert load(data_folder=tmp_path, pattern="??_{speaker}_{label}_1.wav").labels == ["A"]


def test_a_pattern_adds_to_a_manifest(tmp_path):
    plant(tmp_path, "01_A.wav", "02_S.wav", "odd.wav")
    (file := tmp_path / "x.csv").write_text("file,mood\n01_A.wav,up\n02_S,down\n")
    options = {"manifest": file, "pattern": "{speaker}_{label}"}
    assert list(described(load(**options)).values()) == [("A", "01", None), ("S", "02", None)]
    assert load(**options, columns="label=mood").labels == ["down", "up"]
    file.write_text("file\n01_A.wav\nodd.wav\n")
    with pytest.raises(DataError, match=r"line 3.*not named like"):
        load(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "{emotion}_*"}, "use {label}"),
        ({"pattern": "{speaker}{label}"}, "something between"),
        ({"pattern": "{speaker}_*"}, "add {label}"),
        ({"pattern": "X_{label}"}, r"fits no file, such as 01_A\.wav"),
        ({"pattern": "*_{label}", "layout": "label"}, "applies only"),
        ({"pattern": "*_{label}", "corpus": "emodb"}, "applies only"),
    ],
)
def test_bad_patterns(tmp_path, options, message):
    with pytest.raises((DataError, SettingsError), match=message):
        load(data_folder=plant(tmp_path, "01_A.wav"), **options)
