"""Reading speakers' turns from RTTM files, and matching them to recordings."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ser_plugins.audio.files import find_files
from ser_plugins.errors import DataError
from ser_plugins.inference.speakers import Turn, checked_turn

# The other types of line in NIST's format. None of them is a turn.
_OTHER_TYPES = (
    *("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P"),
)

logger = logging.getLogger(__name__)


class _Entry(NamedTuple):
    """The turns that one RTTM file gives under one file ID."""

    file: Path
    file_id: str
    turns: list[Turn]


def read_rttm(source: str | Path, recordings: Iterable[str | Path]) -> dict[Path, list[Turn]]:
    """Each recording's turns, from an RTTM file or a folder of them. It may lack a recording."""
    source, paths = Path(source), list(map(Path, recordings))
    files = [source]
    if source.is_dir():
        files = [file for file in find_files(source) if file.suffix.lower() == ".rttm"]
    known = {_key(name) for path in paths for name in (path.stem, path.name)}
    named = defaultdict(list)
    for file in files:
        entries = _read(file)
        for entry in entries:
            # A diariser that is given samples writes an ID such as `waveform`.
            is_unnamed = len(entries) == 1 and _key(entry.file_id) not in known
            named[_key(file.stem if is_unnamed else entry.file_id)].append(entry)

    turns, owners = {}, dict[tuple[Path, str], Path]()
    for path in paths:
        if candidates := named.get(_key(path.stem)) or named.get(_key(path.name)):
            entry = _choose(candidates, path, source)
            owner = owners.setdefault((entry.file, entry.file_id), path)
            if owner.resolve() != path.resolve():
                raise DataError(
                    f"{entry.file}: its turns could be those of {owner} or of {path}: "
                    "rename one, or give a folder of RTTM files that mirrors their subfolders"
                )
            turns[path] = entry.turns
    if not turns:
        raise DataError(
            f"{source}: has no turns for any of the recordings: "
            "a line's second field must be a recording's name, less its suffix"
        )
    if unused := sum(map(len, named.values())) - len(owners):
        logger.info("Note: %s also has turns for recordings that are not given: %d", source, unused)
    return turns


def _choose(entries: list[_Entry], recording: Path, source: Path) -> _Entry:
    """Of several entries with a recording's name, the one whose subfolder mirrors its own."""
    if len(entries) == 1:
        return entries[0]
    for parent in reversed(recording.absolute().parents):
        mirror = source / recording.absolute().parent.relative_to(parent)
        if len(mirrored := [entry for entry in entries if entry.file.parent == mirror]) == 1:
            return mirrored[0]
    raise DataError(f"{entries[0].file} and {entries[1].file} both have turns for {recording}")


def _read(file: Path) -> list[_Entry]:
    """An empty file says that no one speaks in the recording of its own name."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise DataError(f"{file}: is not RTTM in UTF-8") from None
    except OSError as error:
        raise DataError(f"{file}: {error.strerror}") from None
    turns = defaultdict(list)
    for number, fields in enumerate(map(str.split, lines), start=1):
        if fields and not fields[0].startswith((";", "#")) and fields[0] not in _OTHER_TYPES:
            try:
                turn = _turn(fields)
            except DataError as fault:
                raise DataError(f"{file}, line {number}: {fault}") from None
            turns[fields[1]].append(turn)
    entries = [_Entry(file, file_id, _with_channels(own)) for file_id, own in turns.items()]
    return entries or [_Entry(file, file.stem, [])]


def _turn(fields: list[str]) -> Turn:
    match fields:
        # A space in a speaker's name would move the rest of it into the confidence's field.
        case ["SPEAKER", _, channel, start, duration, _, _, speaker, *rest] if (
            speaker != "<NA>"
            and len(rest) <= 2
            and all(field == "<NA>" or field.replace(".", "").isdecimal() for field in rest)
        ):
            try:
                end = round(float(start) + float(duration), 6)
                return checked_turn((start, end, speaker, 1 if channel == "<NA>" else int(channel)))
            except ValueError:
                raise DataError("the channel, the start and the duration must be numbers") from None
    raise DataError(
        "expected SPEAKER FILE CHANNEL START DURATION <NA> <NA> NAME <NA> <NA>, "
        "with no space in a name"
    )


def _with_channels(turns: list[Turn]) -> list[Turn]:
    """Diarisers write one channel for the mix, so channels count only where they differ."""
    channels = {turn.channel for turn in turns}
    if len(channels) == 1:
        return [turn._replace(channel=None) for turn in turns]
    return [turn._replace(channel=(turn.channel or 0) + (0 in channels)) for turn in turns]


def _key(name: str) -> str:
    """A file ID cannot hold a space, so writers put an underscore in its place."""
    return unicodedata.normalize("NFC", name).replace(" ", "_")
