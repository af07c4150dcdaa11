"""From the options to the corpora that they mean, each with its folder."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import NamedTuple

from ser_plugins.audio import find_audio
from ser_plugins.audio.files import find_files
from ser_plugins.corpora.annotations.corpus import Annotations, format_of
from ser_plugins.corpora.columns import share_columns
from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.demo import Demo
from ser_plugins.corpora.folders import LabelFolders, PatternFiles
from ser_plugins.corpora.iemocap import IEMOCAP
from ser_plugins.corpora.manifest import Manifest
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.sheets import is_table_folder
from ser_plugins.corpora.vocabulary import is_emotion, plain, splits_named
from ser_plugins.errors import DataError, NoLabelsError, SettingsError
from ser_plugins.plugins import registered

# The share of a folder's files that are named like a corpus's: below the first it is coincidence.
_STRAY, _CERTAIN = 0.1, 0.8


class Source(NamedTuple):
    corpus: Corpus
    folder: Path
    name: str


def find_sources(options: DataOptions) -> list[Source]:
    """The corpora in the order given, and then the manifests, whose order does not count."""
    folders = [_existing(folder) for folder in options.data_folder]
    corpora, manifests = _corpora(options, folders), _manifests(options)
    readers = [*corpora, *manifests]
    for option, reader, meaning in (
        ("columns", Manifest, "a --manifest"),
        ("layout", LabelFolders, "a --data_folder with one folder per label"),
        ("improvised_only", IEMOCAP, "IEMOCAP"),
    ):
        if getattr(options, option) and not any(isinstance(c, reader) for c in readers):
            raise SettingsError(f"--{option} applies only to {meaning}")
    if options.pattern and (options.layout or not any(map(_reads_pattern, readers))):
        raise SettingsError(
            "--pattern applies only to a table given as --manifest, "
            "or to a --data_folder with no --layout"
        )
    if len(folders) == len(readers):
        pairs = list(zip(readers, folders, strict=True))
    elif corpora and not (manifests and _are_fetched(corpora, folders)):
        pairs = [*_with_folders(corpora, folders), *_with_folders(manifests, [])]
    else:
        pairs = [*_with_folders(corpora, []), *_with_folders(manifests, folders)]
    pairs.sort(key=lambda pair: str(pair[0].file) if isinstance(pair[0], Manifest) else "")
    return _named_sources(list(dict.fromkeys(pairs)))


def _reads_pattern(reader: Corpus) -> bool:
    return isinstance(reader, PatternFiles | Manifest) and reader.pattern is not None


def refuse_unlabelled_folders(options: DataOptions) -> None:
    """Where labels are optional, subfolders that name no emotion, such as months, give none."""
    if (
        options.corpus
        or options.layout
        or options.pattern
        or options.labels
        or options.merge_labels
    ):
        return
    for corpus, folder, _ in find_sources(options):
        if isinstance(corpus, LabelFolders) and not _has_emotion_folders(
            folder, find_audio(folder)
        ):
            raise NoLabelsError(f"{folder}: none of its folders is named for an emotion")


def _with_folders(readers: Sequence[Corpus], folders: list[Path]) -> list[tuple[Corpus, Path]]:
    if len(folders) <= 1:
        return [(r, folders[0] if folders else r.fetch().absolute()) for r in readers]
    if len(folders) == len(readers):
        return list(zip(readers, folders, strict=True))
    if len(readers) == 1 and not isinstance(readers[0], Manifest):
        return [(readers[0], folder) for folder in folders]
    raise SettingsError(
        "give one --data_folder, or one for each --corpus and then each --manifest, in their order"
    )


def _are_fetched(corpora: list[Corpus], folders: list[Path]) -> bool:
    """Whether the corpora can do without the folders, which hold none of their files."""
    files = (path for folder in folders for path in find_audio(folder))
    return all(corpus.archive or corpus.synthetic for corpus in corpora) and not any(
        corpus.recognises(path) for path in files for corpus in corpora
    )


def _named_sources(pairs: list[tuple[Corpus, Path]]) -> list[Source]:
    """Manifests of one name, such as `may/clips.csv` and `june/clips.csv`, keep their folders'."""
    sources, counts = [], Counter(corpus.name for corpus, _ in pairs)
    for corpus, folder in pairs:
        name = folder.name if isinstance(corpus, LabelFolders) else corpus.name
        is_part = isinstance(corpus, Annotations) and corpus.is_of_one_recording
        if isinstance(corpus, Manifest) and counts[name] > 1 and not is_part:
            name = f"{corpus.file.absolute().parent.name}/{name}"
        sources.append(Source(corpus, folder, name))
    return sources


def _existing(folder: Path) -> Path:
    if folder.is_file():
        raise DataError(f"{folder}: is a file: unpack an archive, or give a table as --manifest")
    if not folder.is_dir():
        raise DataError(f"{folder}: no such folder")
    return folder.resolve()


def _manifests(options: DataOptions) -> list[Manifest]:
    if not (files := list(dict.fromkeys(options.manifest))):
        return []
    splits = splits_named([re.sub(r"-\d+-of-\d+.*", "", file.stem) for file in files])
    tables = [f for f in files if is_table_folder(f) or not (f.is_dir() or format_of(f))]
    shares = dict(
        zip(tables, share_columns(tables, options.columns) if tables else [], strict=True)
    )
    return [
        Manifest(str(file), shares[file], split, pattern=options.pattern)
        if file in shares
        else _annotations(file, {} if tables else options.columns, split)
        for file, split in zip(files, splits, strict=True)
    ]


def _annotations(
    path: Path, columns: Mapping[str, list[str]], split: str | None = None
) -> Annotations:
    if twice := [column for column, names in columns.items() if names[1:]]:
        raise SettingsError(f"--columns: annotation files take one name for the {twice[0]}")
    return Annotations(str(path), {column: names[0] for column, names in columns.items()}, split)


def _corpora(options: DataOptions, folders: list[Path]) -> list[Corpus]:
    if options.manifest and not options.corpus:
        return []
    known = _known_corpora(options)
    if options.corpus:
        return [_named(corpus, known) for corpus in options.corpus]
    if options.layout and folders:
        return [known[LabelFolders.name]] * len(folders)
    return [_recognise(folder, known, options) for folder in folders] or [Demo()]


def _known_corpora(options: DataOptions) -> dict[str, Corpus]:
    """Every corpus that has a name of its own and needs no arguments."""
    own = PatternFiles(options.pattern) if options.pattern else LabelFolders(options.layout)
    corpora = [IEMOCAP(options.improvised_only), own]
    known = {corpus.name: corpus for corpus in corpora}
    for kind in registered(Corpus):  # type: ignore[type-abstract]
        if hasattr(kind, "name") and kind.name not in known and _needs_no_arguments(kind):
            known[kind.name] = kind()
    return known


def _needs_no_arguments(kind: type[Corpus]) -> bool:
    try:
        signature(kind.__init__).bind(kind)
    except TypeError:
        return False
    return True


def _named(wanted: str | Corpus, known: dict[str, Corpus]) -> Corpus:
    if isinstance(wanted, Corpus):
        return wanted
    for name, corpus in known.items():
        if plain(name) == plain(wanted):
            return corpus
    raise SettingsError(f"unknown corpus {wanted!r}: choose from {', '.join(sorted(known))}")


def _is_annotated(folder: Path, audio: list[Path]) -> bool:
    """Folders that are named for emotions give the labels, whatever files lie in them."""
    return not _has_emotion_folders(folder, audio) and any(map(format_of, find_files(folder)))


def _has_emotion_folders(folder: Path, audio: list[Path]) -> bool:
    return any(is_emotion(name) for path in audio for name in path.relative_to(folder).parts[:-1])


def _recognise(folder: Path, known: dict[str, Corpus], options: DataOptions) -> Corpus:
    files = find_audio(folder)
    counts = Counter(name for name in known for path in files if known[name].recognises(path))
    found = sorted(name for name, count in counts.items() if count >= _STRAY * len(files))
    if not found or options.pattern:
        if not _has_emotion_folders(folder, files) and is_table_folder(folder):
            (columns,) = share_columns([folder], options.columns)
            return Manifest(str(folder), columns, pattern=options.pattern)
        if not options.pattern and _is_annotated(folder, files):
            return _annotations(folder, options.columns)
        if not files:
            raise DataError(f"{folder}: holds no audio files")
        return known[LabelFolders.name]
    if len(found) == 1 and counts[found[0]] >= _CERTAIN * len(files):
        return known[found[0]]
    raise DataError(
        f"{folder}: holds files of {' and '.join(found)}, mixed with others: say which to read "
        f"with --corpus {','.join(found)}, or --corpus folders for one folder per label"
    )
