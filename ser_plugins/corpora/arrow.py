"""Parquet files and Hugging Face datasets as tables. Embedded audio becomes files in the cache."""

import hashlib
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ser_plugins.audio.files import find_files
from ser_plugins.corpora.vocabulary import plain, split_in_table
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.storage import atomic, cache_folder

SUFFIXES = (".parquet", ".arrow")
_BATCH_ROWS = 64
# Beside embedded audio, such a column says where the file once was.
_FORMER_PATH = re.compile("(audio|wav)?(file|path)(name|path)?|wav")


def arrow_shards(folder: Path) -> dict[str, list[Path]]:
    """A dataset's files by the split in their names, as in `test/…` or `dev-00000-of-00002`."""
    shards = defaultdict(list)
    for file in find_files(folder):
        if file.suffix.lower() in SUFFIXES and not file.name.startswith("cache-"):
            words = re.split(r"[\W_]", file.relative_to(folder).as_posix())
            shards[next(filter(None, map(split_in_table, reversed(words))), "data")].append(file)
    return shards


def arrow_lines(files: list[Path]) -> Iterator[tuple[str, list[Any]]]:
    """The header, and then each row, with class names in place of their numbers."""
    try:
        import pyarrow
    except ImportError as error:
        raise SettingsError(
            f"{files[0]} needs pyarrow, which is the parquet extra: "
            'pip install ".[parquet]" in the checkout'
        ) from error

    header = None
    for file in files:
        try:
            lines = _file_lines(file)
            _, names = next(lines)
            if header is None:
                yield "", (header := names)
            elif names != header:
                raise DataError(f"{file}: its columns differ from those of {files[0]}")
            yield from lines
        except pyarrow.ArrowException as error:
            raise DataError(
                f"{file}: is not Parquet or Arrow, is damaged or is a Git LFS pointer"
            ) from error


def _file_lines(file: Path) -> Iterator[tuple[str, list[Any]]]:
    from pyarrow import ipc, parquet

    with file.open("rb") as stream:
        if file.suffix.lower() == ".parquet":
            reader = parquet.ParquetFile(stream)
            schema, batches = reader.schema_arrow, reader.iter_batches(_BATCH_ROWS)
        else:
            batches = ipc.open_stream(stream)
            schema = batches.schema
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features", {})
        features = {name: f for name, f in features.items() if isinstance(f, dict)}
        audio = [f.name for f in schema if _is_audio(f.type, features.get(f.name, {}))]
        former = [n for n in schema.names if audio and _FORMER_PATH.fullmatch(plain(n))]
        yield "", [f"former {n}" if n in former and n not in audio else n for n in schema.names]
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, start=1):
            for name, feature in features.items():
                if feature.get("_type") == "ClassLabel" and name in row:
                    row[name] = dict(enumerate(feature["names"])).get(row[name])  # -1 is no label.
            row |= {name: _audio_path(row[name]) for name in audio}
            yield f"{file.parent.name}/{file.name}, row {number}", list(row.values())


def _is_audio(kind: Any, feature: dict[str, Any]) -> bool:
    from pyarrow import types

    if types.is_struct(kind):
        return feature.get("_type") != "Image" and bool({"bytes", "array"} & {f.name for f in kind})
    return bool(types.is_binary(kind) or types.is_large_binary(kind))


def _audio_path(audio: dict[str, Any] | bytes | None) -> str | None:
    """The path that a cell gives, or that of its own audio in the cache, under the same name."""
    from scipy.io import wavfile

    cell: dict[str, Any] = audio if isinstance(audio, dict) else {"bytes": audio}
    content, path = cell.get("bytes"), cell.get("path")
    if not content and cell.get("array") and cell.get("sampling_rate"):
        samples = np.array(cell["array"])
        kind = np.float32 if samples.dtype.kind == "f" else np.int16
        wavfile.write(buffer := io.BytesIO(), int(cell["sampling_rate"]), samples.astype(kind).T)
        content = buffer.getvalue()
    if not content:
        return path
    name = re.sub(r"[^\w.-]", "_", re.split(r"[\\/]", path or "")[-1])[-80:].strip(".") or "audio"
    file = cache_folder().absolute() / "audio" / hashlib.sha256(content).hexdigest()[:24] / name
    if not file.is_file():
        with atomic(file) as draft:
            draft.write_bytes(content)
    return str(file)
