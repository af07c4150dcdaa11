"""Where `ser predict` writes: standard output, one file, or a folder of annotations.

Making an output checks it and changes nothing, so that a refusal comes before any work.
"""

import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ser_plugins.audio.files import collect_files
from ser_plugins.cli.journal import START_AGAIN, Entry, Journal
from ser_plugins.errors import SettingsError
from ser_plugins.inference.rows import Row
from ser_plugins.storage import TEXT, atomic, check_writable, remove_abandoned_drafts

_EXISTS = "--resume finishes its batch, and --overwrite replaces it"


class Output:
    """Standard output. `done` are the inputs that need no more work."""

    def __init__(self) -> None:
        self.done: list[Entry] = []
        self.held: list[Row] = []

    @contextmanager
    def opened(self, header: str) -> Iterator[None]:
        self.write(None, [header])
        yield

    def write(self, key: str | None, texts: Iterable[str], failed: Sequence[Any] = ()) -> None:
        """Write one input's results. `failed` holds its faults, once the texts have been read."""
        for text in texts:
            print(text, end="", flush=True)

    def hold(self, key: str, rows: list[Row], failed: Sequence[Any]) -> None:
        """Keep one input's rows, to be sorted and written at the end."""
        self.held += rows


class OutputFile(Output):
    """A journal entry follows each input's rows, so a resumed file is cut back to whole inputs."""

    def __init__(self, journal: Journal, resume: bool) -> None:
        super().__init__()
        self.journal, self.path = journal, (path := journal.output)
        if path.exists() and not path.is_file():
            raise SettingsError(f"--output {path}: is not a file: this format goes to one file")
        check_writable(path.parent)
        self._mode = "ab" if resume or journal.overwrite else "xb"
        if path.exists() and self._mode == "xb":
            raise SettingsError(f"{path} exists: {_EXISTS}")
        if resume and path.exists() and (path.stat().st_size or self.journal.path.exists()):
            self.journal.read()
            self.journal.entries = entries = list(self._intact())
            if entries[1:] and entries[-1].key is None:  # Sorted rows, which are written again.
                entries.pop()
            self.done = [entry for entry in entries if entry.key]
            self.held = [row for entry in entries for row in entry.held]

    def _intact(self) -> Iterator[Entry]:
        with self.path.open("rb") as file:
            for entry in self.journal.entries:
                if len(written := file.read(entry.size)) < entry.size:
                    return
                if zlib.crc32(written) != entry.crc:
                    raise SettingsError(f"cannot resume {self.path}: it was edited: {START_AGAIN}")
                yield entry

    @contextmanager
    def opened(self, header: str) -> Iterator[None]:
        with _only_writer(self.journal), self.path.open(self._mode) as self._file:
            self._file.truncate(sum(entry.size for entry in self.journal.entries))
            self.journal.start()
            if not self.journal.entries:
                self.write(None, [header])
            yield

    def write(self, key: str | None, texts: Iterable[str], failed: Sequence[Any] = ()) -> None:
        size = crc = 0
        for text in texts:
            size += self._file.write(encoded := text.encode(**TEXT))
            crc = zlib.crc32(encoded, crc)
            self._file.flush()
        self.journal.add(Entry(key, size, crc, bool(failed)))

    def hold(self, key: str, rows: list[Row], failed: Sequence[Any]) -> None:
        super().hold(key, rows, failed)
        self.journal.add(Entry(key, failed=bool(failed), held=rows))


class OutputFolder(Output):
    """A file for each input, at its key's target. One that exists may hold someone's labels."""

    def __init__(self, journal: Journal, targets: Mapping[str, Path], resume: bool) -> None:
        super().__init__()
        check_writable(journal.path.parent)
        self.journal, self.targets = journal, targets
        existing = [key for key, target in targets.items() if target.exists()]
        if existing and not (resume or journal.overwrite):
            raise SettingsError(f"{targets[existing[0]]} exists: {_EXISTS}")
        if resume and (existing or self.journal.path.exists()):
            self.journal.read()
            written = {entry.key for entry in self.journal.entries}
            # A batch that began with --overwrite goes on replacing the files from before it.
            self.done = [Entry(k) for k in existing if k in written or not self.journal.overwrite]
            self.done += [entry for entry in journal.entries if entry.key not in targets]

    @contextmanager
    def opened(self, header: str) -> Iterator[None]:
        with _only_writer(self.journal):
            self.journal.start()
            for folder in {target.parent for target in self.targets.values()}:
                remove_abandoned_drafts(folder)
            yield

    def write(self, key: str | None, texts: Iterable[str], failed: Sequence[Any] = ()) -> None:
        text = "".join(texts)
        if key is None or failed:
            return
        if self.targets[key].exists() and not self.journal.overwrite:
            print(f"Note: {self.targets[key]} has appeared meanwhile, and is kept", file=sys.stderr)
            return
        with atomic(self.targets[key], sweep=False) as draft:
            draft.write_bytes(text.encode(**TEXT))
        self.journal.add(Entry(key))


def annotation_paths(paths: Sequence[Path], folder: Path, suffix: str) -> list[Path]:
    """The file in `folder` for each recording of `collect_files(paths)`."""
    targets, owners = [], dict[str, Path]()
    for path in paths:
        for file in collect_files([path]) if path.is_dir() else [path]:
            name = file.relative_to(path) if path.is_dir() else Path(file.name)
            targets.append(target := folder / name.with_suffix(suffix))
            # Some file systems take names that differ in case or in accents' encoding for one.
            if (key := unicodedata.normalize("NFC", str(target)).casefold()) in owners:
                raise SettingsError(
                    f"{owners[key]} and {file} would both be written to {target}: "
                    "rename one, or give a folder above both"
                )
            owners[key] = file
    return targets


@contextmanager
def _only_writer(journal: Journal) -> Iterator[None]:
    journal.path.parent.mkdir(parents=True, exist_ok=True)
    path = journal.path.with_suffix(".lock")
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise SettingsError(f"another process is writing {journal.output}") from None
    with lock:
        yield
    with suppress(OSError):
        path.unlink()
