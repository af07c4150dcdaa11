"""From the options to a checked dataset."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ser_plugins.corpora.check import Findings, check
from ser_plugins.corpora.corpus import Corpus, NamedFiles
from ser_plugins.corpora.labels import check_label_options, choose_labels, unify_spellings
from ser_plugins.corpora.notes import clip_notes, corpus_notes
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.records import Clip, Dataset, Entry, LeftOut
from ser_plugins.corpora.sources import Source, find_sources
from ser_plugins.errors import DataError


def load_dataset(options: DataOptions) -> Dataset:
    """Read the data and decode every clip. One error lists all that cannot be read."""
    dataset, findings = survey(options)
    if findings.faults:
        raise DataError(_list_faults(findings))
    if not dataset.clips:
        reasons = Counter(reason for _, reason in dataset.left_out).most_common()
        counts = "".join(f"; {count:,} left out: {reason}" for reason, count in reasons[:3])
        raise DataError(f"{dataset.name}: no usable clips were found{counts}")
    return dataset


def survey(options: DataOptions) -> tuple[Dataset, Findings]:
    """The usable part of the data, and all that the check found."""
    sources = find_sources(options)
    corpora = list({source.corpus.name: source.corpus for source in sources}.values())
    listings = [list(_entries(source, corpora)) for source in sources]
    labels = {entry.label for entries in listings for entry in entries if isinstance(entry, Clip)}
    check_label_options(options, labels)

    findings, notes = Findings(), list[str]()
    for (corpus, _), entries in zip(sources, listings, strict=True):
        notes += corpus_notes(corpus, entries)
        found = check(choose_labels(entries, corpus, options))
        if options.skip_bad_files or len(found.faults) <= corpus.known_faults:
            found.forgive_faults()
        # A public corpus knows its copies by name, and its benchmark keeps any others.
        findings.add(found, keep_own_copies=isinstance(corpus, NamedFiles))
    findings.clips = unify_spellings(findings.clips)
    if options.ignore_speakers:
        findings.clips = [replace(clip, speaker=None) for clip in findings.clips]
    if 0 < sum(not clip.split for clip in findings.clips) < len(findings.clips):
        notes.append("Only part of the data comes split: the rest counts as training data.")
        findings.clips = [replace(clip, split=clip.split or "train") for clip in findings.clips]

    names = dict.fromkeys(re.sub(r"[^\w-]+", "_", source.name)[:40] for source in sources)
    dataset = Dataset(
        name="+".join(names) or "data",
        clips=findings.clips,
        left_out=sorted(findings.left_out),
        notes=[*notes, *clip_notes(findings)],
        synthetic=any(corpus.synthetic for corpus in corpora),
        licence="; ".join(corpus.licence for corpus in corpora if corpus.licence) or None,
        standard_folds=[list(fold) for fold in corpora[0].standard_folds if len(corpora) == 1],
    )
    return dataset, findings


def _entries(source: Source, corpora: list[Corpus]) -> Iterator[Entry]:
    """One source's entries, less other corpora's files, and with speakers told from theirs."""
    corpus = source.corpus
    others = [other for other in corpora if other.name != corpus.name]
    for entry in corpus.read(source.folder):
        if others and isinstance(entry, Clip) and entry.speaker:
            yield replace(entry, speaker=f"{corpus.name}/{entry.speaker}")
        elif not (isinstance(entry, LeftOut) and any(o.recognises(entry.path) for o in others)):
            yield entry


def _list_faults(findings: Findings) -> str:
    faults = findings.faults
    if not findings.clips and all(fault.reason == "no such file" for fault in faults):
        return (
            f"{faults[0]}, nor is any other found: paths start from the manifest's folder, "
            "or from --data_folder when it is given"
        )
    advice = "or go on with --skip_bad_files"
    if len(faults) == 1:
        return f"{faults[0]} (put it right, {advice})"
    heading = f"{len(faults):,} files or rows cannot be read. Put them right, {advice}:"
    return "\n  ".join([heading, *map(str, faults)])
