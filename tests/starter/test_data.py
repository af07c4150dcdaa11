import pytest

from recipes.starter import data
from recipes.starter.data import data_options
from ser_plugins.corpora import EmoDB
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.publishing.public_corpora import PUBLIC
from tests.audio.sounds import voice, write
from tests.corpora.trees import described, load, plant

UNKNOWN_USER = "d14a028c2a3a2bc9476102bb288234c415a2b01f828ea62ac5b3e42f"


def meeting(folder, *turns):
    write(folder / "trn00.wav", voice(9))
    lines = (f"SPEAKER trn00 1 {at} {s} <NA> <NA> {who} <NA> <NA>\n" for at, s, who in turns)
    (folder / "debug.train.rttm").write_text("".join(lines))
    return folder


def test_every_source_keeps_its_name_and_its_licence(tmp_path, monkeypatch):
    monkeypatch.setattr(EmoDB, "fetch", lambda _: plant(tmp_path / "1", "03a01Wa.wav"))
    monkeypatch.setattr(data, "download", lambda *_: plant(tmp_path / "2", "84/7/84-7-0.wav"))
    sources = {
        "emodb": None,
        "librispeech": None,
        "ravdess": plant(tmp_path / "3", "03-01-05-02-01-01-12.wav"),
        "nemo": plant(tmp_path / "4", "samples/EB0_anger_1.wav"),
        "ami": meeting(tmp_path / "5", (0, 2, "MEE068")),
        "emospeech": plant(tmp_path / "6", "House/go-safe-calm-2019-ab12.wav"),
    }
    dataset = load(**data_options(tmp_path / "work", sources))
    assert sorted(clip.corpus for clip in dataset.clips) == sorted(sources)
    assert dataset.licences == {name: PUBLIC[name].licence for name in sources}


def test_librispeech_gives_the_first_readings_of_each_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "READINGS_PER_READER", 1)
    names = ("84/7/84-7-0000.wav", "84/7/84-7-0001.wav", "174/5/174-5-0000.wav")
    folder = plant(tmp_path / "LibriSpeech/dev-clean", *names)
    (folder.parent / "SPEAKERS.TXT").write_text(";ID |SEX| SUBSET\n84   | F | dev-clean\n")
    assert described(load(**data_options(tmp_path, {"librispeech": folder}))) == {
        "84-7-0000.wav": ("neutral", "84", "female"),
        "174-5-0000.wav": ("neutral", "174", None),
    }


def test_ami_gives_the_stretches_where_one_speaker_talks_alone(tmp_path):
    turns = [(0, 0.6, "FEE1"), (0.6, 2.4, "FEE1"), (1.3, 0.8, "MEE2"), (3.1, 1, "MEE2")]
    folder = meeting(tmp_path / "ami", *turns, (6, 2, "FEE1"), (6, 2, "MEE2"))
    clips = load(**data_options(tmp_path, {"ami": folder})).clips
    assert [(c.start, c.end, c.speaker, c.gender, c.label) for c in clips] == [
        (0, 1.3, "FEE1", "female", "neutral"),
        (3.1, 4.1, "MEE2", "male", "neutral"),
    ]


def test_emospeech_gives_the_words_of_known_speakers_or_those_of_its_table(tmp_path):
    word = "go-glass break-calm-2019-ab12.wav"
    others = ("background-safe-None-2019-ab12.wav", f"no-safe-angry-2019-{UNKNOWN_USER}.wav")
    sources = {"emospeech": plant(tmp_path / "words", word, *others)}
    assert described(load(**data_options(tmp_path, sources))) == {word: ("calm", "ab12", None)}
    (tmp_path / "words/words.csv").write_text(f"path,label,speaker\n{word},happy,u1\n")
    assert described(load(**data_options(tmp_path, sources))) == {word: ("happy", "u1", None)}


def test_a_source_that_cannot_be_had_is_refused(tmp_path):
    for sources, error, words in [
        ({"emotale": tmp_path}, SettingsError, "unknown source"),
        ({"nemo": None}, SettingsError, "give a clone of github.com/amu-cai/nEMO"),
        ({"ami": tmp_path / "gone"}, DataError, "no such folder"),
        ({"librispeech": tmp_path}, DataError, "holds no clips"),
    ]:
        with pytest.raises(error, match=words):
            data_options(tmp_path, sources)
