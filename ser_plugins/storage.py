"""Where shared files live, how they are named, and how they are written safely."""

import errno
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from ser_plugins.errors import DataError, SettingsError

# A file name that is not UTF-8 is written with escapes, which JSON reads back.
TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace"}
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
RETRY_SECONDS = (0.01, 0.1, 0.5)


def cache_folder() -> Path:
    """The home of downloads and cached features: `$SER_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("SER_CACHE") or platformdirs.user_cache_dir("ser_plugins"))


def fingerprint(data: Any) -> str:
    """A short hash of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:24]


def check_writable(folder: Path) -> None:
    """Check before any work that an output folder can be written, without creating it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise SettingsError(f"cannot write to {folder}: {nearest} is a file")
    if not os.access(nearest, os.W_OK):
        raise SettingsError(f"cannot write to {folder}: permission denied")


def check_output_file(option: str, path: Path, suffixes: tuple[str, ...]) -> None:
    """`check_writable`, for an option that names a file of one of these kinds."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise SettingsError(f"{option} {path}: name a file that ends in {', '.join(suffixes)}")
    check_writable(path.parent)


@contextmanager
def atomic(destination: Path, sweep: bool = True, last: str = "") -> Iterator[Path]:
    """Yield a path at which to write a file or a folder, which then becomes `destination`.

    A writer that is killed leaves only a hidden draft, never a partial file under the final name.
    A folder that exists keeps the files that the draft does not replace.

    Args:
        sweep: First remove killed writers' drafts. This lists the folder, so turn it off when
            writing thousands of files to one.
        last: The name of the file to move into an existing folder after all the others.
    """
    merge = destination.is_dir()
    beside = destination if merge else destination.parent
    if sweep:
        remove_abandoned_drafts(beside)
    try:
        with scratch_folder(beside) as scratch:
            draft = scratch / ("draft" if merge else destination.name)
            yield draft
            parts = files_under(draft) if merge and draft.is_dir() else [draft]
            for part in sorted(parts, key=lambda part: part.name == last):
                move(part, destination / part.relative_to(draft))
    except OSError as error:
        if error.errno in DISK_FULL:  # a failed write does not say where
            error.filename = str(destination)
        raise


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder. A lock beside it, taken first, shows that its writer is alive."""
    from filelock import FileLock

    parent.mkdir(parents=True, exist_ok=True)
    scratch = parent / f".partial-{uuid.uuid4().hex[:8]}"
    try:
        with FileLock(scratch.with_suffix(".lock")):
            scratch.mkdir()
            yield scratch
    finally:
        _remove_scratch(scratch)


def remove_abandoned_drafts(folder: Path) -> None:
    for scratch in folder.glob(".partial-????????/"):
        with suppress(OSError):  # another user's
            if not is_locked(scratch.with_suffix(".lock")):
                _remove_scratch(scratch)


def _remove_scratch(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    with suppress(OSError):
        scratch.with_suffix(".lock").unlink()


def discard(folder: Path) -> None:
    """Delete a folder atomically, by renaming it first."""
    with scratch_folder(folder.parent) as scratch:
        folder.rename(scratch / folder.name)


def files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def move(source: Path, destination: Path) -> None:
    """Rename, with retries: Windows cannot replace a file that another process has open."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    for seconds in RETRY_SECONDS:
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(seconds)
    source.replace(destination)


def is_locked(path: Path) -> bool:
    """Whether a living process holds the `FileLock` at `path`."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(path).acquire(blocking=False):
            return False
    except Timeout:
        return True


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, **TEXT)


def write_json(path: Path, data: Any) -> None:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    try:
        parse_json(text)
    except ValueError as error:
        raise DataError(f"cannot write {path.name}: {error}") from error
    write_text(path, f"{text}\n")


def read_json(path: Path) -> Any:
    return parse_json(path.read_bytes())


def parse_json(text: str | bytes) -> Any:
    """Like `json.loads`, but NaN is refused. Infinity stays allowed, as a setting may be that."""

    def constant(name: str) -> float:
        if name == "NaN":
            raise ValueError("one of its values is NaN")
        return float(name)

    return json.loads(text, parse_constant=constant)
