"""Every option that says which data to use."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
)

from ser_plugins.corpora.columns import COLUMNS, NO_COLUMN
from ser_plugins.corpora.corpus import Corpus
from ser_plugins.corpora.records import LABEL
from ser_plugins.corpora.vocabulary import plain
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
        if name == NO_COLUMN and column in ("path", LABEL):
            raise ValueError("a manifest needs its path and its label")
        columns.setdefault(column, []).append(name)
    return columns


def _tasks(value: Any) -> list[str]:
    tasks = [LABEL if plain(task) == LABEL else task for task in _words(value)]
    if len(set(map(plain, tasks))) < len(tasks):
        raise ValueError("a task is given twice")
    for task in tasks:
        if task != LABEL and task in (*COLUMNS, "votes"):
            raise ValueError(f"{task!r} is no rating: give label, or the names of numeric columns")
    return tasks or [LABEL]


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
        description="emodb, ravdess, nemo, iemocap, msp_podcast, crema_d, savee, tess, esd, meld, "
        "folders or demo; several with commas (without a folder, emodb and ravdess are downloaded)",
    )
    data_folder: _Paths = Field(
        default=(),
        description="a known corpus, one folder per label, recordings with annotation files, "
        "a Kaldi data folder or a Hugging Face dataset; "
        "repeat it for several (with a manifest, the folder that its paths start from)",
    )
    manifest: _Paths = Field(
        default=(),
        description="a CSV, TSV, xlsx, Parquet, JSON Lines or SpeechBrain JSON file with path "
        "and label, and optionally speaker, gender, start, end, channel, split and licence; "
        "or a TextGrid, an Audacity label track, a Label Studio export or a folder of those; "
        "repeat it for several",
    )
    tasks: Annotated[tuple[str, ...], BeforeValidator(_tasks)] = Field(
        default=(LABEL,),
        description="what to predict: label, ratings such as arousal,valence, or both",
    )
    columns: Annotated[dict[str, list[str]], BeforeValidator(_columns)] = Field(
        default={},
        description="the manifests' own column names, as in label=mood,speaker=caller "
        "(channel=none ignores that column, and label=rater* or votes=angry+sad names several)",
    )
    raters_votes: bool = Field(
        default=False,
        description="read raters' votes: from rows that repeat a clip, "
        "or from the files of IEMOCAP, CREMA-D or MSP-Podcast",
    )
    layout: str | None = Field(
        default=None, description="what each level of nested folders is, as in speaker/label"
    )
    pattern: str | None = Field(
        default=None,
        description='what the parts of the file names are, as in "EN_{speaker}_{label}_*"',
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

    @property
    def rating_names(self) -> list[str]:
        return sorted(set(self.tasks) - {LABEL})

    @field_validator("columns")
    @classmethod
    def _known_columns(
        cls, columns: dict[str, list[str]], info: ValidationInfo
    ) -> dict[str, list[str]]:
        known = dict.fromkeys([*COLUMNS, "votes", *info.data.get("tasks", ())])
        for column in columns:
            if column not in known:
                raise ValueError(f"{column!r} is not one of {', '.join(known)}, nor in --tasks")
        if LABEL in columns and "votes" in columns:
            raise ValueError("give label for raters' labels or votes for their counts, not both")
        if columns.keys() & {LABEL, "votes"} and LABEL not in info.data.get("tasks", [LABEL]):
            raise ValueError("label is not among the --tasks")
        return columns
