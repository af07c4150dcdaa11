"""The inputs and the output of `ser predict`, checked before the model is loaded."""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ser_plugins.audio.files import collect_files
from ser_plugins.cli.journal import START_AGAIN, Journal
from ser_plugins.cli.manifest_rows import read_rows
from ser_plugins.cli.outputs import Output, OutputFile, OutputFolder, annotation_paths
from ser_plugins.cli.predict_request import Request
from ser_plugins.errors import ModelError, SettingsError
from ser_plugins.inference import BadRecording, Excerpt
from ser_plugins.inference.annotations import FORMATS
from ser_plugins.inference.location import DESCRIPTION, WEIGHTS, locate_model, locate_starter
from ser_plugins.inference.rows import Row
from ser_plugins.inference.rttm import read_rttm
from ser_plugins.inference.speakers import Turn
from ser_plugins.inference.timeline import SMOOTHING
from ser_plugins.storage import check_output_file, fingerprint

PICTURES = (".png", ".svg", ".pdf")


class Input(NamedTuple):
    """A recording, or a row of a manifest."""

    key: str  # What a resumed batch knows it by.
    audio: Path | Excerpt | BadRecording
    place: Row  # Its cells that locate a manifest's row.


class Plan:
    """`pending` are the `inputs` that the `output` does not hold yet."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.files = collect_files(request.paths) if request.paths else []
        self.enrolment = collect_files([request.enroll]) if request.enroll else []
        self.smoothing = SMOOTHING if request.smoothing is None else request.smoothing
        self.turns: dict[Path, list[Turn]] | None = None
        if request.speakers:
            self.turns = read_rttm(request.speakers, self.files)
        if request.plot:
            self._check_one_file("a plot is")
            check_output_file("--plot", request.plot, PICTURES)
        self.inputs = list(self._inputs())
        self.output = self._output()
        self.pending = self._pending()

    def _inputs(self) -> Iterable[Input]:
        request = self.request
        for path in self.files:
            key = f"{path} with turns {fingerprint(self.turns.get(path))}" if self.turns else path
            yield Input(str(key), path, {})
        if request.manifest:
            rows = read_rows(request.manifest[0], request.columns, request.data_folder)
            for number, (origin, audio) in enumerate(rows, start=1):
                times = {edge: getattr(audio, edge, None) for edge in ("start", "end", "channel")}
                key = f"row {number}, {audio.path} {[*times.values()]}"
                yield Input(key, audio, {"row": number, "origin": origin} | times)

    def _output(self) -> Output:
        request, path = self.request, self.request.output
        suffix = FORMATS[request.format].suffix if request.annotates else ""
        is_named_as_file = path and path.suffix.lower() == suffix.lower() and not path.is_dir()
        is_folder = request.annotates and path and not is_named_as_file
        if request.annotates and not is_folder:
            self._check_one_file(f"without --output FOLDER, --format {request.format} is")
        if path is None:
            return Output()
        sources = filter(None, [*self.files, *(request.manifest or ()), request.speakers])
        if path.is_file() and any(source.exists() and path.samefile(source) for source in sources):
            raise SettingsError(f"--output {path} is one of the inputs")
        name = f".{request.format if is_folder else path.name}.resume"
        record = (path if is_folder else path.parent) / name
        journal = Journal(record, path, self._settings(), request.overwrite)
        if not request.annotates:
            return OutputFile(journal, request.resume)
        files = annotation_paths(request.paths or [], path, suffix) if is_folder else [path]
        targets = {each.key: file for each, file in zip(self.inputs, files, strict=True)}
        return OutputFolder(journal, targets, request.resume)

    def _pending(self) -> list[Input]:
        done = Counter(entry.key for entry in self.output.done)
        pending = []
        for each in self.inputs:
            done[each.key] -= 1
            if done[each.key] < 0:
                pending.append(each)
        if strays := list(+done):
            raise SettingsError(
                f"cannot resume {self.request.output}: it holds {strays[0]}, "
                f"which is not among these inputs: {START_AGAIN}"
            )
        if count := len(self.output.done):
            print(f"Note: {count} of {len(self.inputs)} are done, and are kept", file=sys.stderr)
        return pending

    def _check_one_file(self, what: str) -> None:
        if len(self.files) > 1:
            raise SettingsError(f"{what} of one file, not of {len(self.files)}")

    def _settings(self) -> dict[str, Any]:
        """All that a result depends on, besides its input, by the name of its option."""
        request = self.request
        as_given = ("format", "threshold", "members", "summary", "sort", "pick")
        return {name: getattr(request, name) for name in as_given} | {
            "model": _digest(_model_files(request.model)),
            "enroll": _digest(self.enrolment),
            "timeline": request.finds_stretches,
            "per-channel": request.per_channel,
            "smoothing": self.smoothing,
            "speakers": bool(request.speakers),
            "manifest": bool(request.manifest),
        }


def _model_files(source: str | None) -> list[Path]:
    if source and Path(source).suffix.lower() == ".onnx" and not Path(source).is_dir():
        if not Path(source).is_file():
            raise ModelError(f"there is no model file {source}")
        return [Path(source)]
    folder = locate_starter() if source is None else locate_model(source)
    return [folder / DESCRIPTION, folder / WEIGHTS]


def _digest(paths: Iterable[Path]) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return fingerprint(digests)
