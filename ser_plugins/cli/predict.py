"""`ser predict`."""

from pathlib import Path
from typing import Annotated

import typer

from ser_plugins.cli.model_option import ModelOption
from ser_plugins.cli.predict_request import Format, Request, format_of


def predict(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="FILE_OR_FOLDER...")] = None,
    model: ModelOption = None,
    format: Annotated[
        Format | None,
        typer.Option(help="By default a table, or as --output ends. From vtt on: annotations."),
    ] = None,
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
    speakers: Annotated[
        Path | None, typer.Option(help="Who speaks when: an RTTM file, or a folder of them.")
    ] = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="A row for each recording and speaker or channel.")
    ] = False,
    sort: Annotated[
        str | None, typer.Option(metavar="NAME", help="Rank the summary by a label or a rating.")
    ] = None,
    pick: Annotated[
        int | None, typer.Option(min=1, help="Keep this many stretches: the most worth labelling.")
    ] = None,
    manifest: Annotated[
        list[Path] | None, typer.Option(help="Label the rows of this table, in place of files.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(help="The manifest's own column names, as in path=call,end=to."),
    ] = None,
    data_folder: Annotated[
        Path | None, typer.Option("--data_folder", help="Where the manifest's paths start.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="Write to this file, or annotations to this folder.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the batch that --output holds part of.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace what --output holds.")
    ] = False,
) -> None:
    """Label audio files with an emotion."""
    format = format or format_of(output)
    request = Request(**locals())

    from ser_plugins.cli.predict_batch import run

    run(request)
