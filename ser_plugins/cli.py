"""`ser`: parses, calls, prints. Each command imports what it needs, so that help is instant."""

import io
import logging
import sys
import textwrap
from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from ser_plugins.errors import SerError

app = typer.Typer(
    help="Speech emotion recognition: train a model, then label audio with it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# These commands take open-ended `--name value` options, which ser_plugins.options reads.
OPEN_ENDED: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "add_help_option": False,
}


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


@app.command(**OPEN_ENDED)
def train(context: typer.Context) -> None:
    """Train, test and save a model."""
    from ser_plugins.options import parse_options
    from ser_plugins.training.hparams import Hparams, built_in_hparams
    from ser_plugins.training.settings import RunSettings

    source, *words = context.args or ["--help"]
    if "--help" in (source, *words):
        usage = (
            "HPARAMS [--name value]...\n\n"
            "  HPARAMS is a YAML file, whose top-level entries are options too, or one of:\n"
            f"  {', '.join(built_in_hparams())}"
        )
        _exit_with_help(context, usage, RunSettings)
    if source.startswith("--"):
        raise SerError("name the hparams first, as in: ser train cross_fusion --data_folder DIR")
    hparams = Hparams(source, parse_options(words))

    from ser_plugins.training import experiment

    experiment.train(hparams)


@app.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...")],
    model: Annotated[str, typer.Option(help="A model folder, or a hub name.")],
    format: Annotated[Format, typer.Option(help="How to print the results.")] = Format.table,
    enroll: Annotated[
        Path | None, typer.Option(help="A folder of the speaker's unlabelled clips, to adapt to.")
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0, max=1, help='Say "unsure" when no emotion is this likely.')
    ] = 0.0,
    members: Annotated[
        bool, typer.Option("--members", help="With an ensemble, show each member's opinion too.")
    ] = False,
) -> None:
    """Label audio files with an emotion."""
    from ser_plugins.inference.listing import PRINTERS, Labelling, collect_files
    from ser_plugins.inference.location import locate_model

    files, folder = collect_files(paths), locate_model(model)
    enrolment = collect_files([enroll]) if enroll else None

    from ser_plugins import EmotionClassifier

    classifier = EmotionClassifier.from_hparams(folder)
    if classifier.about.get("synthetic"):
        print("Note: this model was trained on synthetic audio.", file=sys.stderr)
    if members and not classifier.members:
        raise SerError(f"--members: {model} is not an ensemble")
    voice = classifier.enroll(enrolment) if enrolment else None
    label = partial(classifier.predict, voice=voice, threshold=threshold)
    rows = Labelling(label, files, classifier.members if members else ())
    PRINTERS[format](rows, classifier.labels, sys.stdout)
    if rows.failures:
        raise SerError(f"{rows.failures} of {len(files)} files could not be read")


@app.command(**OPEN_ENDED)
def evaluate(context: typer.Context) -> None:
    """Score a saved model on labelled data."""
    from ser_plugins.inference import scoring

    scoring.evaluate(_read_options(context, scoring.EvaluationSettings))


@app.command(**OPEN_ENDED)
def inspect(context: typer.Context) -> None:
    """Count a corpus's clips, and find its bad files."""
    from ser_plugins.corpora import DataOptions, inspect_dataset, print_inspection

    inspection = inspect_dataset(_read_options(context, DataOptions))
    print_inspection(inspection)
    if inspection.faults or not inspection.dataset.clips:
        raise SerError("training would not start on this data")


def _read_options(context: typer.Context, model: Any) -> Any:
    from ser_plugins.options import parse_options, refuse_unknown, validate

    if not context.args or "--help" in context.args:
        _exit_with_help(context, "[--name value]...", model)
    options = parse_options(context.args)
    refuse_unknown(options, model.model_fields)
    return validate(model, options)


def _exit_with_help(context: typer.Context, usage: str, model: Any) -> NoReturn:
    print(f"Usage: {context.command_path} {usage}\n\n  {context.command.help}\n\nOptions:")
    for name, field in model.model_fields.items():
        option = f"  --{name} ".ljust(29)
        print(
            textwrap.fill(field.description, 100, initial_indent=option, subsequent_indent=" " * 29)
        )
    raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A fault that the user can put right ends it with a message, and status 1."""
    logger = logging.getLogger("ser_plugins")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal cannot show
    try:
        app(arguments, prog_name="ser")
    except (SerError, OSError) as error:
        sys.exit(f"Error: {error}")
