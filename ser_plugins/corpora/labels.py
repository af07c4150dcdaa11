"""Choosing and merging labels, and reconciling the ways in which one name is spelled."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.raters import labels_of, relabel, winners
from ser_plugins.corpora.records import Clip, Entry, LeftOut
from ser_plugins.corpora.vocabulary import UNSURE, caseless, label_key, speaker_key, standard_label
from ser_plugins.errors import SettingsError

Key = Callable[[str], str]  # Names with equal keys are one name.


def label_matcher(sources: list[set[str]]) -> Key:
    """Synonyms are one label, except those that one source tells apart, as `joy` from `happy`."""
    apart = set()
    for labels in sources:
        meanings = Counter(map(standard_label, set(map(label_key, labels))))
        apart |= {meaning for meaning, words in meanings.items() if words > 1}
    return lambda label: label_key(label) if (word := standard_label(label)) in apart else word


def check_label_options(options: DataOptions, labels: set[str], key: Key) -> None:
    """Refuse a label that the data lacks, which is likely a slip."""
    merges = _merges(options, key)
    merged = {merges.get(key(label), label) for label in labels}
    for option, known in (("merge_labels", labels), ("labels", merged)):
        for label in getattr(options, option):
            if labels and key(label) not in map(key, known):
                listed = ", ".join(sorted(known))
                raise SettingsError(f"--{option}: the data has no {label!r}, only {listed}")


def choose_labels(
    entries: Iterable[Entry], corpus: Corpus, options: DataOptions, key: Key
) -> Iterator[Entry]:
    """Merge and select labels: as the corpus's benchmark does, unless the user names them."""
    merges = _merges(options, key)
    chosen = set(map(key, options.labels))
    named = chosen | merges.keys() | set(map(key, merges.values()))
    standard = {old: new for old, new in corpus.standard_merges.items() if key(old) not in named}
    if not chosen and corpus.standard_labels:
        chosen = {*map(key, corpus.standard_labels), *named}

    def merged(label: str) -> str:
        label = standard.get(label, label)
        return merges.get(key(label), label)

    def objection(label: str) -> str | None:
        if key(label) == UNSURE and UNSURE not in named:
            return f"{UNSURE}, which is no label unless --labels names it"
        return f"the label {label} is not chosen" if chosen and key(label) not in chosen else None

    def choose(clip: Clip) -> Entry:
        """The majority decides whether a clip is kept. Votes for unchosen labels are dropped."""
        clip, spellings = relabel(clip, merged), dict[str, str]()
        totals = relabel(clip, lambda label: spellings.setdefault(key(label), label)).votes
        if reason := next(filter(None, map(objection, winners(totals) or labels_of(clip))), None):
            is_kept = clip.ratings and not options.labels
            return replace(clip, label="", votes={}) if is_kept else LeftOut(clip.path, reason)
        return replace(clip, votes={k: n for k, n in clip.votes.items() if not objection(k)})

    return (choose(entry) if isinstance(entry, Clip) else entry for entry in entries)


def unify_spellings(listings: list[list[Entry]], key: Key) -> tuple[list[list[Entry]], list[str]]:
    """Give each label and each speaker one spelling, and say which were joined."""
    clips = [entry for entries in listings for entry in entries if isinstance(entry, Clip)]
    labels = _best_spellings((n for c in clips for n in labels_of(c)), key, _is_plainest_label)
    speakers = _best_spellings((c.speaker for c in clips if c.speaker), speaker_key, _is_no_float)

    def respell(clip: Clip) -> Clip:
        return replace(relabel(clip, labels.__getitem__), speaker=speakers.get(clip.speaker or ""))

    unified = [[respell(e) if isinstance(e, Clip) else e for e in entries] for entries in listings]
    return unified, [*_joined("label", labels), *_joined("speaker", speakers)]


def _merges(options: DataOptions, key: Key) -> dict[str, str]:
    merges: dict[str, str] = {}
    for old, new in options.merge_labels.items():
        if key(merges.setdefault(key(old), new)) != key(new):
            raise SettingsError(f"--merge_labels: {old!r} is given twice, in two of its forms")
    return merges


def _is_plainest_label(label: str) -> bool:
    return caseless(label) == standard_label(label)


def _is_no_float(speaker: str) -> bool:
    return not re.search(r"\d[.,]0+$", speaker)


def _best_spellings(
    names: Iterable[str], key: Key, is_preferred: Callable[[str], bool]
) -> dict[str, str]:
    """For each name, the commonest of its preferred spellings, or else of all."""
    counts = Counter(names)
    ranked = sorted(counts, key=lambda name: (is_preferred(name), counts[name], name))
    best = {key(name): name for name in ranked}
    return {name: unicodedata.normalize("NFC", best[key(name)]) for name in counts}


def _joined(kind: str, spellings: dict[str, str]) -> Iterator[str]:
    others = defaultdict(list)
    for name, best in sorted(spellings.items()):
        if unicodedata.normalize("NFC", name) != best:
            others[best].append(repr(name))
    if others:
        groups = "; ".join(f"{', '.join(names)} as {best!r}" for best, names in others.items())
        yield f"Read as spellings of one {kind}: {groups}."
