"""Which of a manifest's columns mean what."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import compress, product
from pathlib import Path

from ser_plugins.corpora import times
from ser_plugins.corpora.sheets import (
    Columns,
    Table,
    find_column,
    matching,
    missing_column,
    read_tables,
)
from ser_plugins.corpora.vocabulary import (
    caseless,
    channel_of,
    is_missing,
    is_mix,
    plain,
    split_in_table,
)
from ser_plugins.errors import DataError, SettingsError

RATER = "rater|annotator|evaluator|coder|judge|listener|worker"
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
        "(speaker|spkr?|actor|subject|participant|talker)(id|name|no|nr|number|code)?",
    ),
    "gender": ("gender", "sex", "speaker(gender|sex)"),
    "start": ("start", "start(time|s|sec)|begin|onset|offset", times.START),
    "end": ("end", "end(time|s|sec)|stop(time)?", times.END),
    "duration": ("duration", times.DURATION),
    "channel": ("channel", "(audio)?(channel|chan|ch)(id|index|no|nr|number)?"),
    "split": ("split", "set|subset|partition", "split(set|name)|(data|dataset)split"),
    "licence": ("licence", "license"),
    "rater": ("rater", f"({RATER})(id|name|no|nr|number|code)?"),
}
NO_COLUMN = "none"  # As in `--columns channel=none`.
_TIMES = ("start", "end", "duration")
_VAGUE_TIMES = ("from", "to", "tos", "until", "finish")


def required_columns(given: Mapping[str, str]) -> Columns:
    """What a line must hold to be the header. `given` is the user's `--columns`."""
    named = {column: [name] for column, name in given.items() if name != NO_COLUMN}
    return {"path": COLUMNS["path"]} | named


def match_columns(table: Table, column: str, names: str) -> list[int]:
    """The columns that `a+b` or `rater*` names, unless one is called just that."""
    found: dict[int, None] = {}
    header = list(map(caseless, table.header))
    for name in [names] if caseless(names) in header else names.split("+"):
        if "*" in name and caseless(name) not in header:
            wildcard, *cells = (re.sub(r"[^\w*]", "_", cell) for cell in (caseless(name), *header))
            matches = [at for at, cell in enumerate(cells) if fnmatchcase(cell, wildcard)]
        else:
            at = find_column(table.name, table.header, column, [name])
            matches = [] if at is None else [at]
        if not matches:
            raise missing_column(table.name, table.header, column, [name])
        found |= dict.fromkeys(matches)
    return list(found)


def share_columns(
    files: Sequence[Path], given: Mapping[str, Sequence[str]]
) -> list[dict[str, str]]:
    """Each manifest's part of `--columns`: for each column, the given name that its header has."""
    if not given or (len(files) == 1 and not any(names[1:] for names in given.values())):
        return [{column: names[0] for column, names in given.items()} for _ in files]
    path_names = ["path", *map(plain, given.get("path", ())), *COLUMNS["path"][1:]]
    tables = (read_tables(file, {"path": path_names})[0] for file in files)
    headers = [[name for table in sheets for name in table.header] for sheets in tables]
    shares: list[dict[str, str]] = [{} for _ in files]
    for column, names in given.items():
        for name in sorted(set(names), key=lambda name: (name == NO_COLUMN, name)):
            found = [name == NO_COLUMN or bool(matching(header, [name])) for header in headers]
            if not any(found):
                raise SettingsError(f"--columns {column}={name}: no manifest has that column")
            for file, share in compress(zip(files, shares, strict=True), found):
                if share.setdefault(column, name) != name != NO_COLUMN:
                    raise SettingsError(
                        f"--columns: {file} has both {share[column]!r} and {name!r}: "
                        f"give one {column} column for each manifest"
                    )
    return shares


def choose_columns(
    table: Table, given: Mapping[str, str], targets: Collection[int] = ()
) -> dict[str, int]:
    """The position of each column that says where a clip is and whose, apart from the `targets`."""
    given = {c: name for c, name in given.items() if c in COLUMNS} | {"label": NO_COLUMN}
    required = required_columns(given)
    chosen = {
        column: find_column(table.name, table.header, column, names)
        for column, names in required.items()
        if column in given
    }
    taken = {*chosen.values(), *targets, *_misleading_names(table)}
    free = ["" if position in taken else name for position, name in enumerate(table.header)]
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
        if column == "rater":  # It only shows that there are raters, so any such column will do.
            chosen[column] = next(iter(matching(free, names[column])), None)
        else:
            chosen[column] = find_column(table.name, free, column, names[column])
    positions = {column: at for column in COLUMNS if (at := chosen.get(column)) is not None}
    for column in required:
        if column not in positions:
            raise missing_column(table.name, table.header, column, required[column])
    if not whole_files:
        _check_times(table, positions, targets)
    if "channel" in positions and "channel" not in given and _is_no_audio_channel(table, positions):
        del positions["channel"]
    return positions


def describe_columns(table: Table, positions: Mapping[str, Sequence[int]]) -> str:
    used = []
    for column in dict.fromkeys([*COLUMNS, *positions]):
        if names := [table.header[at] for at in positions.get(column, ())]:
            listed = " + ".join(map(repr, names))
            used.append(column if names == [column] else f"{listed} as {column}")
    taken = {at for several in positions.values() for at in several}
    ignored = [
        repr(name) if name else f"column {position + 1}, which has no name"
        for position, name in enumerate(table.header)
        if position not in taken and (name or any(table.column(position)))
    ]
    return f"Columns used: {', '.join(used)}. Ignored: {', '.join(ignored) or 'none'}."


def _misleading_names(table: Table) -> Iterator[int]:
    """Columns whose values belie their names: a call's `from` and `to` may be its parties."""
    starts, ends = (
        [at for at, name in enumerate(table.header) if re.fullmatch(names, plain(name))]
        for names in (times.START, times.END)
    )
    for position, name in enumerate(map(plain, table.header)):
        if name in _VAGUE_TIMES:
            pairs = (map(table.column, pair) for pair in product(starts, ends) if position in pair)
            if not any(times.are_start_and_end(*pair) for pair in pairs):
                yield position
        is_rare_split = re.fullmatch(COLUMNS["split"][-1], name)
        if is_rare_split and not any(map(split_in_table, table.column(position))):
            yield position


def _check_times(table: Table, positions: Mapping[str, int], targets: Collection[int]) -> None:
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
    used = {*positions.values(), *targets}
    unused = {name: table.column(at) for at, name in enumerate(table.header) if at not in used}
    if name := times.find_unread_time(unused, table.column(positions["path"])):
        raise DataError(
            f"{table.name}: the column {name!r} looks like a time, but is not understood: "
            f"give --columns start=NAME,end=NAME for times in seconds, {whole_files}"
        )


def _is_no_audio_channel(table: Table, positions: Mapping[str, int]) -> bool:
    """`phone` and `web` describe a whole file. Two values for one file are its two sides."""
    rows = zip(table.column(positions["path"]), table.column(positions["channel"]), strict=True)
    pairs = {(path, value) for path, value in rows if not is_missing(value)}
    understood = sum(channel_of(value) is not None for _, value in pairs)
    words = sum(not is_mix(value) for _, value in pairs) - understood
    return (words > understood or not understood) and len(pairs) == len(dict(pairs))
