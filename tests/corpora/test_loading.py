import io
import shutil
import tracemalloc

import numpy as np
import pytest
from pydantic import ValidationError
from rich.console import Console

from ser_plugins.corpora import Clip, Corpus, DataOptions, inspect_dataset, print_inspection
from ser_plugins.errors import DataError, SettingsError
from tests.audio.sounds import RATE, voice, write
from tests.corpora.trees import described, load, noted, plant, reasons


@pytest.fixture
def folder(tmp_path):
    return plant(
        tmp_path / "my calls", "Wütend/1.wav", "calm/2.wav", "calm/more/3.wav", "sad/4.wav"
    )


def test_the_demo_corpus_is_the_default_and_the_same_everywhere(tmp_path, monkeypatch):
    digests = []
    for cache in ("one", "two"):
        monkeypatch.setenv("SER_CACHE", str(tmp_path / cache))
        dataset = load()
        digests.append([clip.digest for clip in dataset.clips])
    assert digests[0] == digests[1]
    assert (len(set(digests[0])), len(dataset.labels), dataset.synthetic) == (128, 4, True)
    (note,) = dataset.notes
    assert "synthetic" in note


def test_one_folder_per_label_also_from_above(folder):
    plant(folder, "loose.wav")
    dataset = load(data_folder=folder)
    assert (dataset.name, dataset.labels) == ("my_calls", ["Wütend", "calm", "sad"])
    assert reasons(dataset) == {"loose.wav": "not in a label's folder"}
    assert not dataset.speaker_independent
    assert noted(dataset, "not speaker-independent")
    assert load(data_folder=folder.parent).clips == dataset.clips


def test_a_single_label_can_be_loaded(tmp_path):
    assert load(data_folder=plant(tmp_path, "sad/1.wav")).labels == ["sad"]


def test_split_folders(tmp_path):
    dataset = load(data_folder=plant(tmp_path, "Train/a/1.wav", "dev/a/2.wav", "test/b/3.wav"))
    assert [(c.split, c.label) for c in dataset.clips] == [
        ("train", "a"),
        ("valid", "a"),
        ("test", "b"),
    ]


def test_nested_folders_are_not_guessed(tmp_path):
    plant(tmp_path, "03/sad/1.wav", "04/sad/2.wav")
    with pytest.raises(DataError, match="--layout speaker/label"):
        load(data_folder=tmp_path)
    dataset = load(data_folder=tmp_path, layout="speaker/label")
    assert described(dataset) == {"1.wav": ("sad", "03", None), "2.wav": ("sad", "04", None)}


@pytest.mark.parametrize("beside", ["test/sad/1.wav", "rejected/sad/3.wav"])
def test_a_folder_beside_the_labels_is_not_pooled_with_them(tmp_path, beside):
    with pytest.raises(DataError, match="--layout"):
        load(data_folder=plant(tmp_path, "sad/1.wav", "calm/2.wav", beside))


def test_unsplit_data_beside_split_data_is_for_training(tmp_path):
    plant(tmp_path, "split/train/a/1.wav", "split/test/a/2.wav", "extra/a/3.wav")
    dataset = load(data_folder=[tmp_path / "split", tmp_path / "extra"])
    assert [clip.split for clip in dataset.clips] == ["test", "train", "train"]
    assert noted(dataset, "Only part of the data comes split")


def test_speakers_of_two_folders_with_one_name_may_be_the_same_people(tmp_path):
    plant(tmp_path, "may/03/sad/1.wav", "june/03/calm/2.wav")
    dataset = load(data_folder=[tmp_path / "may", tmp_path / "june"], layout="speaker/label")
    assert {clip.speaker for clip in dataset.clips} == {"03"}


def test_a_doubled_copy_is_read_once(folder, tmp_path):
    shutil.copy(folder / "sad/4.wav", folder / "sad/copy.wav")
    dataset = load(data_folder=folder)
    assert (len(dataset.clips), reasons(dataset)) == (4, {"copy.wav": "a second copy"})
    backup = shutil.copytree(folder, tmp_path / "backup")
    assert load(data_folder=[folder, backup]).clips == dataset.clips
    backup.rename(folder / "zipped")
    assert load(data_folder=folder).clips == dataset.clips


def test_the_digest_follows_the_audio_and_not_the_name(folder):
    before = load(data_folder=folder).clips
    (folder / "sad/4.wav").rename(folder / "sad/5.wav")
    write(folder / "calm/2.wav", voice(0.5))
    after = load(data_folder=folder).clips
    assert [a.digest == b.digest for a, b in zip(before, after, strict=True)] == [1, 0, 1, 1]
    assert after[1].duration == 0.5


def test_all_bad_files_are_listed_at_once_or_skipped_on_request(folder):
    (folder / "sad/empty.wav").touch()
    (folder / "sad/text.wav").write_text("not audio")
    write(folder / "sad/long.flac", np.zeros(601 * 4_000, np.int16), 4_000)
    with pytest.raises(DataError, match=r"(?s)3 files.*empty\.wav.*limit of 600 s.*text\.wav"):
        load(data_folder=folder)
    dataset = load(data_folder=folder, skip_bad_files="true")
    assert (len(dataset.clips), len(dataset.left_out)) == (4, 3)


def test_silence_is_left_out_and_noise_is_kept_and_reported(folder):
    write(folder / "sad/silence.wav", np.zeros(RATE))
    write(folder / "sad/noise.wav", np.random.default_rng(0).uniform(-0.1, 0.1, RATE))
    dataset = load(data_folder=folder)
    assert reasons(dataset) == {"silence.wav": "silent"}
    assert noted(dataset, "No speech was detected in 1 of 5")


def test_checking_holds_one_clip_at_a_time(tmp_path):
    def peak(folder, clips):
        for number in range(clips):
            write(folder / f"sad/{number}.wav", voice(3, pitch=100 + number))
        tracemalloc.start()
        load(data_folder=folder)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    few, many = peak(tmp_path / "few", 10), peak(tmp_path / "many", 110)
    added_audio = 100 * 3 * RATE * 4
    assert many - few < added_audio / 3


def test_choosing_and_merging_labels(folder):
    dataset = load(data_folder=folder, merge_labels="wütend=bad, SAD=bad", labels=["bad"])
    assert [clip.label for clip in dataset.clips] == ["bad", "bad"]
    assert set(reasons(dataset).values()) == {"the label calm is not chosen"}


def test_one_gender_is_noted_and_speakers_can_be_ignored(tmp_path):
    plant(tmp_path, "OAF_back_sad.wav", "YAF_back_sad.wav")
    assert noted(load(data_folder=tmp_path), "One gender only")
    assert noted(load(data_folder=tmp_path, ignore_speakers=True), "not speaker-independent")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"corpus": "emo"}, "unknown corpus 'emo'.*emodb"),
        ({"labels": "calm,glad"}, "no 'glad'"),
        ({"labels": "sad", "merge_labels": "sad=bad"}, "no 'sad'"),
        ({"merge_labels": "glad=calm"}, "no 'glad'"),
        ({"improvised_only": True}, "only to IEMOCAP"),
        ({"columns": "label=mood"}, "only to a --manifest"),
        ({"layout": "speaker"}, "label among them"),
        ({"manifest": "a.csv", "layout": "label"}, "one folder per label"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(folder, options, cause):
    with pytest.raises(SettingsError, match=cause):
        load(data_folder=folder, **options)


def test_a_wrong_folder_is_explained(folder):
    (folder / "empty").mkdir()
    for name, cause in {
        "absent": "no such folder",
        "empty": "no audio files",
        "sad": "no labels",
        "sad/4.wav": "is a file",
    }.items():
        with pytest.raises(DataError, match=cause):
            load(data_folder=folder / name)
    with pytest.raises(DataError, match="4 left out: not named like a clip of emodb"):
        load(data_folder=folder, corpus="emodb")


def test_options_take_text_and_yaml_alike():
    typed = DataOptions(data_folder="2024", labels=["0,1", "2"], merge_labels="3=2", corpus="")
    parsed = DataOptions(data_folder=2024, labels=[0, 1, 2], merge_labels={3: 2}, corpus=None)
    assert typed == parsed == DataOptions(**parsed.model_dump(mode="json"))
    assert DataOptions(data_folder="a, b #c").data_folder[0].name == "a, b #c"
    for wrong in (
        {"merge_labels": "calm"},
        {"merge_labels": "a=b,a=c"},
        {"columns": "mood=label"},
        {"data_folder": ""},
    ):
        with pytest.raises(ValidationError):
            DataOptions(**wrong)


class OneLabel(Corpus):
    name = "one_label"

    def __init__(self, label="any"):
        self.label = label

    def read(self, folder):
        return [Clip(path, self.label) for path in folder.rglob("*.wav")]


def test_a_third_party_corpus_is_used_by_name_or_as_an_instance(folder):
    assert load(corpus="one_label", data_folder=folder).labels == ["any"]
    assert load(corpus=OneLabel("mine"), data_folder=folder).labels == ["mine"]
    (described,) = DataOptions(corpus=OneLabel("mine")).model_dump(mode="json")["corpus"]
    assert described["settings"] == {"label": "mine"}


def test_inspection_reports_instead_of_stopping(folder):
    write(folder / "[red]/loud [b].wav", np.clip(10 * voice(1, 8_000), -1, 1), 8_000)
    shutil.copy(folder / "sad/4.wav", folder / "calm/same.wav")
    (folder / "sad/empty.wav").touch()
    inspection = inspect_dataset(DataOptions(data_folder=folder))
    assert inspection.sample_rates == {16_000: 5, 8_000: 1}
    assert [clip.path.name for clip in inspection.clipped] == ["loud [b].wav"]
    assert [[c.path.name for c in same] for same in inspection.duplicates] == [
        ["same.wav", "4.wav"]
    ]

    page = io.StringIO()
    print_inspection(inspection, Console(file=page))
    for text in ("6 clips", "│ [red] ", "loud [b].wav", "empty.wav: the file is empty"):
        assert text in page.getvalue()
