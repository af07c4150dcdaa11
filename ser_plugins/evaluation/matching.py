"""Choosing the clips on which a trained model can be scored."""

from collections import Counter
from dataclasses import replace

from ser_plugins.corpora import Dataset, LeftOut
from ser_plugins.corpora.raters import relabel
from ser_plugins.corpora.vocabulary import caseless, label_key, standard_label
from ser_plugins.errors import DataError


def keep_test_clips(dataset: Dataset) -> Dataset:
    """Of data that comes split, only the test part, or else the validation part."""
    splits = {clip.split for clip in dataset.clips}
    if len(splits) == 1:
        return dataset
    kept = "test" if "test" in splits else "valid"
    others = [LeftOut(c.path, f"in the {c.split} split") for c in dataset.clips if c.split != kept]
    return replace(
        dataset,
        clips=[clip for clip in dataset.clips if clip.split == kept],
        left_out=dataset.left_out + others,
        notes=[*dataset.notes, f"Only the data's {kept} split is scored."],
    )


def match_labels(dataset: Dataset, labels: list[str]) -> Dataset:
    """Give each clip the model's spelling of its label, and leave out those that it lacks.

    A clip with no label stays, for its votes or its ratings.
    """
    closest_first = (caseless, label_key, standard_label)
    known = {(key, key(label)): label for key in closest_first for label in labels}
    clips, left_out, unknown = [], list(dataset.left_out), Counter[str]()

    def matched(label: str) -> str:
        matches = (known.get((key, key(label))) for key in closest_first)
        return next(filter(None, matches), label)

    for clip in (relabel(clip, matched) for clip in dataset.clips):
        if not clip.label or clip.label in labels:
            clips.append(clip)
        elif clip.ratings:
            clips.append(replace(clip, label="", votes={}))
            unknown[clip.label] += 1
        else:
            left_out.append(LeftOut(clip.path, f"the model has no label {clip.label}"))
            unknown[clip.label] += 1
    if not any(clip.label or clip.ratings for clip in clips):
        raise DataError(
            f"the model knows {', '.join(labels)}, and the data has {', '.join(dataset.labels)}: "
            "rename the data's labels with --merge_labels"
        )
    notes = list(dataset.notes)
    if unknown:
        counts = ", ".join(f"{label} ({count:,})" for label, count in sorted(unknown.items()))
        notes.append(f"Clips left out because the model lacks their label: {counts}.")
    if unused := sorted(set(labels) - {clip.label for clip in clips}):
        notes.append(f"The data has no {', '.join(unused)}: those answers count as mistakes.")
    return replace(dataset, clips=clips, left_out=left_out, notes=notes)
