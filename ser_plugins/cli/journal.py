"""The record of a batch's progress, from which `--resume` goes on.

It is JSON Lines: the batch's settings, and then an entry for each piece of work that is written.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ser_plugins.errors import SettingsError
from ser_plugins.storage import write_text

START_AGAIN = "give another --output, or start again with --overwrite"


class Entry(NamedTuple):
    key: str | None  # Which input it is. A header has none.
    size: int = 0  # The bytes that it added to the output file.
    crc: int = 0
    failed: bool = False
    held: Sequence[dict[str, Any]] = ()  # Rows that wait to be sorted.


class Journal:
    """Nothing is written before `start`."""

    def __init__(self, path: Path, output: Path, settings: dict[str, Any], overwrite: bool) -> None:
        self.path, self.output, self.settings, self.overwrite = path, output, settings, overwrite
        self.entries: list[Entry] = []

    def read(self) -> None:
        """Take up an earlier batch, less an entry that a kill cut short."""
        try:
            head, *entries = map(json.loads, self.path.read_bytes().split(b"\n")[:-1])
            self.entries = [Entry(*fields) for fields in entries]
            earlier, self.overwrite = dict(head["settings"]), head["overwrite"]
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            raise SettingsError(
                f"cannot resume {self.output}: {self.path.name}, which records how it was made, "
                f"is missing or damaged: {START_AGAIN}"
            ) from None
        if changed := [
            f"--{name}" for name, now in self.settings.items() if earlier.get(name) != now
        ]:
            raise SettingsError(
                f"cannot resume {self.output}: it was made with a different "
                f"{' and '.join(changed)}: {START_AGAIN}"
            )

    def start(self) -> None:
        lines = [{"settings": self.settings, "overwrite": self.overwrite}, *self.entries]
        write_text(self.path, "".join(f"{json.dumps(line)}\n" for line in lines))

    def add(self, entry: Entry) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(f"{json.dumps(entry)}\n")
        self.entries.append(entry)
