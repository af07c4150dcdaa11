"""A Kaldi data folder as a table, with a row for each utterance."""

import os
from collections.abc import Iterator
from pathlib import Path

from ser_plugins.errors import DataError

RECORDINGS = "wav.scp"
_LENGTHS = ("utt2dur", "utt2num_frames", "utt2num_samples")


def kaldi_folders(path: Path) -> list[Path]:
    """The folder of a `wav.scp`, the folder itself, or its subfolders, such as train and test."""
    if path.name == RECORDINGS:
        return [path.parent]
    return [
        file.parent for file in [*path.glob(RECORDINGS)] or sorted(path.glob(f"*/{RECORDINGS}"))
    ]


def kaldi_lines(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """`utt2emo` is the column `emo`, and so on. `text` and `spk2gender` are columns too."""
    recordings = _read_map(folder / RECORDINGS)
    files = [f for f in sorted(folder.glob("utt2*")) if f.name not in _LENGTHS and not f.suffix]
    columns = {f.name.removeprefix("utt2"): _read_map(f) for f in [*files, *folder.glob("text")]}
    if "spk" in columns and (folder / "spk2gender").is_file():
        genders = _read_map(folder / "spk2gender")
        columns["gender"] = {name: genders.get(spk, "") for name, spk in columns["spk"].items()}
    has_segments = (folder / "segments").is_file()
    listing = "segments" if has_segments else RECORDINGS
    utterances = _read_map(folder / listing)
    for column, values in columns.items():
        if stray := values.keys() - utterances.keys():
            raise DataError(f"{folder}: {min(stray)} has a {column}, but is not in {listing}")

    yield "", ["path", *(["start", "end"] if has_segments else []), *columns]
    for name, value in utterances.items():
        recording, *times = value.split() or [""] if has_segments else [name]
        if has_segments and (len(times) != 2 or recording not in recordings):
            raise DataError(
                f"{folder / listing}: {name} needs a recording of {RECORDINGS}, a start and an end"
            )
        if times and times[1] in ("-1", "-1.0"):  # To the end of the recording.
            times[1] = ""
        cells = [values.get(name, "") for values in columns.values()]
        yield (
            f"{folder.name}/{listing}, {name}",
            [_locate(recordings[recording], folder), *times, *cells],
        )


def _locate(path: str, folder: Path) -> str:
    """Kaldi's paths start from the recipe's folder, which is usually above `data/train`."""
    roots = (folder.absolute(), *folder.absolute().parents[:3], Path.cwd())
    return next(filter(os.path.isfile, (str(root / path) for root in roots)), path)


def _read_map(file: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), start=1):
        name, value, *_ = *line.strip().split(maxsplit=1), "", ""
        if name and values.setdefault(name, value) != value:
            raise DataError(f"{file}, line {number}: {name} is listed twice")
    return values
