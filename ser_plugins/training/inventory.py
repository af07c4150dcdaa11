"""Listing, locking and clearing the feature cache, without importing torch."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ser_plugins.errors import SettingsError
from ser_plugins.storage import (
    cache_folder,
    discard,
    is_locked,
    read_json,
    remove_abandoned_drafts,
    write_json,
)

FORMAT = 1
ABOUT = "about.json"


@dataclass(frozen=True)
class CacheFolder:
    """One extractor's folder: an entry for each clip and each augmented view of it."""

    path: Path
    name: str  # an encoder's hub name, or else the level's
    entries: int
    size: int  # bytes


def features_folder() -> Path:
    return cache_folder() / "features"


def name_cache_folder(path: Path, name: str) -> None:
    """Record what the folder holds. Like any write, this removes killed writers' drafts from it."""
    with suppress(PermissionError):  # on Windows, while another process reads the file
        write_json(path / ABOUT, {"format": FORMAT, "name": name})


def list_cache_folders() -> list[CacheFolder]:
    """Only folders that are named by a hash count, so nothing else is ever cleared."""
    folders = []
    for path in features_folder().glob("*/"):
        if re.fullmatch("[0-9a-f]{24}", path.name):
            sizes = [entry.stat().st_size for entry in path.glob("*.safetensors")]
            folders.append(CacheFolder(path, _name(path), len(sizes), sum(sizes)))
    return sorted(folders, key=lambda folder: (folder.name, -folder.size))


def select_cache_folders(names: Sequence[str]) -> list[CacheFolder]:
    """The folders with these names or hashes. Without any, all of them."""
    folders = list_cache_folders()
    known = {name for folder in folders for name in (folder.name, folder.path.name)}
    if unknown := [name for name in names if name not in known]:
        raise SettingsError(f"the cache holds no {unknown[0]}: `ser cache` lists what it holds")
    return [folder for folder in folders if not names or {folder.name, folder.path.name} & {*names}]


def clear_cache_folders(folders: Sequence[CacheFolder]) -> None:
    """Each folder is removed atomically, so a run that starts meanwhile fills a new one."""
    for lock in features_folder().glob(".run-*"):
        if is_locked(lock):
            raise SettingsError("a training run is using the cache: clear it once that has ended")
        lock.unlink(missing_ok=True)  # a killed run's
    remove_abandoned_drafts(features_folder())
    for folder in folders:
        remove_abandoned_drafts(folder.path)
        ours = {*folder.path.glob("*.safetensors"), folder.path / ABOUT}
        if ours.issuperset(folder.path.iterdir()):
            discard(folder.path)
        else:  # someone keeps other files there
            for path in ours:
                path.unlink(missing_ok=True)


@contextmanager
def using_cache() -> Iterator[None]:
    """Keep the cache from being cleared. The lock ends with the process, however that ends."""
    path = features_folder() / f".run-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        with suppress(OSError):  # a full cache may be read-only
            lock = FileLock(path).acquire()
            stack.callback(path.unlink, missing_ok=True)
            stack.enter_context(lock)
        yield


def _name(path: Path) -> str:
    try:
        return str(read_json(path / ABOUT)["name"])
    except (OSError, ValueError, KeyError, TypeError):
        return "unknown"
