import random
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest

from ser_plugins.corpora import Clip, Dataset, make_folds
from ser_plugins.errors import DataError, SettingsError
from tests.corpora.trees import noted


def cast(speakers, labels="abc", takes=2):
    return [
        Clip(Path(name), label, f"s{speaker}", ("female", "male")[speaker % 2], digest=name)
        for speaker in range(speakers)
        for label in labels
        for name in (f"{speaker}{label}{take}" for take in range(takes))
    ]


def split(clips, *protocol, **options):
    return make_folds(Dataset("test", clips), *protocol, **options)


def values(clips, field):
    return {getattr(clip, field) for clip in clips}


def assert_apart(fold, field):
    for one, other in combinations((fold.train, fold.valid, fold.test), 2):
        assert one and other
        assert not values(one, field) & values(other, field)


@pytest.mark.parametrize("protocol", ["holdout", "kfold", "loso"])
@pytest.mark.parametrize("seed", range(25))
def test_properties_of_any_split(protocol, seed):
    chance = random.Random(seed)
    clips = [clip for clip in cast(chance.randint(5, 30), "abcde") if chance.random() < 0.6]
    for index in chance.sample(range(len(clips)), 3):
        clips[index] = replace(clips[index], digest="the same audio")
    folds = split(clips, protocol, seed=seed)
    assert folds == split(clips, protocol, seed=seed)
    if protocol != "holdout":
        assert Counter(clip for fold in folds for clip in fold.test) == Counter(clips)
    for fold in folds:
        assert_apart(fold, "speaker")
        assert_apart(fold, "digest")
        assert fold.speaker_independent
        dropped = set(clips) - {*fold.train, *fold.valid, *fold.test}
        assert values(dropped, "digest") <= {"the same audio"}
        assert bool(dropped) == noted(fold, "audio is also")
        assert (len(values(fold.valid, "label")) < 5) == noted(
            fold, "Absent from a fold's validation"
        )


@pytest.mark.parametrize("seed", range(10))
def test_validation_covers_a_class_that_few_speakers_have(seed):
    clips = [c for c in cast(20) if c.label != "c" or c.speaker in ("s0", "s7", "s8")]
    (fold,) = split(clips, seed=seed)
    assert all(values(part, "label") == set("abc") for part in (fold.train, fold.valid, fold.test))


def test_validation_is_a_fifth_has_both_genders_and_varies():
    folds = split(cast(24), "kfold", 6)
    for fold in folds:
        assert len(values(fold.valid, "speaker")) == len(values(fold.test, "speaker")) == 4
        assert len(values(fold.valid, "gender")) == len(values(fold.test, "gender")) == 2
    assert len({frozenset(fold.valid) for fold in folds}) == 6
    assert folds != split(cast(24), "kfold", 6, seed=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_gender_is_spread_over_the_folds_and_held_out(seed):
    women = ("s0", "s1", "s2", "s3")
    clips = [replace(c, gender="female" if c.speaker in women else "male") for c in cast(12)]
    assert all(len(values(f.test, "gender")) == 2 for f in split(clips, "kfold", 4, seed=seed))
    two_women = [clip for clip in clips if clip.speaker not in women[2:]]
    assert len(values(split(two_women, seed=seed)[0].test, "gender")) == 2


def test_a_corpus_has_its_standard_folds_unless_another_number_is_asked_for():
    standard = [["s0", "s5"], ["s1"], ["s2", "s3", "s4"]]
    dataset = Dataset("test", cast(6), standard_folds=standard)
    assert [sorted(values(f.test, "speaker")) for f in make_folds(dataset, "kfold")] == standard
    assert len(make_folds(dataset, "kfold", 2)) == 2


def test_three_speakers_are_enough():
    for protocol, count in {"holdout": 1, "kfold": 3, "loso": 3}.items():
        folds = split(cast(3), protocol)
        assert [(len(f.train), len(f.valid), len(f.test)) for f in folds] == [(6, 6, 6)] * count


def test_without_speakers_the_split_is_by_label_and_says_so():
    clips = [replace(clip, speaker=None, gender=None) for clip in cast(10)]
    for fold in split(clips) + split(clips, "kfold"):
        assert Counter(clip.label for clip in fold.test) == {"a": 4, "b": 4, "c": 4}
        assert not fold.speaker_independent
    with pytest.raises(DataError, match="loso needs"):
        split(clips, "loso")


def test_stretches_of_one_recording_stay_together_unless_recordings_are_few():
    def stretches(recordings):
        return [
            replace(clip, speaker=None, path=Path(clip.speaker), start=float(number))
            for number, clip in enumerate(cast(recordings, takes=5))
        ]

    assert_apart(split(stretches(8))[0], "path")
    assert_apart(split(stretches(1))[0], "digest")


def test_a_class_absent_from_training_is_explained():
    clips = [clip for clip in cast(5) if clip.label != "c" or clip.speaker == "s0"]
    assert [noted(fold, "Absent from a fold's training") for fold in split(clips, "loso")] == [
        1,
        0,
        0,
        0,
        0,
    ]


def test_a_given_split_is_kept_and_validation_comes_out_of_train():
    clips = [replace(c, split="test" if c.speaker == "s0" else "train") for c in cast(7)]
    (fold,) = split(clips)
    assert values(fold.test, "speaker") == {"s0"}
    assert_apart(fold, "speaker")
    assert (fold.notes, fold.speaker_independent) == ([], True)
    assert noted(split(clips, "kfold")[0], "own split is not used")


def test_a_given_split_that_shares_speakers_is_explained():
    clips = [replace(c, split="test" if c.digest[-1] == "0" else "train") for c in cast(7)]
    (fold,) = split(clips)
    assert noted(fold, "not speaker-independent")
    assert not fold.speaker_independent


@pytest.mark.parametrize(
    ("clips", "protocol", "error", "cause"),
    [
        (cast(2), ["holdout"], DataError, "too few speakers.*has 2.*--ignore_speakers"),
        (cast(5, "a"), ["holdout"], DataError, "two labels"),
        ([replace(c, label=c.speaker) for c in cast(5)], ["holdout"], DataError, "each label"),
        ([replace(c, split="test") for c in cast(5)], ["holdout"], DataError, "no train clips"),
        (cast(5), ["kfold", 6], DataError, "only 5 speakers"),
        (cast(5), ["kfold", 1], SettingsError, "from 2 up"),
        (cast(5), ["loso", 3], SettingsError, "needs --protocol kfold"),
        (cast(5), ["random"], SettingsError, "unknown protocol"),
    ],
)
def test_what_cannot_be_split_is_explained(clips, protocol, error, cause):
    with pytest.raises(error, match=cause):
        split(clips, *protocol)


def corpus(name, speakers, labels="abc"):
    return [
        replace(
            clip,
            path=name / clip.path,
            speaker=f"{name}/{clip.speaker}",
            digest=name + clip.digest,
            corpus=name,
        )
        for clip in cast(speakers, labels)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_loco_tests_each_corpus_and_validates_on_a_fifth_of_each_other(seed):
    corpora = {"x": corpus("x", 10), "y": corpus("y", 20), "plain": corpus("plain", 100, "a")}
    clips = [clip for own in corpora.values() for clip in own]
    folds = split(clips, "loco", seed=seed)
    assert [fold.test for fold in folds] == list(corpora.values())
    assert folds == split(clips, "loco", seed=seed) != split(clips, "loco", seed=seed + 1)
    for name, fold in zip(corpora, folds, strict=True):
        assert_apart(fold, "speaker")
        assert Counter([*fold.train, *fold.valid, *fold.test]) == Counter(clips)
        drawn = Counter(speaker.split("/")[0] for speaker in values(fold.valid, "speaker"))
        assert drawn == {c: n for c, n in {"x": 2, "y": 4, "plain": 20}.items() if c != name}


def test_loco_notes_a_label_that_only_the_test_corpus_has():
    first, second = split(corpus("x", 4, "abz") + corpus("y", 4, "ab"), "loco")
    assert noted(first, "never predicted rightly there: z.")
    assert not noted(second, "never predicted")


def test_loco_keeps_the_test_corpus_speakers_and_audio_out_of_training():
    x, y = corpus("x", 5), corpus("y", 5)
    y = [replace(clip, speaker="x/s0") if clip.speaker == "y/s0" else clip for clip in y]
    y[-1] = replace(y[-1], digest=x[-1].digest)
    for fold, tested in zip(split(x + y, "loco"), (x, y), strict=True):
        assert fold.test == tested
        assert fold.speaker_independent
        assert_apart(fold, "speaker")
        assert_apart(fold, "digest")
        assert noted(fold, "speaker is in its test corpus: 6.")
        assert noted(fold, "also in a held-out set: 1.")


def test_loco_validates_on_a_whole_corpus_if_each_has_one_speaker():
    for fold in split([clip for name in "xyz" for clip in corpus(name, 1)], "loco"):
        assert_apart(fold, "corpus")


@pytest.mark.parametrize(
    ("others", "message"),
    [([], "the data has only one"), (corpus("y", 5, "a"), "without x .* only a is left")],
)
def test_loco_needs_another_corpus_to_learn_from(others, message):
    with pytest.raises(DataError, match=message):
        split(corpus("x", 5) + others, "loco")
