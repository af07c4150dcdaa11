"""Every option that says which data to use."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from ser_plugins.corpora.columns import COLUMNS, NO_COLUMN
from ser_plugins.corpora.corpus import Corpus
from ser_plugins.plugins import describe


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _path(value: Any) -> Path | None:
    if value == "" or isinstance(value, list):
        raise ValueError("expected one path")
    return None if value is None else Path(str(value)).expanduser()


def _paths(value: Any) -> list[Path | None]:
    return [_path(item) for item in _several(value)]


def _words(value: Any) -> list[Any]:
    """`a,b`, or a list of such. A plugin passes through."""
    words: list[Any] = []
    for item in _several(value):
        if isinstance(item, Corpus):
            words.append(item)
        else:
            words.extend(filter(None, map(str.strip, str(item).split(","))))
    return words


def _pairs(value: Any) -> list[tuple[str, str]]:
    """`a=b,c=d`, a list of such, or a mapping."""
    pairs = value.items() if isinstance(value, Mapping) else (w.split("=") for w in _words(value))
    stripped = [[str(side).strip() for side in pair] for pair in pairs]
    if not all(len(pair) == 2 and all(pair) for pair in stripped):
        raise ValueError("expected pairs such as a=b,c=d")
    return [(pair[0], pair[1]) for pair in stripped]


def _merges(value: Any) -> dict[str, str]:
    merges: dict[str, str] = {}
    for old, new in _pairs(value):
        if merges.setdefault(old, new) != new:
            raise ValueError(f"{old!r} is given twice")
    return merges


def _columns(value: Any) -> dict[str, list[str]]:
    """Each column's names, of which several manifests may need several."""
    if isinstance(value, Mapping):
        value = [{column: name} for column, names in value.items() for name in _several(names)]
    columns: dict[str, list[str]] = {}
    for column, name in (pair for item in _several(value) for pair in _pairs(item)):
        if column not in COLUMNS:
            raise ValueError(f"{column!r} is not one of {', '.join(COLUMNS)}")
        if name == NO_COLUMN and column in ("path", "label"):
            raise ValueError("a manifest needs its path and its label")
        columns.setdefault(column, []).append(name)
    return columns


_Corpora = Annotated[
    tuple[str | Corpus, ...], BeforeValidator(_words), PlainSerializer(describe, when_used="json")
]
OnePath = Annotated[Path | None, BeforeValidator(_path)]
_Paths = Annotated[tuple[Path, ...], BeforeValidator(_paths)]


class DataOptions(BaseModel):
    """Each field takes a command line's text as well as YAML's values."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    corpus: _Corpora = Field(
        default=(),
        description="emodb, ravdess, nemo, iemocap, crema_d, savee, tess, esd, meld, folders or "
        "demo; several with commas (without a folder, emodb and ravdess are downloaded)",
    )
    data_folder: _Paths = Field(
        default=(),
        description="a known corpus, one folder per label, or recordings with annotation files; "
        "repeat it for several (with a manifest, the folder that its paths start from)",
    )
    manifest: _Paths = Field(
        default=(),
        description="a CSV, TSV, xlsx, JSON Lines or SpeechBrain JSON file with path and label, "
        "and optionally speaker, gender, start, end, channel, split and licence; or a TextGrid, "
        "an Audacity label track, a Label Studio export or a folder of those; "
        "repeat it for several",
    )
    columns: Annotated[dict[str, list[str]], BeforeValidator(_columns)] = Field(
        default={},
        description="the manifests' own column names, as in label=mood,speaker=caller "
        "(channel=none ignores that column)",
    )
    layout: str | None = Field(
        default=None, description="what each level of nested folders is, as in speaker/label"
    )
    labels: Annotated[tuple[str, ...], BeforeValidator(_words)] = Field(
        default=(), description="keep only these labels, after merging, as in angry,happy,sad"
    )
    merge_labels: Annotated[dict[str, str], BeforeValidator(_merges)] = Field(
        default={}, description="rename or merge labels, as in calm=neutral,bored=neutral"
    )
    improvised_only: bool = Field(default=False, description="leave out IEMOCAP's scripted dialogs")
    ignore_speakers: bool = Field(
        default=False,
        description="split by clip, for data with too few speakers "
        "(the score is then not speaker-independent)",
    )
    skip_bad_files: bool = Field(
        default=False, description="leave out unreadable files and rows, instead of stopping"
    )
