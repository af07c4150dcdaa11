"""What `ser predict` was asked to do, and which of its options go together."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from ser_plugins.errors import SettingsError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"
    vtt = "vtt"
    textgrid = "textgrid"
    audacity = "audacity"
    labelstudio = "labelstudio"


# Not .txt or .json, each of which could be two formats.
_SUFFIXES = {
    ".csv": Format.csv,
    ".jsonl": Format.jsonl,
    ".ndjson": Format.jsonl,
    ".vtt": Format.vtt,
    ".textgrid": Format.textgrid,
}
_TIMELINE_OPTIONS = ("timeline", "per_channel", "smoothing", "speakers", "summary", "pick", "plot")
_NEEDS = {
    "sort": "summary",
    "resume": "output",
    "overwrite": "output",
    "columns": "manifest",
    "data_folder": "manifest",
}
_EXCLUDES = {
    "manifest": _TIMELINE_OPTIONS,
    "summary": ("timeline", "pick", "plot", "members"),
    "pick": ("plot", "resume"),
    "resume": ("overwrite", "plot"),
}
_NOT_IN_ANNOTATIONS = ("manifest", "summary", "members")


@dataclass(frozen=True)
class Request:
    """The options of `ser predict`. Those that make no sense together are refused."""

    paths: list[Path] | None
    model: str | None
    format: Format
    enroll: Path | None
    threshold: float
    members: bool
    timeline: bool
    per_channel: bool
    smoothing: float | None
    plot: Path | None
    speakers: Path | None
    summary: bool
    sort: str | None
    pick: int | None
    manifest: list[Path] | None
    columns: list[str] | None
    data_folder: Path | None
    output: Path | None
    resume: bool
    overwrite: bool

    def __post_init__(self) -> None:
        if bool(self.paths) == bool(self.manifest):
            raise SettingsError("give either audio files and folders, or a --manifest")
        if self.manifest and self.manifest[1:]:
            raise SettingsError("give one --manifest: the output has a row for each of its rows")
        for name, needed in _NEEDS.items():
            if self._has(name) and not self._has(needed):
                raise SettingsError(f"--{name} needs --{needed}")
        for name, others in _EXCLUDES.items():
            if self._has(name) and (other := next(filter(self._has, others), None)):
                raise SettingsError(f"--{name} does not go with --{other.replace('_', '-')}")
        if self.annotates and (other := next(filter(self._has, _NOT_IN_ANNOTATIONS), None)):
            raise SettingsError(f"--format {self.format} does not go with --{other}")

    @property
    def annotates(self) -> bool:
        return self.format not in (Format.table, Format.csv, Format.jsonl)

    @property
    def finds_stretches(self) -> bool:
        return self.annotates or any(map(self._has, _TIMELINE_OPTIONS))

    @property
    def places(self) -> list[str]:
        """The columns that locate a result."""
        if self.manifest:
            return ["row", "origin", "start", "end", "channel"]
        times = self.finds_stretches and not self.summary
        shown = {
            "start": times,
            "end": times,
            "channel": self.per_channel,
            "speaker": self.speakers,
        }
        return [name for name, is_shown in shown.items() if is_shown]

    def _has(self, name: str) -> bool:
        return (value := getattr(self, name)) is not None and value is not False


def format_of(output: Path | None) -> Format:
    """The format where `--format` names none."""
    if output is None:
        return Format.table
    if output.suffix.lower() not in _SUFFIXES:
        raise SettingsError(f"--output {output}: give a --format, or a name such as labels.csv")
    return _SUFFIXES[output.suffix.lower()]
