"""The starter's training data: public corpora, and manifests for those that have no reader."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import cycle, groupby, pairwise
from pathlib import Path
from typing import Any

from ser_plugins.audio import find_audio, read_header
from ser_plugins.corpora import NEMO, RAVDESS, EmoDB
from ser_plugins.corpora.corpus import find_above
from ser_plugins.corpora.download import Archive, download
from ser_plugins.corpora.sheets import read_columns
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.publishing.public_corpora import PUBLIC
from ser_plugins.storage import TEXT, atomic
from ser_plugins.tables import write_csv

READINGS_PER_READER = 10
READING_SECONDS = (2, 3, 5, 8)  # so that length alone does not tell a reading from acted speech
SHORTEST_TURN = 1.0  # seconds
LIBRISPEECH = Archive(
    "https://www.openslr.org/resources/12/dev-clean.tar.gz", "md5:42e2234ba48799c1f50f24a7926300a1"
)
ORIGINALS = {  # These have no archive with a known checksum.
    "nemo": "a clone of github.com/amu-cai/nEMO",
    "ami": "tests/data in a clone of github.com/pyannote/pyannote-audio",
    "emospeech": "a clone of github.com/RakshakTeam/emospeech-dataset-v1",
}
# EmoSpeech's names are word-environment-emotion-time-user, and one user stands for all unknown.
_WORD = re.compile(r"(?!background).+-(angry|calm|fearful|happy)-\d+-(?!d14a028c)(\w+)", re.I)

Row = dict[str, Any]

logger = logging.getLogger(__name__)


def data_options(work: Path, sources: Mapping[str, Path | None]) -> dict[str, list[str]]:
    """A run's `corpus`, `data_folder` and `manifest` options. The manifests are written in `work`.

    Args:
        sources: The corpora to use, each with a local copy, or None to download it.
    """
    readers = {reader.name: reader for reader in (EmoDB, RAVDESS, NEMO)}
    listers = {"librispeech": _readings, "ami": _turns, "emospeech": _words}
    for name, copy in sources.items():
        if name not in (known := [*readers, *listers]):
            raise SettingsError(f"unknown source {name!r}: choose from {', '.join(known)}")
        if copy is None and name in ORIGINALS:
            raise SettingsError(f"{name} cannot be downloaded: give {ORIGINALS[name]}")
        if copy is not None and not copy.is_dir():
            raise DataError(f"{copy}: no such folder")
    options: dict[str, list[str]] = {"corpus": [], "data_folder": [], "manifest": []}
    for name, copy in sources.items():
        if name in readers:
            options["corpus"].append(name)
            options["data_folder"].append(str(copy or readers[name]().fetch()))
            continue
        folder = (copy or download(name, LIBRISPEECH)).resolve()
        rows = [row | {"licence": PUBLIC[name].licence} for row in listers[name](folder)]
        if not rows:
            raise DataError(f"{folder}: holds no clips of {name}")
        manifest = work / f"{name}.csv"
        with atomic(manifest) as draft, draft.open("w", newline="", **TEXT) as stream:
            write_csv(stream, rows, list(rows[0]))
        options["manifest"].append(str(manifest))
    return options


def _readings(folder: Path) -> Iterator[Row]:
    """The first readings of each LibriSpeech reader, whose number begins their files' names."""
    files = find_audio(folder)
    named = [path for path in files if re.fullmatch(r"\d+-\d+-\d+", path.stem)]
    table = find_above(named[0], "SPEAKERS.TXT") if named else None
    genders = dict(re.findall(r"(?m)^(\d+) *\| *([FM])", table.read_text("utf-8") if table else ""))
    by_reader = defaultdict(list)
    for path in named:
        by_reader[path.stem.split("-")[0]].append(path)
    rows = [
        {"path": path, "label": "neutral", "speaker": reader, "gender": genders.get(reader)}
        for reader, paths in by_reader.items()
        for path in paths[:READINGS_PER_READER]
    ]
    for row, seconds in zip(rows, cycle(READING_SECONDS)):
        row |= {"start": 0, "end": min(seconds, read_header(row["path"]).seconds)}
    logger.info("librispeech: %d of %d files are used", len(rows), len(files))
    yield from rows


def _turns(folder: Path) -> Iterator[Row]:
    """Where one speaker talks alone, by the folder's RTTM files. AMI's names begin with F or M."""
    meetings = defaultdict(list)
    for file in sorted(folder.glob("*.rttm")):
        for line in re.findall(r"(?m)^SPEAKER\s.*", file.read_text("utf-8")):
            _, meeting, _, start, duration, _, _, speaker, *_ = line.split()
            end = round(float(start) + float(duration), 3)
            meetings[meeting].append((float(start), end, speaker))
    for meeting, turns in meetings.items():
        for start, end, speaker in _solo_stretches(turns):
            who = {"speaker": speaker, "gender": speaker[0]}
            yield {"path": folder / meeting, "label": "neutral", **who, "start": start, "end": end}


def _solo_stretches(turns: list[tuple[float, float, str]]) -> Iterator[tuple[float, float, str]]:
    def talking(span: tuple[float, float]) -> set[str]:
        return {speaker for start, end, speaker in turns if start <= span[0] < end}

    edges = sorted({edge for start, end, _ in turns for edge in (start, end)})
    for speakers, run in groupby(pairwise(edges), talking):
        spans = list(run)
        start, end = spans[0][0], spans[-1][1]
        if len(speakers) == 1 and round(end - start, 3) >= SHORTEST_TURN:
            yield start, end, min(speakers)


def _words(folder: Path) -> Iterator[Row]:
    """EmoSpeech's words that have an emotion and a known speaker, or those that words.csv lists."""
    if (table := folder / "words.csv").is_file():
        for row in read_columns(table, ["path", "label", "speaker"]):
            yield row | {"path": folder / row["path"]}
        return
    files = find_audio(folder)
    named = {path: name for path in files if (name := _WORD.fullmatch(path.stem))}
    logger.info("emospeech: %d of %d files are used", len(named), len(files))
    for path, name in named.items():
        yield {"path": path, "label": name[1].lower(), "speaker": name[2]}
