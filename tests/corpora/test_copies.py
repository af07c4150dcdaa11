"""Copies and overlapping stretches stay on one side of every split."""

import random
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import soxr

from ser_plugins.audio import read_audio
from ser_plugins.audio.degradations import telephone
from ser_plugins.corpora import Clip, Dataset, copies, make_folds
from ser_plugins.corpora.check import check
from ser_plugins.corpora.fingerprints import FRAME_SIZE, KEY_SIZE, Fingerprint, take_fingerprint
from ser_plugins.corpora.overlap import SharedAudio
from ser_plugins.errors import DataError
from tests.audio.sounds import RATE, encode, write
from tests.corpora.trees import noted

CHANGES = {
    "mp3": lambda path, x: encode(path, "libmp3lame", x, RATE),
    "ogg": lambda path, x: encode(path, "libopus", x, RATE),
    "aac": lambda path, x: encode(path, "aac", x, RATE),  # with the codec's delay left in
    "44k.wav": lambda path, x: write(path, soxr.resample(x, RATE, 44_100) / 20, 44_100),
    "phone.wav": lambda path, x: write(path, telephone(x, None)[::2], 8_000, subtype="ULAW"),
    "padded.wav": lambda path, x: write(path, np.pad(x, (12_345, 5_000))),
    "trimmed.wav": lambda path, x: write(path, x[650:-900]),
}


def copy_of(clip, kind, folder, **fields):
    path = CHANGES[kind](folder / f"{clip.path.stem}.{kind}", read_audio(clip.path))
    return check([replace(clip, path=path, **fields)]).clips[0]


def split(clips, protocol="holdout", **options):
    return make_folds(Dataset("test", clips), protocol, **options)


def assert_apart(folds, shares):
    for fold in folds:
        for ones, others in combinations((fold.train, fold.valid, fold.test), 2):
            assert ones and others
            assert not any(shares(one, other) for one in ones for other in others)


def same_take(one, other):
    return one.path.name.split(".")[0] == other.path.name.split(".")[0]


def overlap(one, other):
    channels = {one.channel, other.channel}
    ends = [clip.end or np.inf for clip in (one, other)]
    in_time = max(one.start or 0, other.start or 0) < min(ends)
    return one.path == other.path and in_time and (None in channels or len(channels) == 1)


def stretch(path, start, end, speaker=None, **fields):
    label = random.Random(start).choice("ab")
    digest = str((path, start, end, fields))
    return Clip(Path(path), label, speaker, start=start, end=end, digest=digest, **fields)


@pytest.fixture(scope="module")
def doubled(demo, tmp_path_factory):
    """A clip of each demo speaker and label, and a changed copy of each under another name."""
    folder, clips, kinds = tmp_path_factory.mktemp("copies"), demo.clips[::4], list(CHANGES) * 5
    return clips, [
        copy_of(clip, kind, folder, speaker=f"not {clip.speaker}")
        for clip, kind in zip(clips, kinds, strict=False)
    ]


def test_every_kind_of_copy_is_found_and_no_two_takes_are(demo, doubled):
    found = SharedAudio([*demo.clips, *doubled[1]]).copies()
    assert sorted(map(tuple, found), key=lambda pair: pair[0].path) == [*zip(*doubled, strict=True)]


@pytest.mark.parametrize("protocol", ["holdout", "kfold", "loso"])
def test_one_person_under_two_names_stays_on_one_side(doubled, protocol):
    folds = split([*doubled[0], *doubled[1]], protocol)
    assert_apart(folds, lambda one, other: one.speaker[-2:] == other.speaker[-2:])
    assert {len(fold.train + fold.valid + fold.test) for fold in folds} == {64}
    assert noted(folds[0], "copy under another speaker's name: 64")


@pytest.mark.parametrize("protocol", ["holdout", "kfold", "loso"])
def test_copies_scattered_over_speakers_leave_training(doubled, protocol):
    speakers = sorted({clip.speaker for clip in doubled[0]})
    scattered = [replace(clip, speaker=speakers[n % 8]) for n, clip in enumerate(doubled[1])]
    folds = split([*doubled[0], *scattered], protocol)
    assert_apart(folds, same_take)
    assert all(noted(fold, "audio is also") for fold in folds)


@pytest.mark.parametrize("protocol", ["holdout", "kfold"])
def test_without_speakers_copies_go_together_and_none_is_lost(doubled, protocol):
    folds = split([replace(clip, speaker=None) for clip in doubled[0] + doubled[1]], protocol)
    assert_apart(folds, same_take)
    assert {len(fold.train + fold.valid + fold.test) for fold in folds} == {64}


@pytest.mark.parametrize("seed", range(6))
def test_a_given_split_loses_the_copies_of_its_test_clips(doubled, seed):
    train = [replace(clip, split="train") for clip in doubled[0]]
    test = [replace(clip, split="test") for clip in doubled[1]]
    (fold,) = split(train + test[:15], seed=seed)
    assert (set(fold.train + fold.valid), fold.test) == (set(train[15:]), test[:15])
    assert not fold.speaker_independent  # the fourth speaker has one clip left in training
    with pytest.raises(DataError, match="too little is left to train on: 32 of the 32"):
        split(train + test, seed=seed)


def test_too_few_people_behind_the_names_is_explained(doubled):
    with pytest.raises(DataError, match="has 2, once those that share audio count as one"):
        split(doubled[0][:8] + doubled[1][:8])


def test_many_close_copies_of_two_encodings_are_one_set(demo, tmp_path):
    clip = demo.clips[0]
    versions = [read_audio(c.path) for c in (clip, copy_of(clip, "ogg", tmp_path))]
    prints = [take_fingerprint(x * gain) for x in versions for gain in range(1, 13)]
    assert len({sound for sound, _ in copies.align_copies(prints)}) == 1


def test_comparisons_grow_with_the_clips_and_not_with_their_pairs(monkeypatch):
    """Every key is near every other, as when all clips open with one jingle."""
    chance, compared = np.random.default_rng(0), []
    monkeypatch.setattr(copies, "is_same_audio", lambda *pair: compared.append(pair))
    keys = 0.25 + chance.normal(0, 0.01, (1000, 1, KEY_SIZE))
    copies.align_copies([Fingerprint(np.zeros((1, FRAME_SIZE)), [0], key) for key in keys])
    assert 500 <= len(compared) <= 4000


def test_a_quiet_stretch_is_found_in_a_loud_recording_at_its_time(demo):
    loud, quiet = read_audio(demo.clips[0].path), read_audio(demo.clips[5].path) / 25
    whole = np.concatenate([loud, np.zeros(3 * RATE - len(loud), "f4"), quiet])
    (sound, start), (same, later) = copies.align_copies([*map(take_fingerprint, (whole, quiet))])
    assert (same, later - start) == (sound, pytest.approx(3, abs=0.04))


def test_a_shared_opening_does_not_make_copies(demo):
    opening, *rest = (read_audio(clip.path) for clip in demo.clips[:9])
    prints = [take_fingerprint(np.concatenate([opening, take])) for take in rest]
    assert len({sound for sound, _ in copies.align_copies(prints)}) == 8


@pytest.mark.parametrize("seed", range(15))
def test_exactly_the_stretches_that_overlap_count_as_heard(seed):
    chance = random.Random(seed)

    def draw():
        start, channel = chance.randrange(60), chance.choice([None, 1, 2])
        return stretch(chance.choice("xy"), start, start + chance.randint(1, 9), channel=channel)

    clips, others = [draw() for _ in range(30)], [draw() for _ in range(10)]
    expected = [clip for clip in clips if not any(overlap(clip, other) for other in others)]
    assert SharedAudio(clips + others).without_overlap(clips, others) == expected


def test_a_file_is_known_by_its_audio_whatever_its_path(demo, tmp_path):
    sounds = [read_audio(clip.path) for clip in demo.clips[::12]]
    left, right = (np.concatenate(part)[: 5 * RATE] for part in (sounds[:5], sounds[5:]))
    call = write(tmp_path / "call.wav", np.stack([left, right], axis=1))
    (tmp_path / "link.wav").symlink_to(call)
    shutil.copy(call, tmp_path / "copy.wav")
    encode(tmp_path / "left.mp3", "libmp3lame", left, RATE)
    rows = [  # the file, start, end, channel, and whether it shares audio with the first
        ("call.wav", 1, 3, 1, True),
        ("link.wav", 2.9, 4, 1, True),
        ("copy.wav", 2.9, 4, None, True),
        ("call.wav", None, None, None, True),
        ("left.mp3", 1.05, 3.05, None, True),
        ("left.mp3", None, None, None, True),
        ("left.mp3", 3.5, 5, None, False),
        ("call.wav", 3, 5, 1, False),
        ("call.wav", 1, 3, 2, False),
    ]
    clips = check(
        Clip(tmp_path / name, "a", start=start, end=end, channel=channel)
        for name, start, end, channel, _ in rows
    ).clips
    assert SharedAudio(clips).without_overlap(clips, clips[:1]) == [
        clip for clip, (*_, shares) in zip(clips, rows, strict=True) if not shares
    ]


@pytest.mark.parametrize("protocol", ["holdout", "kfold"])
@pytest.mark.parametrize("named", [False, True])
def test_stretches_just_off_each_other_stay_on_one_side(protocol, named):
    clips = [
        stretch("talk", 3 * n + off, 3 * n + off + 2, f"s{(n + side) % 9}" if named else None)
        for n in range(45)
        for side, off in enumerate((0, 0.05))
    ]
    assert_apart(split(clips, protocol), overlap)


@pytest.mark.parametrize("protocol", ["holdout", "kfold"])
def test_sliding_windows_are_split_in_blocks(protocol):
    windows = [stretch("talk", start, start + 3) for start in range(200)]
    folds = split(windows, protocol)
    assert_apart(folds, overlap)
    assert all(len(fold.test) == 40 and len(fold.train) > 100 for fold in folds)
    with pytest.raises(DataError, match="share audio count as one"):
        split(windows[:8], protocol)


@pytest.mark.parametrize("samples", [[0.0, 0.5], [0.5] * 9_000 + [0.0], [0.5, -0.5] * 9_000])
def test_odd_sounds_have_a_fingerprint_that_can_be_searched(samples):
    found = take_fingerprint(np.float32(samples))
    assert np.isfinite(found.keys).all()
    assert copies.align_copies([found]) == [(0, 0.0)]


def test_real_readings_of_one_sentence_are_not_copies_and_their_encodings_are(real_data, tmp_path):
    clips = check(Clip(path, "a") for path in real_data.glob("emodb/wav/??a01*")).clips
    changed = [copy_of(clip, kind, tmp_path) for clip, kind in zip(clips, CHANGES, strict=False)]
    found = SharedAudio(clips + changed).copies()
    assert list(map(tuple, found)) == list(zip(clips, changed, strict=False))
