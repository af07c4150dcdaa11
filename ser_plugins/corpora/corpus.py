"""The corpus plugin."""

import filecmp
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from ser_plugins.audio import find_audio, stream_audio
from ser_plugins.audio.files import SUFFIXES
from ser_plugins.audio.samples import join
from ser_plugins.corpora.download import Archive, download
from ser_plugins.corpora.records import LABEL, SECOND_COPY, Entry, Fault, LeftOut
from ser_plugins.errors import AudioError, DataError
from ser_plugins.plugins import Plugin


class Corpus(Plugin, ABC):
    """A way to read labelled clips from a folder. `--corpus` finds a subclass by its `name`."""

    name: str
    licence: str | None = None
    synthetic: ClassVar[bool] = False
    archive: ClassVar[Archive | None] = None
    size: int | None = None  # Labelled clips in a whole copy.
    known_faults: ClassVar[int] = 0  # Files that are missing or damaged in every copy.
    standard_folds: ClassVar[Sequence[Sequence[str]]] = ()  # Test speakers, by fold.
    # The benchmark's classes, where they are not simply the corpus's labels.
    standard_labels: ClassVar[Sequence[str]] = ()
    standard_merges: ClassVar[Mapping[str, str]] = {}
    # The user's options, which are set before `read`. Ratings that are no task are dropped later.
    tasks: Sequence[str] = (LABEL,)
    raters_votes = False

    @property
    def reads_labels_only(self) -> bool:
        return tuple(self.tasks) == (LABEL,) and not self.raters_votes

    @abstractmethod
    def read(self, folder: Path) -> Iterable[Entry]:
        """A `Clip` for each usable file, and a `LeftOut` or a `Fault` for every other."""

    def remarks(self) -> Iterable[str]:
        """How the last `read` interpreted its input. Only the log has these, never a model."""
        return ()

    def recognises(self, path: Path) -> bool:
        """Whether an audio file looks like one of this corpus's."""
        return False

    def fetch(self) -> Path:
        """The folder to read when the user names none."""
        if self.archive is None:
            raise DataError(f"{self.name} cannot be downloaded: give your copy with --data_folder")
        return download(self.name, self.archive)


class NamedFiles(Corpus):
    """A corpus whose files are known by their names, wherever they lie below the folder."""

    # Matches the end of a path, less its suffix. Equal groups mean one take.
    pattern: ClassVar[str]

    @abstractmethod
    def entry(self, path: Path, name: re.Match[str]) -> Entry:
        """What one file is, given the match of its name."""

    def recognises(self, path: Path) -> bool:
        return self._match(path) is not None

    def read(self, folder: Path) -> Iterator[Entry]:
        takes: dict[str, Path] = {}
        for path in sorted(find_audio(folder), key=_best_copy_first):
            name = self._match(path)
            if name is None:
                yield LeftOut(path, f"not named like a clip of {self.name}")
            elif (take := repr(name.groups()).lower()) in takes:
                yield _second_file(path, takes[take])
            else:
                takes[take] = path
                yield self.entry(path, name)

    def _match(self, path: Path) -> re.Match[str] | None:
        return re.search(f"/(?:{self.pattern})$", path.with_suffix("").as_posix(), re.IGNORECASE)


def find_above(path: Path, name: str) -> Path | None:
    """A corpus's own table, in the nearest of the four folders above one of its files."""
    return next((folder / name for folder in path.parents[:4] if (folder / name).is_file()), None)


def _second_file(path: Path, first: Path) -> LeftOut | Fault:
    """What becomes of a file whose name says that it is the same take as `first`."""
    if path.suffix.lower() != first.suffix.lower():
        return LeftOut(path, f"its take is read from a {first.suffix.lower()} file")
    try:
        if filecmp.cmp(path, first, shallow=False) or np.array_equal(
            _samples(path), _samples(first)
        ):
            return LeftOut(path, SECOND_COPY)
    except (AudioError, OSError):
        return LeftOut(path, "another file of its take is read")
    return Fault(
        path,
        f"is named like a file in {first.parent}, but their sound differs: "
        "give a --data_folder that holds only one of them",
    )


def _samples(path: Path) -> np.ndarray:
    return join(stream_audio(path))  # The check reports any damage, so this gives no warning.


def _best_copy_first(path: Path) -> tuple[int, int]:
    return SUFFIXES.index(path.suffix.lower()), len(path.parts)
