"""The starter's training data: public corpora, and manifests for those that have no reader."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ser_plugins.audio import find_audio, read_header
from ser_plugins.corpora import NEMO, RAVDESS, EmoDB
from ser_plugins.corpora.corpus import find_above
from ser_plugins.corpora.download import Archive, download
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.publishing.public_corpora import PUBLIC
from ser_plugins.storage import TEXT, atomic
from ser_plugins.tables import write_csv

READINGS_PER_READER = 10
READING_SECONDS = (2, 3, 5, 8)  # so that length alone does not tell a reading from acted speech
SHORTEST_TURN, LONGEST_TURN = 1.0, 4.0  # seconds
LIBRISPEECH = Archive(
    "https://www.openslr.org/resources/12/dev-clean.tar.gz", "md5:42e2234ba48799c1f50f24a7926300a1"
)
ORIGINALS = {  # These have no archive with a known checksum.
    "nemo": "a clone of github.com/amu-cai/nEMO",
    "ami": "tests/data in a clone of github.com/pyannote/pyannote-audio",
}
UNHEARD = "unheard"  # the folder of manifests of ordinary speech that is kept from training

Row = dict[str, Any]

logger = logging.getLogger(__name__)


def data_options(work: Path, sources: Mapping[str, Path | None]) -> dict[str, list[str]]:
    """A run's `corpus`, `data_folder` and `manifest` options. The manifests are written in `work`.

    Args:
        sources: The corpora to use, each with a local copy, or None to download it.
    """
    readers = {reader.name: reader for reader in (EmoDB, RAVDESS, NEMO)}
    listers = {"librispeech": _readings, "ami": _turns}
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
        unheard = _unheard(name, rows)
        _write(work / UNHEARD / f"{name}.csv", unheard, folder)
        training = [row for row in rows if row not in unheard]
        options["manifest"].append(str(_write(work / f"{name}.csv", training, folder)))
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
    rows: list[Row] = [
        {"path": path, "label": "neutral", "speaker": reader, "gender": genders.get(reader)}
        for reader, paths in by_reader.items()
        for path in paths[:READINGS_PER_READER]
    ]
    for row, seconds in zip(rows, cycle(READING_SECONDS)):
        row |= {"start": 0, "end": min(seconds, read_header(row["path"]).seconds)}
    logger.info("librispeech: %d of %d files are used", len(rows), len(files))
    yield from rows


def _turns(folder: Path) -> Iterator[Row]:
    """The turns in the folder's RTTM files, in pieces. AMI's speakers' names begin with F or M."""
    lines = (re.findall(r"(?m)^SPEAKER\s.*", f.read_text("utf-8")) for f in folder.glob("*.rttm"))
    for line in sorted({line for own in lines for line in own}):
        _, meeting, _, start, seconds, _, _, speaker, *_ = line.split()
        if float(seconds) >= SHORTEST_TURN:
            pieces = math.ceil(float(seconds) / LONGEST_TURN)
            edges = (float(start) + np.linspace(0, float(seconds), pieces + 1)).round(3)
            who = {"path": folder / meeting, "speaker": speaker, "gender": speaker[0]}
            yield from (
                who | {"label": "neutral", "start": a, "end": b} for a, b in pairwise(edges)
            )


def _unheard(name: str, rows: list[Row]) -> list[Row]:
    """Every fourth reader, or the speakers who are only in the later half of the meetings."""
    if name == "librispeech":
        speakers = set(sorted({row["speaker"] for row in rows})[::4])
    else:
        meetings = sorted({row["path"] for row in rows})
        earlier = meetings[: math.ceil(len(meetings) / 2)]
        speakers = {row["speaker"] for row in rows}
        speakers -= {row["speaker"] for row in rows if row["path"] in earlier}
    return [row for row in rows if row["speaker"] in speakers]


def emotale_manifest(work: Path, folder: Path) -> Path:
    """EmoTale's English clips, for the final test alone: it grants no licence to train on them."""
    named = {path: re.fullmatch(r"EN_(\d+)_([AHNS])_\d+", path.stem) for path in find_audio(folder)}
    labels = {"A": "angry", "H": "happy", "N": "neutral", "S": "sad"}
    rows = [
        {"path": p.resolve(), "label": labels[m[2]], "speaker": m[1]} for p, m in named.items() if m
    ]
    return _write(work / "emotale.csv", rows, folder)


def _write(manifest: Path, rows: list[Row], source: Path) -> Path:
    if not rows:
        raise DataError(f"{source}: holds too few clips of {manifest.stem}")
    with atomic(manifest) as draft, draft.open("w", newline="", **TEXT) as stream:
        write_csv(stream, rows, list(rows[0]))
    return manifest
