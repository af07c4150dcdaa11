"""From the options to the corpora that they mean, each with its folder."""

from collections import Counter
from inspect import signature
from pathlib import Path
from typing import NamedTuple

from ser_plugins.audio import find_audio
from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.demo import Demo
from ser_plugins.corpora.folders import LabelFolders
from ser_plugins.corpora.iemocap import IEMOCAP
from ser_plugins.corpora.manifest import Manifest
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.vocabulary import plain
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.plugins import registered

# Shares of a folder's files: a corpus's names on fewer are chance, and on more leave no doubt.
_STRAY, _CERTAIN = 0.1, 0.8


class Source(NamedTuple):
    corpus: Corpus
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name if isinstance(self.corpus, LabelFolders) else self.corpus.name


def find_sources(options: DataOptions) -> list[Source]:
    folders = [_existing(folder) for folder in options.data_folder]
    corpora = _corpora(options, folders)
    for option, reader, meaning in (
        ("columns", Manifest, "a --manifest"),
        ("layout", LabelFolders, "a --data_folder with one folder per label"),
        ("improvised_only", IEMOCAP, "IEMOCAP"),
    ):
        if getattr(options, option) and not any(isinstance(c, reader) for c in corpora):
            raise SettingsError(f"--{option} applies only to {meaning}")
    if len(folders) <= 1:
        folders = [folders[0] if folders else corpus.fetch().absolute() for corpus in corpora]
    if len(folders) != len(corpora):
        raise SettingsError("give one --data_folder, or one for each --corpus, in the same order")
    return list(map(Source, corpora, folders))


def _existing(folder: Path) -> Path:
    if folder.is_file():
        raise DataError(f"{folder}: is a file: unpack an archive, or give a table as --manifest")
    if not folder.is_dir():
        raise DataError(f"{folder}: no such folder")
    return folder.resolve()


def _corpora(options: DataOptions, folders: list[Path]) -> list[Corpus]:
    if options.manifest:
        if options.corpus:
            raise SettingsError("give either --manifest or --corpus, not both")
        return [Manifest(str(options.manifest), options.columns)]
    known = _known_corpora(options)
    if options.corpus:
        return [_named(corpus, known) for corpus in dict.fromkeys(options.corpus)]
    if options.layout and folders:
        return [known[LabelFolders.name]] * len(folders)
    return [_recognise(folder, known) for folder in folders] or [Demo()]


def _known_corpora(options: DataOptions) -> dict[str, Corpus]:
    """Every corpus that has a name of its own and needs no arguments."""
    corpora = [IEMOCAP(options.improvised_only), LabelFolders(options.layout)]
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


def _recognise(folder: Path, known: dict[str, Corpus]) -> Corpus:
    files = find_audio(folder)
    if not files:
        raise DataError(f"{folder}: holds no audio files")
    counts = Counter(name for name in known for path in files if known[name].recognises(path))
    found = sorted(name for name, count in counts.items() if count >= _STRAY * len(files))
    if not found:
        return known[LabelFolders.name]
    if len(found) == 1 and counts[found[0]] >= _CERTAIN * len(files):
        return known[found[0]]
    raise DataError(
        f"{folder}: holds files of {' and '.join(found)}, mixed with others: say which to read "
        f"with --corpus {','.join(found)}, or --corpus folders for one folder per label"
    )
