import pytest

from recipes.starter import data
from recipes.starter.data import data_options
from ser_plugins.corpora import EmoDB
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.publishing.public_corpora import PUBLIC
from tests.audio.sounds import voice, write
from tests.corpora.trees import described, load, plant

READINGS = ("84/7/84-7-0000.wav", "84/7/84-7-0001.wav", "174/5/174-5-0000.wav", "9/1/9-1-0.wav")


def meetings(folder, *turns):
    """The turns are in the first of two meetings. The second has one of them, and a newcomer."""
    rows = [("trn00", *turn) for turn in turns] + [("trn01", *turns[-1]), ("trn01", 3, 2, "FEO9")]
    write(folder / "trn00.wav", voice(9))
    write(folder / "trn01.wav", voice(9)[::-1])
    lines = (f"SPEAKER {name} 1 {at} {s} <NA> <NA> {who} <NA> <NA>\n" for name, at, s, who in rows)
    (folder / "debug.train.rttm").write_text("".join(lines))
    return folder


def test_every_source_keeps_its_name_and_its_licence(tmp_path, monkeypatch):
    monkeypatch.setattr(EmoDB, "fetch", lambda _: plant(tmp_path / "1", "03a01Wa.wav"))
    monkeypatch.setattr(data, "download", lambda *_: plant(tmp_path / "2", *READINGS))
    sources = {
        "emodb": None,
        "librispeech": None,
        "ravdess": plant(tmp_path / "3", "03-01-05-02-01-01-12.wav"),
        "nemo": plant(tmp_path / "4", "samples/EB0_anger_1.wav"),
        "ami": meetings(tmp_path / "5", (0, 2, "MEE068")),
    }
    dataset = load(**data_options(tmp_path / "work", sources))
    assert {clip.corpus for clip in dataset.clips} == set(sources)
    assert dataset.licences == {name: PUBLIC[name].licence for name in sources}


def test_librispeech_gives_the_first_readings_and_keeps_readers_back(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "READINGS_PER_READER", 1)
    folder = plant(tmp_path / "LibriSpeech/dev-clean", *READINGS)
    (folder.parent / "SPEAKERS.TXT").write_text(";ID |SEX| SUBSET\n84   | F | dev-clean\n")
    assert described(load(**data_options(tmp_path, {"librispeech": folder}))) == {
        "84-7-0000.wav": ("neutral", "84", "female"),
        "9-1-0.wav": ("neutral", "9", None),
    }
    assert list(described(load(manifest=tmp_path / "unheard/librispeech.csv"))) == [
        "174-5-0000.wav"
    ]


def test_ami_gives_its_turns_in_pieces_and_keeps_later_speakers_back(tmp_path):
    folder = meetings(tmp_path / "ami", (0, 0.6, "FEE1"), (1, 5, "FEE1"), (7, 1.5, "MEE2"))
    clips = load(**data_options(tmp_path, {"ami": folder})).clips
    assert sorted((c.path.stem, c.start, c.end, c.speaker, c.gender) for c in clips) == [
        ("trn00", 1, 3.5, "FEE1", "female"),
        ("trn00", 3.5, 6, "FEE1", "female"),
        ("trn00", 7, 8.5, "MEE2", "male"),
        ("trn01", 7, 8.5, "MEE2", "male"),
    ]
    assert [clip.speaker for clip in load(manifest=tmp_path / "unheard/ami.csv").clips] == ["FEO9"]


def test_emotale_gives_its_english_clips_of_the_four_emotions(tmp_path):
    folder = plant(tmp_path / "wav", "EN_004_H_1.wav", "EN_004_B_1.wav", "DK_004_H_1.wav")
    found = described(load(manifest=data.emotale_manifest(tmp_path, folder)))
    assert found == {"EN_004_H_1.wav": ("happy", "004", None)}


def test_a_source_that_cannot_be_had_is_refused(tmp_path):
    for sources, error, words in [
        ({"emotale": tmp_path}, SettingsError, "unknown source"),
        ({"nemo": None}, SettingsError, "give a clone of github.com/amu-cai/nEMO"),
        ({"ami": tmp_path / "gone"}, DataError, "no such folder"),
        ({"librispeech": tmp_path}, DataError, "holds too few clips"),
    ]:
        with pytest.raises(error, match=words):
            data_options(tmp_path, sources)
