"""`ser predict`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ser_plugins.cli.model_option import ModelOption, load
from ser_plugins.errors import AudioError, SerError, SettingsError

if TYPE_CHECKING:
    from ser_plugins.cli.printing import Result
    from ser_plugins.inference.timeline import Stretch

PICTURES = (".png", ".svg", ".pdf")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"
    vtt = "vtt"
    textgrid = "textgrid"


def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...")],
    model: ModelOption = None,
    format: Annotated[
        Format, typer.Option(help="How to print. vtt and textgrid are one file's timeline.")
    ] = Format.table,
    enroll: Annotated[
        Path | None, typer.Option(help="A folder of the speaker's unlabelled clips, to adapt to.")
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0, max=1, help='Say "unsure" when no emotion is this likely.')
    ] = 0.0,
    members: Annotated[
        bool, typer.Option("--members", help="With an ensemble, show each member's opinion too.")
    ] = False,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Label each stretch of speech, with its times.")
    ] = False,
    per_channel: Annotated[
        bool, typer.Option("--per-channel", help="A timeline of each channel on its own.")
    ] = False,
    smoothing: Annotated[
        float | None,
        typer.Option(min=0, help="A stretch under this many seconds leans on its neighbours."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw one file's timeline, as .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Label audio files with an emotion."""
    from ser_plugins.audio.files import collect_files
    from ser_plugins.cli.printing import PRINTERS, Listing
    from ser_plugins.evaluation.flattening import UNFAMILIAR_NOTE
    from ser_plugins.inference.timeline import SMOOTHING

    files = collect_files(paths)
    enrolment = collect_files([enroll]) if enroll else None
    is_annotation = format in (Format.vtt, Format.textgrid)
    if one_file := plot is not None or is_annotation:
        _check_one_file(files, plot)

    predictor = load(model)
    if members and not predictor.members:
        raise SerError(f"--members: {model or 'the starter model'} is not an ensemble")
    voice = predictor.enroll(enrolment) if enrolment else None
    timeline_of = partial(
        predictor.timeline,
        per_channel=per_channel,
        smoothing=SMOOTHING if smoothing is None else smoothing,
        voice=voice,
        threshold=threshold,
    )

    results: Iterable[Result]
    places = ["start", "end", "channel"] if per_channel else ["start", "end"]
    if one_file:
        stretches = list(_noting_silence(files[0], timeline_of(files[0])))
        if plot:
            _save_plot(plot, files[0], stretches, predictor.labels)
        if is_annotation:
            if stretches and (warning := stretches[-1].warning):
                print(f"Warning: {files[0]}: {warning}", file=sys.stderr)
            if count := sum(stretch.unfamiliar for stretch in stretches):
                print(f"Note: unfamiliar stretches: {count}. {UNFAMILIAR_NOTE}", file=sys.stderr)
            _print_annotation(format, files[0], stretches)
            return
        results = ((files[0], stretch) for stretch in stretches)
    elif timeline or per_channel or smoothing is not None:
        results = _timelines(files, timeline_of)
    else:
        predictions = predictor.predict_many(files, voice=voice, threshold=threshold)
        results, places = zip(files, predictions, strict=True), []

    rows = Listing(results, predictor.members if members else (), places)
    PRINTERS[format](rows, predictor.labels, sys.stdout)
    if rows.unfamiliar and format is Format.table:
        print(f"Note: {UNFAMILIAR_NOTE}", file=sys.stderr)
    if rows.failures:
        raise SerError(f"{rows.failures} of {len(files)} files could not be read")


def _check_one_file(files: list[Path], plot: Path | None) -> None:
    from ser_plugins.storage import check_output_file

    if len(files) > 1:
        raise SettingsError(f"a plot, WebVTT or a TextGrid is of one file, not of {len(files)}")
    if plot:
        check_output_file("--plot", plot, PICTURES)


def _timelines(
    files: list[Path], timeline_of: Callable[[Path], Iterable["Stretch"]]
) -> Iterator["Result"]:
    for path in files:
        try:
            yield from ((path, stretch) for stretch in _noting_silence(path, timeline_of(path)))
        except AudioError as error:
            yield path, error


def _noting_silence(path: Path, stretches: Iterable["Stretch"]) -> Iterator["Stretch"]:
    silent = True
    for stretch in stretches:
        silent = False
        yield stretch
    if silent:
        print(f"Note: no speech was found in {path}", file=sys.stderr)


def _save_plot(plot: Path, path: Path, stretches: list["Stretch"], labels: list[str]) -> None:
    from ser_plugins.cli.plot import plot_timeline
    from ser_plugins.storage import atomic

    with atomic(plot) as draft:
        plot_timeline(path, stretches, labels).savefig(draft)


def _print_annotation(format: Format, path: Path, stretches: list["Stretch"]) -> None:
    from ser_plugins.audio import SAMPLE_RATE, stream_audio
    from ser_plugins.inference.annotations import textgrid, webvtt

    if format is Format.vtt:
        text = webvtt(stretches)
    else:
        text = textgrid(stretches, seconds=sum(map(len, stream_audio(path))) / SAMPLE_RATE)
    sys.stdout.buffer.write(text.encode())  # UTF-8, whatever the terminal's encoding
