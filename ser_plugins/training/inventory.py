"""What the feature cache holds, who is using it, and clearing it. Nothing here imports torch."""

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
LABEL = "about.json"
UNLABELLED = "unknown"


@dataclass(frozen=True)
class Shelf:
    """One extractor's folder: an entry for each view of each clip."""

    path: Path
    name: str  # an encoder's hub name, or else the level's
    entries: int
    size: int  # bytes


def features_folder() -> Path:
    return cache_folder() / "features"


def label_shelf(path: Path, name: str) -> None:
    """As any write does, this removes the drafts of killed writers from the folder."""
    with suppress(PermissionError):  # on Windows, while another process reads the label
        write_json(path / LABEL, {"format": FORMAT, "name": name})


def list_shelves() -> list[Shelf]:
    """Only folders with the cache's own kind of name count, so nothing else is ever cleared."""
    shelves = []
    for path in features_folder().glob("*/"):
        if re.fullmatch("[0-9a-f]{24}", path.name):
            sizes = [entry.stat().st_size for entry in path.glob("*.safetensors")]
            shelves.append(Shelf(path, _name(path), len(sizes), sum(sizes)))
    return sorted(shelves, key=lambda shelf: (shelf.name, -shelf.size))


def select_shelves(names: Sequence[str]) -> list[Shelf]:
    """The shelves with these names or folder names. Without any, all of them."""
    shelves = list_shelves()
    known = {name for shelf in shelves for name in (shelf.name, shelf.path.name)}
    if unknown := [name for name in names if name not in known]:
        raise SettingsError(f"the cache holds no {unknown[0]}: `ser cache` lists what it holds")
    return [shelf for shelf in shelves if not names or {shelf.name, shelf.path.name} & {*names}]


def clear_shelves(shelves: Sequence[Shelf]) -> None:
    """Each folder leaves in one step, so a run that starts meanwhile fills a new one."""
    for hold in features_folder().glob(".run-*"):
        if is_locked(hold):
            raise SettingsError("a training run is using the cache: clear it once that has ended")
        hold.unlink(missing_ok=True)  # a killed run's
    remove_abandoned_drafts(features_folder())
    for shelf in shelves:
        remove_abandoned_drafts(shelf.path)
        ours = {*shelf.path.glob("*.safetensors"), shelf.path / LABEL}
        if ours.issuperset(shelf.path.iterdir()):
            discard(shelf.path)
        else:  # someone keeps other files there
            for path in ours:
                path.unlink(missing_ok=True)


@contextmanager
def using_cache() -> Iterator[None]:
    """Keep the cache from being cleared. The hold ends with the process, however that ends."""
    path = features_folder() / f".run-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        with suppress(OSError):  # a full cache may be read-only
            lock = FileLock(path).acquire()
            stack.callback(path.unlink, missing_ok=True)
            stack.enter_context(lock)
        yield


def _name(path: Path) -> str:
    try:
        return str(read_json(path / LABEL)["name"])
    except (OSError, ValueError, KeyError, TypeError):
        return UNLABELLED
