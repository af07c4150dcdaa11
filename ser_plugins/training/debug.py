"""`--debug`: a run that goes through every step, on a few clips."""

from collections import Counter
from dataclasses import replace

from ser_plugins.corpora import Clip, Fold
from ser_plugins.training.settings import RunSettings

BATCHES, EPOCHS = 2, 2  # as in SpeechBrain
NOTE = "This is a --debug run on a few clips: its scores and its model mean nothing."


def shrink(settings: RunSettings, fold: Fold) -> tuple[RunSettings, list[Fold]]:
    """Cut the fold itself, not the number of batches: extracting features takes longest."""
    changes = {"epochs": min(settings.epochs, EPOCHS), "overwrite": True, "only_fold": None}
    count = BATCHES * settings.batch_size
    train, valid, test = (_few(part, count) for part in (fold.train, fold.valid, fold.test))
    small = replace(fold, train=train, valid=valid, test=test, notes=[*fold.notes, NOTE])
    return settings.model_copy(update=changes), [small]


def _few(clips: list[Clip], count: int) -> list[Clip]:
    """`count` clips, balanced over the labels, and at least one of each label."""
    seen: Counter[str] = Counter()
    turns = []
    for index, clip in enumerate(clips):
        seen[clip.label] += 1
        turns.append((seen[clip.label], index))
    return [clips[index] for _, index in sorted(turns)[: max(count, len(seen))]]
