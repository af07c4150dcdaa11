"""The work of `ser predict`: labelling each input, and writing its results as they come."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ser_plugins.audio import SAMPLE_RATE, stream_audio
from ser_plugins.cli.model_option import load
from ser_plugins.cli.predict_plan import Input, Plan
from ser_plugins.cli.predict_request import Format, Request
from ser_plugins.cli.printing import Printer
from ser_plugins.corpora.vocabulary import label_key
from ser_plugins.errors import SerError, SettingsError
from ser_plugins.evaluation.flattening import UNFAMILIAR_NOTE
from ser_plugins.inference import BadRecording, Prediction
from ser_plugins.inference.annotations import FORMATS
from ser_plugins.inference.picking import pick
from ser_plugins.inference.rows import Result, Row, nested_row
from ser_plugins.inference.summary import summarize
from ser_plugins.inference.timeline import Stretch
from ser_plugins.storage import atomic

Labelled = Iterable[tuple[Input, Iterable[Result]]]

_LOGGED_EVERY = 30  # Seconds between updates of the progress bar, where it goes to a log.


def run(request: Request) -> None:
    _Batch(Plan(request)).run()


class _Batch:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.output, self.request = plan, plan.output, (request := plan.request)
        self.model = model = load(request.model)
        if request.members and not model.members:
            raise SerError(f"--members: {request.model or 'the starter model'} is not an ensemble")
        model.check_threshold(request.threshold)
        if request.pick and not model.labels:
            raise SettingsError("--pick needs classes, and this model predicts only ratings")
        ratings = list(model.rating_scales)
        self.sort = None if request.sort is None else _find(request.sort, model.labels, ratings)
        voice = model.enroll(plan.enrolment) if plan.enrolment else None
        self.options: dict[str, Any] = {"voice": voice, "threshold": request.threshold}
        members = model.members if request.members else ()
        self.printer = Printer(
            request.format, model.labels, request.places, members, request.summary, ratings
        )
        self.failures = sum(entry.failed for entry in self.output.done)
        self.unfamiliar = 0

    def run(self) -> None:
        request = self.request
        with self.output.opened(self.printer.header()):
            labelled = self._timelines() if request.finds_stretches else self._predictions()
            labelled = self._with_progress(labelled)
            for each, results in _picked(labelled, request.pick) if request.pick else labelled:
                self._write(each, results)
            if self.sort:
                rows = sorted(self.output.held, key=self._rank)
                self.output.write(None, map(self.printer.line, rows))
        if self.unfamiliar and request.annotates:
            _tell(f"Note: unfamiliar stretches: {self.unfamiliar}. {UNFAMILIAR_NOTE}")
        elif self.unfamiliar and request.format is Format.table:
            _tell(f"Note: {UNFAMILIAR_NOTE}")
        if self.failures:
            kind = "rows" if request.manifest else "files"
            verb = "labelled" if request.speakers else "read"
            raise SerError(f"{self.failures} of {len(self.plan.inputs)} {kind} could not be {verb}")

    def _predictions(self) -> Labelled:
        audios = [each.audio for each in self.plan.pending]
        readable = [audio for audio in audios if not isinstance(audio, BadRecording)]
        predictions = self.model.predict_many(readable, **self.options)
        for each in self.plan.pending:
            yield each, [each.audio if isinstance(each.audio, BadRecording) else next(predictions)]

    def _timelines(self) -> Labelled:
        request, plan = self.request, self.plan
        timelines = self.model.timelines(
            [each.audio for each in plan.pending if isinstance(each.audio, Path)],
            per_channel=request.per_channel,
            speakers=plan.turns,
            smoothing=plan.smoothing,
            embeddings=bool(request.pick),
            **self.options,
        )
        for each, timeline in zip(plan.pending, timelines, strict=True):
            if request.plot:
                self._plot(request.plot, timeline := list(timeline))
            yield each, summarize(timeline) if request.summary else timeline

    def _with_progress(self, labelled: Labelled) -> Labelled:
        if not self.request.output:
            return labelled
        return tqdm(
            labelled,
            "Labelling",
            total=len(self.plan.inputs),
            initial=len(self.output.done),
            unit="row" if self.request.manifest else "file",
            mininterval=0.1 if sys.stderr.isatty() else _LOGGED_EVERY,
        )

    def _write(self, each: Input, results: Iterable[Result]) -> None:
        faults: list[BadRecording] = []
        results = self._counted(results, faults)
        if self.request.annotates:
            text = self._annotation(list(results))
            self.output.write(each.key, [text], faults)
        elif self.sort:
            self.output.hold(each.key, list(self._rows(each, results)), faults)
        else:
            self.output.write(each.key, map(self.printer.line, self._rows(each, results)), faults)
        self.failures += len(faults)

    def _counted(self, results: Iterable[Result], faults: list[BadRecording]) -> Iterator[Result]:
        for result in results:
            if isinstance(result, BadRecording):
                faults.append(result)
            elif isinstance(result, Prediction):
                self.unfamiliar += result.unfamiliar
            else:
                self.unfamiliar += bool(result.unfamiliar_share)
            yield result

    def _rows(self, each: Input, results: Iterable[Result]) -> Iterator[Row]:
        request = self.request
        places = [] if request.manifest else request.places
        for result in results:
            if request.finds_stretches and type(result) is Prediction and not request.output:
                _tell_of(result)
            else:
                yield (
                    {"path": result.path} | each.place | nested_row(result, places, request.members)
                )

    def _rank(self, row: Row) -> tuple[bool, float, float]:
        """The largest share or rating first, and then the longest. Silent and bad files last."""
        values = row.get("ratings", {}) | row.get("shares", {})
        return "error" in row, -values.get(self.sort, -math.inf), -row.get("seconds", 0)

    def _annotation(self, results: list[Result]) -> str:
        for result in results:
            _tell_of(result)
        if isinstance(results[-1], BadRecording):
            return ""
        path = Path(str(results[0].path))
        seconds = sum(map(len, stream_audio(path))) / SAMPLE_RATE
        return FORMATS[self.request.format].write(path, _stretches(results), seconds)

    def _plot(self, plot: Path, results: list[Prediction | BadRecording]) -> None:
        from ser_plugins.cli.plot import plot_timeline

        if isinstance(results[-1], BadRecording):
            raise results[-1]
        answers = self.model.labels, self.model.rating_scales
        with atomic(plot) as draft:
            plot_timeline(self.plan.files[0], _stretches(results), *answers).savefig(draft)


def _picked(labelled: Labelled, count: int) -> Labelled:
    """Each recording that has a picked stretch or a fault, with those alone."""
    kept: dict[str | None, list[Result]] = defaultdict(list)
    inputs: dict[str | None, Input] = {}
    faults: list[BadRecording] = []

    def stretches() -> Iterator[Stretch]:
        for each, results in labelled:
            for result in results:
                inputs[result.path] = each
                if isinstance(result, BadRecording):
                    faults.append(result)
                    continue
                _tell_of(result)
                if isinstance(result, Stretch):
                    yield result

    picks = pick(stretches(), count)
    if len(picks) < count:
        _tell(f"Note: --pick {count}: there are only {len(picks)} stretches")
    results: list[Result] = [*picks, *faults]
    for result in results:
        kept[result.path].append(result)
    return [(each, kept[path]) for path, each in inputs.items() if path in kept]


def _stretches(results: Iterable[Result]) -> list[Stretch]:
    return [result for result in results if isinstance(result, Stretch)]


def _find(word: str, labels: list[str], ratings: list[str]) -> str:
    for label in sorted(labels + ratings, key=lambda label: label != word):
        if label_key(label) == label_key(word):
            return label
    kinds = "outputs" if ratings else "labels"
    raise SettingsError(f"--sort {word}: the model's {kinds} are {', '.join(labels + ratings)}")


def _tell_of(result: Result) -> None:
    """Say on standard error what the output has no row for: a fault, damage or silence."""
    if isinstance(result, BadRecording):
        _tell(f"Error: {result}")
        return
    if result.warning:
        _tell(f"Warning: {result.path}: {result.warning}")
    if not isinstance(result, Stretch):
        _tell(f"Note: no speech was found in {result.path}")


def _tell(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
