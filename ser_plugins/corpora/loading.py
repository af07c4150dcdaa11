"""From the options to a checked dataset."""

import logging
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ser_plugins.corpora.check import Findings, check
from ser_plugins.corpora.columns import NO_COLUMN
from ser_plugins.corpora.corpus import Corpus, NamedFiles
from ser_plugins.corpora.folders import LabelFolders
from ser_plugins.corpora.labels import (
    check_label_options,
    choose_labels,
    label_matcher,
    unify_spellings,
)
from ser_plugins.corpora.manifest import Manifest
from ser_plugins.corpora.notes import clip_notes, corpus_notes
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.raters import labels_of, pool_rows
from ser_plugins.corpora.records import Clip, Dataset, Entry, Fault, LeftOut
from ser_plugins.corpora.sources import Source, find_sources
from ser_plugins.corpora.stray_tables import refuse_folders_as_labels
from ser_plugins.corpora.tasks import check_targets, keep_targets
from ser_plugins.errors import DataError

logger = logging.getLogger(__name__)


def load_dataset(options: DataOptions) -> Dataset:
    """Read the data and decode every clip. One error lists all that cannot be read."""
    dataset, findings, remarks = survey(options)
    for remark in remarks:
        logger.warning("%s", remark)
    if findings.faults:
        raise DataError(_list_faults(findings))
    if not dataset.clips:
        reasons = Counter(reason for _, reason in dataset.left_out).most_common()
        counts = "".join(f"; {count:,} left out: {reason}" for reason, count in reasons[:3])
        raise DataError(f"{dataset.name}: no usable clips were found{counts}")
    return dataset


def survey(options: DataOptions) -> tuple[Dataset, Findings, list[str]]:
    """The usable part of the data, all that the check found, and how the input was interpreted.

    Those remarks name columns and speakers, so they are kept out of the notes, which a model keeps.
    """
    sources = find_sources(options)
    corpora = list({(type(s.corpus), s.corpus.name): s.corpus for s in sources}.values())
    listings, notes, remarks = [], list[str](), list[str]()
    for source in sources:
        source.corpus.tasks, source.corpus.raters_votes = options.tasks, options.raters_votes
        listings.append(list(_entries(source, corpora)))
        notes += corpus_notes(source.corpus, listings[-1])
        remarks += source.corpus.remarks()
        if isinstance(source.corpus, LabelFolders) and not (options.corpus or options.layout):
            refuse_folders_as_labels(source.corpus.tables, _clips(listings[-1]))
    listed = [e for s, e in zip(sources, listings, strict=True) if isinstance(s.corpus, Manifest)]
    has_raters = any(isinstance(s.corpus, Manifest) and s.corpus.has_raters for s in sources)
    remarks += pool_rows(listed, options.raters_votes, has_raters)
    check_targets([entry for entries in listings for entry in entries], options)
    listings = [[keep_targets(entry, options) for entry in entries] for entries in listings]
    labels = [{n for clip in _clips(entries) for n in labels_of(clip)} for entries in listings]
    key = label_matcher(labels)
    check_label_options(options, set().union(*labels), key)
    listings = [
        list(choose_labels(entries, source.corpus, options, key))
        for source, entries in zip(sources, listings, strict=True)
    ]
    listings, respellings = unify_spellings(listings, key)

    findings = Findings()
    for (corpus, _, _), entries in zip(sources, listings, strict=True):
        found = check(entries)
        if options.skip_bad_files or len(found.faults) <= corpus.known_faults:
            found.forgive_faults()
        # Published benchmarks keep a public corpus's identical clips, so they are kept here too.
        findings.add(found, keep_own_copies=isinstance(corpus, NamedFiles))
    if options.ignore_speakers:
        findings.clips = [
            replace(c, speaker=None, split_by_recording=False) for c in findings.clips
        ]
    remarks += [*respellings, *_source_remarks(sources, findings.clips)]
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
        licences={s.name: s.corpus.licence for s in sources if s.corpus.licence},
        standard_folds=[list(fold) for fold in corpora[0].standard_folds if len(corpora) == 1],
    )
    return dataset, findings, remarks


def _clips(entries: list[Entry]) -> list[Clip]:
    return [entry for entry in entries if isinstance(entry, Clip)]


def _entries(source: Source, corpora: list[Corpus]) -> Iterator[Entry]:
    """One source's entries, less the other corpora's files.

    Among several corpora, each has its own speakers, as in `emodb/03`. Manifests and label folders
    share theirs: taking two people for one costs little, and one for two would leak a speaker.
    """
    corpus = source.corpus
    others = [other for other in corpora if other.name != corpus.name]
    if any(isinstance(other, Manifest) for other in corpora):
        has_own_speakers = not isinstance(corpus, Manifest | LabelFolders)
    else:
        has_own_speakers = bool(others)
    for entry in corpus.read(source.folder):
        if isinstance(entry, Clip):
            prefix = f"{corpus.name}/" if has_own_speakers else ""
            speaker = f"{prefix}{entry.speaker}" if entry.speaker else None
            yield replace(entry, speaker=speaker, corpus=_corpus_name(source))
        elif not (isinstance(entry, LeftOut) and any(o.recognises(entry.path) for o in others)):
            yield entry


def _corpus_name(source: Source) -> str:
    """Manifests that are named for their splits are parts of one corpus."""
    is_part = isinstance(source.corpus, Manifest) and source.corpus.split
    return "split manifests" if is_part else source.name


def _source_remarks(sources: list[Source], clips: list[Clip]) -> Iterator[str]:
    used = {clip.corpus for clip in clips}
    if used and (unused := [source.name for source in sources if _corpus_name(source) not in used]):
        yield f"No clip is used of {', '.join(unused)}."
    counts = Counter(name for name, _ in {(c.known_speaker, c.corpus) for c in clips} if name)
    if shared := sorted(speaker for speaker, count in counts.items() if count > 1):
        names = textwrap.shorten(", ".join(shared), 200, placeholder=" …")
        yield f"Speakers in several sources, each taken for one person: {names}."


def nothing_found(clips: list[Clip], faults: list[Fault]) -> str | None:
    """One line in place of a list, where every path is wrong."""
    if clips or not faults or any(fault.reason != "no such file" for fault in faults):
        return None
    return (
        f"{faults[0]}, nor is any other found: paths start from the manifest's folder, "
        "or from --data_folder when it is given"
    )


def _list_faults(findings: Findings) -> str:
    faults = findings.faults
    if summary := nothing_found(findings.clips, faults):
        return summary
    advice = "or go on with --skip_bad_files"
    if any("has no channel" in fault.reason for fault in faults):
        advice = f"ignore the channel column with --columns channel={NO_COLUMN}, {advice}"
    if any(re.search("before the start|stretch cannot", fault.reason) for fault in faults):
        advice = f"use whole files with --columns start={NO_COLUMN}, {advice}"
    if len(faults) == 1:
        return f"{faults[0]} (put it right, {advice})"
    heading = f"{len(faults):,} files or rows cannot be read. Put them right, {advice}:"
    return "\n  ".join([heading, *map(str, faults)])
