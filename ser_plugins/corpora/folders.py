"""A user's own clips, in one folder per label or with the label in their names."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ser_plugins.audio.files import find_audio, find_files, is_audio
from ser_plugins.corpora.annotations.corpus import format_of
from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.patterns import NamePattern
from ser_plugins.corpora.records import LABEL, Clip, Entry, LeftOut
from ser_plugins.corpora.stray_tables import find_tables
from ser_plugins.corpora.vocabulary import gender_of, speaker_of, split_of
from ser_plugins.errors import DataError, NoLabelsError, SettingsError

_LEVELS = ("label", "speaker", "gender", "split", "*")

_Branch = tuple[str, ...]  # The names of the folders from the top down to a file.


class LabelFolders(Corpus):
    """`layout` says what each level of folders is, as in `speaker/label`; `*` is any name."""

    name = "folders"

    def __init__(self, layout: str | None = None) -> None:
        self.levels = layout.lower().strip("/").split("/") if layout else None
        if self.levels and ("label" not in self.levels or set(self.levels) - set(_LEVELS)):
            raise SettingsError(
                f"--layout {layout}: join {', '.join(_LEVELS)} with slashes, label among them"
            )
        self.tables: list[Path] = []  # Those that the last `read` came upon.
        self._annotations: list[Path] = []

    def remarks(self) -> Iterator[str]:
        for table in self.tables:
            yield f"{table}: Not read, since labels come from the folders. --manifest reads it."
        if self._annotations:
            yield (
                f"{self._annotations[0]}: Not read, nor is any other annotation file, since "
                "labels come from the folders. Give the whole folder as --manifest to read them."
            )

    def read(self, folder: Path) -> Iterator[Entry]:
        parents, files = {}, find_files(folder)
        self.tables = find_tables(folder, files)
        self._annotations = [p for p in files if p not in self.tables and format_of(p)]
        for path in files:
            names = path.relative_to(folder).parts[:-1]
            if is_audio(path):
                parents[path] = names
            elif names:
                yield LeftOut(path, "not named like an audio file")
        if not self.levels:
            parents = _without_nested_copies(parents)
        levels = self.levels or _levels(folder, set(parents.values()) - {()})
        for path, names in parents.items():
            given = dict(zip(levels, (name.strip() for name in names), strict=False))
            split = split_of(given.get("split", ""))
            if len(names) < len(levels):
                yield LeftOut(path, "not in a label's folder")
            elif "split" in given and not split:
                yield LeftOut(path, "not in a train, valid or test folder")
            else:
                gender = gender_of(given.get("gender", ""))
                yield Clip(path, given["label"], given.get("speaker"), gender, split=split)


class PatternFiles(LabelFolders):
    """A user's own clips, whose names say what they are."""

    def __init__(self, pattern: str) -> None:
        super().__init__()
        self.pattern = NamePattern(pattern)

    def read(self, folder: Path) -> Iterator[Entry]:
        if LABEL not in self.pattern.fields:
            raise NoLabelsError(f"--pattern {self.pattern.text}: add {{label}}, or a --manifest")
        names = {path: self.pattern.match(path.as_posix()) for path in find_audio(folder)}
        if names and not any(names.values()):
            example = next(iter(names)).name
            raise DataError(f"--pattern {self.pattern.text}: fits no file, such as {example}")
        for path, name in names.items():
            if not name:
                yield LeftOut(path, self.pattern.misfit)
            elif not (split := split_of(name.get("split", ""))) and "split" in name:
                yield LeftOut(path, "its split is not train, valid or test")
            else:
                speaker, gender = speaker_of(name.get("speaker", "")), name.get("gender", "")
                yield Clip(path, name[LABEL], speaker, gender_of(gender), split=split)


def _without_nested_copies(parents: dict[Path, _Branch]) -> dict[Path, _Branch]:
    """Give `copy/sad/a.wav` the label of `sad/a.wav`, where `copy` holds only such repeats."""
    files = {(*names, path.name) for path, names in parents.items() if names}
    tops = {names[0] for names in files}
    originals = {names[0] for names in files if names[1:] not in files}
    copies = {top for top in tops - originals if not split_of(top)}
    return {
        path: names[1:] if set(names[:1]) & copies else names for path, names in parents.items()
    }


def _levels(folder: Path, branches: set[_Branch]) -> list[str]:
    """What each level is, where the names leave no doubt."""
    if not branches:
        raise NoLabelsError(
            f"{folder}: its files have no labels: put them in one folder per label, "
            "or list them in a --manifest"
        )
    tops = {branch[0] for branch in branches}
    nested = all(branch[1:] for branch in branches)
    if below := {branch[1:] for branch in branches} - {()}:
        if all(map(split_of, tops)):
            return ["split", *_levels(folder, below)]
        if len(tops) == 1 and (nested or len(below) > 1):
            return ["*", *_levels(folder, below)]
    if nested or _names_recur(branches):
        raise DataError(
            f"{folder}: its folders are nested, so say which level is the label, "
            "as in --layout speaker/label, --layout label/speaker or --layout label"
        )
    return ["label"]


def _names_recur(branches: set[_Branch]) -> bool:
    """Whether a second-level name comes twice, or is a top-level one too."""
    tops = {branch[0] for branch in branches}
    second_level = Counter(pair[1] for pair in {branch[:2] for branch in branches} if pair[1:])
    return any(count > 1 or name in tops for name, count in second_level.items())
