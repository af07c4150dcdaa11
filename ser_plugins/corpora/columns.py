"""Which of a manifest's columns mean what."""

import re
from collections.abc import Mapping

from ser_plugins.corpora import times
from ser_plugins.corpora.sheets import Columns, Table, find_column, missing_column
from ser_plugins.corpora.vocabulary import channel_of, is_missing, plain
from ser_plugins.errors import DataError

# Each column's own name, its usual names, and rarer ones, which count only without the others.
COLUMNS: Columns = {
    "path": (
        "path",
        "file|file(name|path)|wav(file|path)?|audio(file|path|filepath)?",
        "fileid|(clip|recording|sound)(file|name|path)?|(audio|wav)(file)?name",
    ),
    "label": (
        "label",
        "labels|emotions?|emo|emotionlabel|class|category",
        "emoclass|(gt|gold|true)(emotion|label)|emotion(class|category|name)",
    ),
    "speaker": (
        "speaker",
        "speaker(id|name)|(spk|actor|subject|participant)(id)?|clientid",
        "(speaker|spkr?|actor|subject|participant|talker)s?(id|name|no|nr|number|code)?",
    ),
    "gender": ("gender", "sex", "speaker(gender|sex)"),
    "start": ("start", "start(time|s|sec)|begin|onset|offset", times.START),
    "end": ("end", "end(time|s|sec)|stop(time)?", times.END),
    "duration": ("duration", times.DURATION),
    "channel": ("channel", "(audio)?(channel|chan|ch)(id|index|no|nr|number)?"),
    "split": ("split", "set|subset|partition", "split(set|name)|(data|dataset)split"),
}
NO_COLUMN = "none"  # As in `--columns channel=none`.
_TIMES = ("start", "end", "duration")


def required_columns(given: Mapping[str, str]) -> Columns:
    """What a line must hold to be the header. `given` is the user's `--columns`."""
    named = {column: [name] for column, name in given.items() if name != NO_COLUMN}
    return {column: COLUMNS[column] for column in ("path", "label")} | named


def choose_columns(table: Table, given: Mapping[str, str]) -> dict[str, int]:
    """The position of each column that is to be used."""
    required = required_columns(given)
    chosen = {
        column: find_column(table.name, table.header, column, names)
        for column, names in required.items()
        if column in given
    }
    free = [
        "" if position in chosen.values() or _means_something_else(table, position) else name
        for position, name in enumerate(table.header)
    ]
    whole_files = NO_COLUMN in (given.get("start"), given.get("end"))
    names = dict(COLUMNS)
    if any(plain(name).startswith("onset") for name in free):  # Then an offset is the end.
        names["start"] = ("start", *(f"(?!offset)(?:{name})" for name in names["start"][1:]))
        names["end"] = (*names["end"], f"(?=offset){times.START}")
    for column in COLUMNS:
        if column in given or (whole_files and column in _TIMES):
            continue
        if column == "duration" and chosen.get("start") is None:
            continue  # It is the file's own length.
        if column == "duration" and chosen.get("end") is not None:
            names[column] = names[column][:1]
        chosen[column] = find_column(table.name, free, column, names[column])
    positions = {column: at for column in COLUMNS if (at := chosen.get(column)) is not None}
    for column in required:
        if column not in positions:
            raise missing_column(table.name, table.header, column, required[column])
    if not whole_files:
        _check_times(table, positions)
    if "channel" in positions and "channel" not in given and _is_no_audio_channel(table, positions):
        del positions["channel"]
    return positions


def describe_columns(table: Table, positions: Mapping[str, int]) -> str:
    used = [
        name if (name := table.header[position]) == column else f"{name!r} as {column}"
        for column, position in positions.items()
    ]
    ignored = [
        repr(name) if name else f"column {position + 1}, which has no name"
        for position, name in enumerate(table.header)
        if position not in positions.values() and (name or _values(table, position))
    ]
    return f"Columns used: {', '.join(used)}. Ignored: {', '.join(ignored) or 'none'}."


def _values(table: Table, position: int) -> list[str]:
    return [row.cells[position] for row in table.rows if not is_missing(row.cells[position])]


def _means_something_else(table: Table, position: int) -> bool:
    """A call's `from` and `to` may be its parties."""
    name = table.header[position]
    return plain(name) in ("from", "to", "tos") and not any(
        times.fits_a_recording(value, name) for value in _values(table, position)
    )


def _check_times(table: Table, positions: Mapping[str, int]) -> None:
    whole_files = f"or --columns start={NO_COLUMN} to use whole files"
    if "start" in positions:
        if "end" not in positions and "duration" not in positions:
            raise DataError(
                f"{table.name}: has a start but no end: give --columns end=NAME, {whole_files}"
            )
        return
    if "end" in positions or "duration" in positions:
        raise DataError(
            f"{table.name}: has an end or a duration but no start: "
            f"give --columns start=NAME, {whole_files}"
        )
    others = {
        n: _values(table, p) for p, n in enumerate(table.header) if p not in positions.values()
    }
    clocks = [n for n, values in others.items() if values and re.match(r"\d+:\d\d", values[0])]
    for name, values in others.items():
        if times.may_place_a_stretch(name, values) or (name in clocks and len(clocks) > 1):
            raise DataError(
                f"{table.name}: the column {name!r} looks like a time, but is not understood: "
                f"give --columns start=NAME,end=NAME for times in seconds, {whole_files}"
            )


def _is_no_audio_channel(table: Table, positions: Mapping[str, int]) -> bool:
    """`phone` and `web` describe a whole file. Two values for one file are its two sides."""
    path, channel = positions["path"], positions["channel"]
    pairs = {(row.cells[path], row.cells[channel]) for row in table.rows}
    pairs = {pair for pair in pairs if not is_missing(pair[1])}
    understood = any(channel_of(value) is not None for _, value in pairs)
    return not understood and len(pairs) == len(dict(pairs))
