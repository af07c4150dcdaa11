import csv
import re
import shutil
from collections import Counter

import pytest

from ser_plugins.corpora import NEMO, make_folds
from ser_plugins.corpora.vocabulary import standard_label
from ser_plugins.errors import DataError, SettingsError
from tests.audio.sounds import write
from tests.corpora.trees import described, load, noted, plant, reasons

NAMES = {
    "emodb": {
        "wav/03a01Wa.wav": ("angry", "03", "male"),
        "wav/08b10Ac.wav": ("fearful", "08", "female"),
    },
    "ravdess": {
        "Actor_12/03-01-05-02-01-01-12.wav": ("angry", "12", "female"),
        "Actor_01/03-01-02-01-01-01-01.wav": ("calm", "01", "male"),
    },
    "nemo": {
        "samples/EB0_anger_1.wav": ("angry", "EB0", "female"),
        "samples/EB0_anger_11.wav": ("angry", "EB0", "female"),
        "samples/MP0_fear_1.wav": ("fearful", "MP0", "male"),
        "samples/WR0_surprised_70.wav": ("surprised", "WR0", "male"),
    },
    "savee": {"DC_sa01.wav": ("sad", "DC", "male"), "KL/su15.wav": ("surprised", "KL", "male")},
    "tess": {
        "OAF_Fear/OAF_back_fear.wav": ("fearful", "OAF", "female"),
        "OAF_neutral/OA_bite_neutral.wav": ("neutral", "OAF", "female"),
        "YAF_pleasant_surprised/YAF_back_ps.wav": ("surprised", "YAF", "female"),
    },
    "esd": {
        "0011/Angry/0011_000351.wav": ("angry", "0011", "male"),
        "0015/Surprise/evaluation/0015_001401.wav": ("surprised", "0015", "female"),
    },
    "crema_d": {
        "AudioWAV/1001_DFA_ANG_XX.wav": ("angry", "1001", None),
        "AudioWAV/1040_ITH_SAD_X.wav": ("sad", "1040", None),
    },
}


@pytest.mark.parametrize("corpus", NAMES)
def test_a_corpus_is_recognised_also_from_above_and_when_doubled(tmp_path, corpus):
    folder = plant(tmp_path / "copy", *NAMES[corpus])
    expected = {name.split("/")[-1]: facts for name, facts in NAMES[corpus].items()}
    assert described(load(data_folder=folder)) == expected

    plant(folder / "nested", *NAMES[corpus])
    dataset = load(data_folder=tmp_path)
    assert (dataset.name, len(dataset.clips)) == (corpus, len(expected))
    assert reasons(dataset) == dict.fromkeys(expected, "a second copy")
    assert noted(dataset, "not comparable")


def test_emodb_2_gives_its_speech_and_not_its_laryngograms(tmp_path):
    dataset = load(data_folder=plant(tmp_path, "laryngo/03a01Wa.wav", "wav/03a01Wa.wav"))
    assert [clip.path.parent.name for clip in dataset.clips] == ["wav"]
    assert "laryngograph" in reasons(dataset)["03a01Wa.wav"]


def test_files_of_one_name_are_copies_only_if_their_sound_is_the_same(tmp_path):
    first = plant(tmp_path, "a/DC_a01.wav") / "a/DC_a01.wav"
    (tmp_path / "b").mkdir()
    (tmp_path / "b/DC_a01.wav").write_bytes(first.read_bytes() + b"JUNK\0\0\0\0")
    assert reasons(load(data_folder=tmp_path)) == {"DC_a01.wav": "a second copy"}
    with pytest.raises(DataError, match=r"b.DC_a01\.wav: .*their sound differs"):
        load(data_folder=plant(tmp_path, "b/DC_a01.wav"))


def test_emodb(real_data):
    dataset = load(data_folder=real_data / "emodb" / "wav")
    assert Counter(clip.label for clip in dataset.clips) == {
        "angry": 127,
        "bored": 81,
        "neutral": 79,
        "happy": 71,
        "fearful": 69,
        "sad": 62,
        "disgust": 46,
    }
    assert (dataset.notes, dataset.left_out) == ([], [])
    folds = make_folds(dataset, "kfold")
    assert [len({clip.speaker for clip in fold.test}) for fold in folds] == [1] * 10


def test_ravdess(real_data):
    dataset = load(data_folder=real_data / "ravdess")
    assert (len(dataset.clips), len({clip.digest for clip in dataset.clips})) == (1440, 1439)
    assert dataset.left_out == []
    for note in dataset.notes:  # The detector may miss 0.5% of the clips.
        assert re.match("No speech was detected in [1-7] of", note)
    folds = make_folds(dataset, "kfold")
    assert {clip.speaker for clip in folds[0].test} == {"01", "11", "20", "21"}
    assert [(len(f.train), len(f.valid), len(f.test)) for f in folds] == [(960, 240, 240)] * 6


def test_nemo_is_read_as_its_own_table_has_it(real_data):
    with (real_data / "nemo" / "data.tsv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert {
        c.path.name: (c.label, c.speaker, c.gender) for c in NEMO().read(real_data / "nemo")
    } == {
        row["file_id"]: (standard_label(row["emotion"]), row["speaker_id"].strip(), row["gender"])
        for row in rows
    }


def test_ravdess_counts_all_that_is_not_its_speech(tmp_path):
    left_out = {
        "01-01-05-02-01-01-12.mp4": "its take is read from a .wav file",
        "02-01-05-02-01-01-12.mp4": "video without sound",
        "03-02-05-02-01-01-12.wav": "song, not speech",
        "memo.wav": "not named like a clip of ravdess",
    }
    dataset = load(data_folder=plant(tmp_path, "03-01-05-02-01-01-12.wav", *left_out))
    assert (len(dataset.clips), reasons(dataset)) == (1, left_out)


def test_crema_d_from_its_audio_folder(tmp_path):
    audio = plant(tmp_path / "AudioWAV", "1001_DFA_ANG_XX.wav", "1002_IEO_HAP_HI.wav")
    shutil.copy(audio / "1002_IEO_HAP_HI.wav", audio / "1002_IEO_NEU_XX.wav")
    write(audio / "1076_MTI_SAD_XX.wav", [0.0] * 100)
    (tmp_path / "VideoDemographics.csv").write_text(
        '"ActorID","Age","Sex"\n1001,51,"Male"\n1002,21,"Female"\n'
    )
    dataset = load(data_folder=audio)
    assert [clip.gender for clip in dataset.clips] == ["male", "female", "female"]
    assert reasons(dataset) == {"1076_MTI_SAD_XX.wav": "silent"}
    assert noted(dataset, "more than one label in 2 of 3")


@pytest.fixture
def iemocap(tmp_path):
    codes = {"impro01": ["neu", "ang", "exc", "xxx"], "script01_1b": ["hap", "sad", "fru"]}
    for session in range(1, 6):
        labels = tmp_path / f"Session{session}/dialog/EmoEvaluation"
        labels.mkdir(parents=True)
        for kind in codes:
            dialog, lines = f"Ses0{session}F_{kind}", ["% [START_TIME - END_TIME] TURN_NAME"]
            for number, code in enumerate(codes[kind]):
                for utterance in (f"{dialog}_F00{number}", f"{dialog}_M00{number}"):
                    plant(tmp_path, f"Session{session}/sentences/wav/{dialog}/{utterance}.wav")
                    lines += [f"[6.29 - 8.23]\t{utterance}\t{code}\t[2.5, 2.5]", "C-E2:\tSad;\t()"]
            (labels / f"{dialog}.txt").write_text("\n".join(lines))
            (labels / f"._{dialog}.txt").write_bytes(b"\x00\x05\x16\x07\xff")
    return tmp_path


def test_iemocap_benchmark(iemocap):
    dataset = load(data_folder=iemocap)
    assert Counter(c.label for c in dataset.clips) == {
        "angry": 10,
        "happy": 20,
        "neutral": 10,
        "sad": 10,
    }
    assert described(dataset)["Ses01F_impro01_M002.wav"] == ("happy", "Ses01M", "male")
    assert len(dataset.left_out) == 20

    def tested(folds):
        return [sorted({c.speaker for c in f.test}) for f in make_folds(dataset, "kfold", folds)]

    assert tested(None) == tested(5) == [[f"Ses0{n}F", f"Ses0{n}M"] for n in range(1, 6)]
    assert list(map(len, tested(10))) == [1] * 10
    assert len(load(data_folder=iemocap / "Session2" / "sentences").clips) == 10


def test_iemocap_options(iemocap):
    assert len(load(data_folder=iemocap, improvised_only="true").clips) == 30
    chosen = load(data_folder=iemocap, labels="happy,excited,frustrated")
    assert Counter(c.label for c in chosen.clips) == {"happy": 10, "excited": 10, "frustrated": 10}
    merged = load(data_folder=iemocap, merge_labels="frustrated=angry")
    assert Counter(c.label for c in merged.clips) == {
        "angry": 20,
        "happy": 20,
        "neutral": 10,
        "sad": 10,
    }
    renamed = load(data_folder=iemocap, merge_labels="happy=glad")
    assert Counter(c.label for c in renamed.clips) == {
        "angry": 10,
        "glad": 20,
        "neutral": 10,
        "sad": 10,
    }


def test_an_incomplete_iemocap_is_refused(iemocap):
    next(iemocap.rglob("Ses03F_impro01_M000.wav")).unlink()
    with pytest.raises(DataError, match="audio of Ses03F_impro01_M000 is missing"):
        load(data_folder=iemocap)
    shutil.rmtree(iemocap / "Session1" / "dialog")
    with pytest.raises(DataError, match="labels are missing"):
        load(data_folder=iemocap)


def test_meld_goes_on_without_its_two_bad_clips(tmp_path):
    folders = {
        "train": "train_splits",
        "dev": "dev_splits_complete",
        "test": "output_repeated_splits_test",
    }
    for split, folder in folders.items():
        plant(tmp_path, *(f"{folder}/dia0_utt{number}.mp4" for number in range(3)))
        (tmp_path / f"{split}_sent_emo.csv").write_text(
            "Sr No.,Utterance,Speaker,Emotion,Dialogue_ID,Utterance_ID\n"
            '1,"Oh, hi.",A,joy,0,0\n2,No.,B,anger,0,1\n3,Why?,A,sadness,0,2\n'
        )
    (tmp_path / "train_splits/dia0_utt2.mp4").write_bytes(b"damaged")
    (tmp_path / "dev_splits_complete/dia0_utt2.mp4").unlink()
    dataset = load(data_folder=tmp_path)
    assert (dataset.labels, len(dataset.left_out)) == (["angry", "happy", "sad"], 2)
    (fold,) = make_folds(dataset)
    assert (len(fold.train), len(fold.valid), len(fold.test)) == (2, 2, 3)
    assert not fold.speaker_independent

    (tmp_path / "train_splits/dia0_utt1.mp4").unlink()
    with pytest.raises(DataError, match="3 files"):
        load(data_folder=tmp_path)


def test_meld_prefers_its_corrected_cuts(tmp_path):
    names = ["dia0_utt0.mp4", "dia0_utt1.mp4", "final_videos_testdia0_utt1.mp4"]
    plant(tmp_path / "output_repeated_splits_test", *names)
    (tmp_path / "test_sent_emo.csv").write_text(
        "Speaker,Emotion,Dialogue_ID,Utterance_ID\nA,joy,0,0\nB,anger,0,1\n"
    )
    dataset = load(data_folder=tmp_path)
    assert described(dataset) == {names[0]: ("happy", "A", None), names[2]: ("angry", "B", None)}
    assert "corrected" in reasons(dataset)[names[1]]


def test_several_corpora_at_once(tmp_path):
    folders = [plant(tmp_path / name, *NAMES[name]) for name in ("emodb", "ravdess")]
    dataset = load(data_folder=folders)
    assert (dataset.name, dataset.licence) == ("emodb+ravdess", "CC BY 4.0; CC BY-NC-SA 4.0")
    assert [c.speaker for c in dataset.clips] == [
        "emodb/03",
        "emodb/08",
        "ravdess/01",
        "ravdess/12",
    ]

    together = load(data_folder=tmp_path, corpus="EmoDB, RAVDESS")
    assert (together.clips, together.left_out) == (dataset.clips, [])
    with pytest.raises(DataError, match="--corpus emodb,ravdess"):
        load(data_folder=tmp_path)
    with pytest.raises(SettingsError, match="one for each"):
        load(data_folder=folders, corpus="emodb,ravdess,tess")
