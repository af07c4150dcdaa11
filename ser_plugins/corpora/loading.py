"""From the options to a checked dataset."""

import re
from collections import Counter
from dataclasses import replace

from ser_plugins.corpora.check import Findings, check
from ser_plugins.corpora.corpus import NamedFiles
from ser_plugins.corpora.labels import check_label_options, choose_labels, unify_spellings
from ser_plugins.corpora.notes import clip_notes, corpus_notes
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.records import Clip, Dataset, Entry, Fault, LeftOut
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
    listings = [list(corpus.read(folder)) for corpus, folder in sources]
    labels = {entry.label for entries in listings for entry in entries if isinstance(entry, Clip)}
    check_label_options(options, labels)

    findings, notes = Findings(), list[str]()
    for source, entries in zip(sources, listings, strict=True):
        notes += corpus_notes(source.corpus, entries)
        _add_source(findings, source, entries, options, qualify=len(sources) > 1)
    findings.clips = unify_spellings(findings.clips)
    if len(sources) > 1:
        findings.clips = [replace(clip, split=None) for clip in findings.clips]

    corpora = [source.corpus for source in sources]
    names = dict.fromkeys(re.sub(r"[^\w-]+", "_", source.name)[:40] for source in sources)
    licences = dict.fromkeys(corpus.licence for corpus in corpora if corpus.licence)
    dataset = Dataset(
        name="+".join(names) or "data",
        clips=findings.clips,
        left_out=sorted(findings.left_out),
        notes=[*notes, *clip_notes(findings)],
        synthetic=any(corpus.synthetic for corpus in corpora),
        licence="; ".join(licences) or None,
        standard_folds=[list(fold) for fold in corpora[0].standard_folds if len(corpora) == 1],
    )
    return dataset, findings


def _add_source(
    findings: Findings, source: Source, entries: list[Entry], options: DataOptions, qualify: bool
) -> None:
    found = check(choose_labels(entries, source.corpus, options))
    findings.left_out += found.left_out
    findings.speechless |= found.speechless
    findings.clipped |= found.clipped
    if options.skip_bad_files or len(found.faults) <= source.corpus.known_faults:
        findings.left_out += [LeftOut(fault.path, fault.reason) for fault in found.faults]
    else:
        findings.faults += found.faults

    seen = set()
    for clip in sorted(unify_spellings(found.clips), key=_order):
        content = (clip.digest, clip.label, clip.speaker, clip.split)
        # A public corpus knows its copies by name, and its benchmark keeps the others.
        if content in seen and not isinstance(source.corpus, NamedFiles):
            findings.left_out.append(LeftOut(clip.path, "a second copy"))
            continue
        seen.add(content)
        if options.ignore_speakers:
            clip = replace(clip, speaker=None)
        elif qualify and clip.speaker:
            clip = replace(clip, speaker=f"{source.name}/{clip.speaker}")
        findings.clips.append(clip)


def _order(clip: Clip) -> tuple[str, float, str]:
    rest = (clip.end, clip.label, clip.speaker, clip.gender, clip.split)
    return str(clip.path), clip.start or 0.0, repr(rest)


def _list_faults(findings: Findings) -> str:
    faults: list[Fault] = findings.faults
    if not findings.clips and all(fault.reason == "no such file" for fault in faults):
        return (
            f"{faults[0]}, nor is any other found: paths start from the manifest's folder, "
            "or from --data_folder when it is given"
        )
    advice = "or go on without with --skip_bad_files"
    if len(faults) == 1:
        return f"{faults[0]} (put it right, {advice})"
    heading = f"{len(faults):,} files or rows cannot be read. Put them right, {advice}:"
    return "\n  ".join([heading, *map(str, faults)])
