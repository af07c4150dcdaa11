"""Choosing and merging labels, and reconciling the ways in which one name is spelled."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.records import Clip, Entry, LeftOut
from ser_plugins.corpora.vocabulary import caseless
from ser_plugins.errors import SettingsError


def check_label_options(options: DataOptions, labels: set[str]) -> None:
    """Refuse a label that the data lacks, which is likely a slip."""
    merges = _merges(options)
    merged = {merges.get(caseless(label), label) for label in labels}
    for option, known in (("merge_labels", labels), ("labels", merged)):
        for label in getattr(options, option):
            if labels and caseless(label) not in map(caseless, known):
                listed = ", ".join(sorted(known))
                raise SettingsError(f"--{option}: the data has no {label!r}, only {listed}")


def choose_labels(
    entries: Iterable[Entry], corpus: Corpus, options: DataOptions
) -> Iterator[Entry]:
    """Apply the corpus's standard classes, bar the labels that the user names, then the user's."""
    merges = _merges(options)
    chosen = set(map(caseless, options.labels))
    named = chosen | merges.keys() | set(map(caseless, merges.values()))
    standard_merges = {old: new for old, new in corpus.standard_merges.items() if old not in named}
    if not chosen and corpus.standard_labels:
        chosen = {*corpus.standard_labels, *named}
    for entry in entries:
        if isinstance(entry, Clip):
            label = standard_merges.get(entry.label, entry.label)
            label = merges.get(caseless(label), label)
            if chosen and caseless(label) not in chosen:
                entry = LeftOut(entry.path, f"the label {label} is not chosen")
            else:
                entry = replace(entry, label=label)
        yield entry


def unify_spellings(clips: list[Clip]) -> list[Clip]:
    """Give labels or speakers that differ only in case or spacing their commonest spelling."""
    labels = _commonest(clip.label for clip in clips)
    speakers = _commonest(clip.speaker for clip in clips if clip.speaker)
    return [
        replace(clip, label=labels[clip.label], speaker=speakers.get(clip.speaker or ""))
        for clip in clips
    ]


def _merges(options: DataOptions) -> dict[str, str]:
    return {caseless(old): new for old, new in options.merge_labels.items()}


def _commonest(names: Iterable[str]) -> dict[str, str]:
    counts = Counter(names)
    best = {caseless(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: unicodedata.normalize("NFC", best[caseless(name)]) for name in counts}
