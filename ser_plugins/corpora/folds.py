"""Splitting a dataset so that no speaker, and no audio, is on two sides."""

import random
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Literal, get_args

from ser_plugins.corpora.groups import Group, draw_held_out, group_clips, stratified_folds
from ser_plugins.corpora.overlap import SharedAudio, file_of
from ser_plugins.corpora.records import Clip, Dataset, Fold
from ser_plugins.errors import DataError, SettingsError, TooFewGroupsError

Protocol = Literal["holdout", "kfold", "loso", "loco"]

_DEFAULT_FOLDS = 5


def make_folds(
    dataset: Dataset, protocol: Protocol = "holdout", folds: int | None = None, seed: int = 0
) -> list[Fold]:
    """The folds of a protocol. They depend on the data and the seed alone."""
    if protocol not in get_args(Protocol):
        raise SettingsError(f"unknown protocol {protocol!r}: choose holdout, kfold, loso or loco")
    if folds is not None and (protocol != "kfold" or folds < 2):
        raise SettingsError("--folds needs --protocol kfold, and a number from 2 up")
    if len(dataset.labels) < 2 and (dataset.labels or not dataset.rating_names):
        raise DataError(f"training needs two labels or more, and the data has {dataset.labels}")
    rng, shared = random.Random(seed), SharedAudio(dataset.clips)
    is_split = any(clip.split for clip in dataset.clips)
    notes = list(_copies_across_speakers(shared))
    if is_split and protocol == "holdout":
        return [_given_fold(dataset, shared, rng, notes)]
    if is_split:
        notes.append(f"The data's own split is not used by {protocol}.")
    if protocol == "loco":
        return [_corpus_fold(dataset, name, shared, rng, notes) for name in _corpora(dataset)]

    groups = group_clips(dataset.clips, shared)
    if len(groups) < 3:
        joined = (
            ", once those that share audio count as one" if any(shared.links(dataset.clips)) else ""
        )
        raise _too_few(dataset, f"the data has {len(groups)}{joined}")
    if protocol == "holdout":
        tests = [draw_held_out(groups, rng)]
    elif protocol == "kfold":
        tests = _kfold_tests(dataset, groups, folds, rng)
    elif dataset.speaker_independent:
        tests = [[group] for group in groups]
    else:
        raise DataError("--protocol loso needs every clip's speaker: give them, or use kfold")
    result = []
    for test in tests:
        rest = _without(groups, test)
        valid = _hold_out(rest, _clips(test), shared, rng)
        parts = _clips(_without(rest, valid)), _clips(valid), _clips(test)
        result.append(_fold(dataset, shared, *parts, notes))
    return result


def _kfold_tests(
    dataset: Dataset, groups: list[Group], folds: int | None, rng: random.Random
) -> list[list[Group]]:
    standard = [[g for g in groups if g.speaker in fold] for fold in dataset.standard_folds]
    standard = [test for test in standard if test]
    sizes = list(map(len, standard))
    if sum(sizes) == len(groups) >= max(sizes, default=0) + 2 and folds in (None, len(standard)):
        return standard
    if folds and folds > len(groups):
        raise DataError(f"--folds {folds}: the data has only {len(groups)} {_unit(dataset)}")
    return stratified_folds(groups, folds or min(_DEFAULT_FOLDS, len(groups)), rng)


def _given_fold(
    dataset: Dataset, shared: SharedAudio, rng: random.Random, notes: list[str]
) -> Fold:
    parts = defaultdict(list)
    for clip in dataset.clips:
        parts[clip.split].append(clip)
    if not parts["train"]:
        raise DataError("the data's split has no train clips")
    for missing in ("test", "valid"):
        if not parts[missing]:
            groups = group_clips(parts["train"], shared)
            taken = _hold_out(groups, parts["test"], shared, rng)
            parts["train"], parts[missing] = _clips(_without(groups, taken)), _clips(taken)
    return _fold(dataset, shared, parts["train"], parts["valid"], parts["test"], notes)


def _corpora(dataset: Dataset) -> list[str]:
    names = list(dict.fromkeys(clip.corpus for clip in dataset.clips))
    if len(names) < 2:
        raise DataError(
            "--protocol loco leaves out each corpus in turn, and the data has only one: "
            "add a --corpus, a --data_folder or a --manifest, or use kfold"
        )
    return names


def _corpus_fold(
    dataset: Dataset, corpus: str, shared: SharedAudio, rng: random.Random, notes: list[str]
) -> Fold:
    """Test on the whole of one corpus, and validate on a share of each other's speakers."""
    test = [clip for clip in dataset.clips if clip.corpus == corpus]
    others = [clip for clip in dataset.clips if clip.corpus != corpus]
    tested = _with_aliases(_speakers(test), shared)
    rest = [clip for clip in others if clip.speaker not in tested]
    if dropped := len(others) - len(rest):
        notes = [
            *notes,
            f"Clips left out of a fold because their speaker is in its test corpus: {dropped:,}.",
        ]
    if not _can_train(dataset, rest):
        labels = {clip.label for clip in rest} - {""}
        raise DataError(
            f"--protocol loco: without {corpus} and its speakers, "
            f"{f'only {labels.pop()}' if labels else 'nothing'} is left to train on: "
            "add a corpus with two labels or more, or use kfold"
        )
    groups, by_corpus = group_clips(rest, shared), defaultdict(list)
    for group in groups:
        by_corpus[group.clips[0].corpus].append(group)
    valid = [group for own in by_corpus.values() for group in _hold_out(own, test, shared, rng)]
    valid = valid or _hold_out(groups, test, shared, rng)  # No corpus has a speaker to spare.
    return _fold(dataset, shared, _clips(_without(groups, valid)), _clips(valid), test, notes)


def _hold_out(
    groups: list[Group], test: list[Clip], shared: SharedAudio, rng: random.Random
) -> list[Group]:
    """`draw_held_out`, drawn again if all the audio that it gave is also in the test set."""
    taken = draw_held_out(groups, rng)
    if not taken or shared.without_overlap(_clips(taken), test):
        return taken
    distinct = set(shared.without_overlap(_clips(groups), test))
    return (
        draw_held_out([group for group in groups if distinct.intersection(group.clips)], rng)
        or taken
    )


def _fold(
    dataset: Dataset,
    shared: SharedAudio,
    train: list[Clip],
    valid: list[Clip],
    test: list[Clip],
    notes: list[str],
) -> Fold:
    notes, before = list(notes), len(train) + len(valid)
    if not (valid and test and _can_train(dataset, train)):
        raise _too_few(
            dataset, f"too few of them have each {'label' if dataset.labels else 'rating'}"
        )
    valid = shared.without_overlap(valid, test)
    train = shared.without_overlap(train, valid + test)
    dropped = before - len(train) - len(valid)
    if not (valid and test and _can_train(dataset, train)):
        raise DataError(
            f"too little is left to train on: {dropped:,} of the {before:,} training and "
            "validation clips are copies of held-out clips, or overlap them. Add other recordings, "
            "or list each piece of audio once"
        )
    if dropped:
        notes.append(f"Clips left out because their audio is also in a held-out set: {dropped:,}.")
    notes += _absent_classes(dataset, train, valid, test)
    if on_both_sides := _speakers(test) & _with_aliases(_speakers(train + valid), shared):
        notes.append(
            f"The given split shares speakers between training and test ({len(on_both_sides)}), "
            "so the score is not speaker-independent. --protocol kfold gives one that is."
        )
    elif _speakers(train) & _speakers(valid):
        notes.append("The given split shares speakers between training and validation.")
    if _unattributed_files(test) & _unattributed_files(train):
        notes.append("Segments of one recording are in both training and test.")
    return Fold(train, valid, test, notes, dataset.speaker_independent and not on_both_sides)


def _can_train(dataset: Dataset, clips: list[Clip]) -> bool:
    """Whether the clips have two labels, if the data has any, and each of its ratings."""
    part = Dataset(dataset.name, clips)
    return (
        len(part.labels) > 1 or not dataset.labels
    ) and part.rating_names == dataset.rating_names


def _copies_across_speakers(shared: SharedAudio) -> Iterator[str]:
    if count := sum(len(same) for same in shared.copies() if len(_speakers(same)) > 1):
        yield (
            f"Clips that have a copy under another speaker's name: {count:,}. Speakers who share "
            "most of their clips count as one person. Check the names of any others."
        )


def _absent_classes(
    dataset: Dataset, train: list[Clip], valid: list[Clip], test: list[Clip]
) -> Iterator[str]:
    for clips, consequence in (
        (train, "a fold's training, so never predicted rightly there"),
        (valid, "a fold's validation, so not counted in choosing its model"),
        (test, "a fold's test clips, so not in that fold's own score"),
    ):
        if absent := sorted(set(dataset.labels) - {clip.label for clip in clips}):
            yield f"Absent from {consequence}: {', '.join(absent)}."


def _too_few(dataset: Dataset, detail: str) -> DataError:
    is_grouped = any(clip.speaker or clip.split_by_recording for clip in dataset.clips)
    way_out = ", or split by clip with --ignore_speakers" if is_grouped else ""
    return TooFewGroupsError(
        f"too few {_unit(dataset)}: training, validation and test each need their own, "
        f"and {detail}. Add more{way_out}"
    )


def _unit(dataset: Dataset) -> str:
    return "speakers" if _speakers(dataset.clips) else "recordings"


def _speakers(clips: list[Clip]) -> set[str]:
    return {clip.known_speaker for clip in clips if clip.known_speaker}


def _unattributed_files(clips: list[Clip]) -> set[Hashable]:
    return {file_of(clip) for clip in clips if not clip.known_speaker}


def _with_aliases(speakers: set[str], shared: SharedAudio) -> set[str]:
    return speakers.union(*(pair for pair in shared.same_speakers if speakers.intersection(pair)))


def _without(groups: list[Group], taken: list[Group]) -> list[Group]:
    excluded = set(taken)
    return [group for group in groups if group not in excluded]


def _clips(groups: list[Group]) -> list[Clip]:
    return [clip for group in sorted(groups, key=lambda g: g.rank) for clip in group.clips]
