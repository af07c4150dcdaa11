"""`ser`: parses, calls, prints. Each command imports what it needs, so that help is instant."""

import logging
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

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
        print(f"Usage: ser train HPARAMS [--name value]...\n\n  {train.__doc__}\n")
        print(f"HPARAMS is a YAML file, or one of {', '.join(built_in_hparams())}.")
        print("Any of its top-level entries is an option too.")
        _print_options(RunSettings.model_fields)
        return
    hparams = Hparams(source, parse_options(words))

    from ser_plugins.training import experiment

    experiment.train(hparams)


@app.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...")],
    model: Annotated[str, typer.Option(help="A model folder, or a hub name.")],
    format: Annotated[Format, typer.Option(help="How to print the results.")] = Format.table,
) -> None:
    """Label audio files with an emotion."""
    from ser_plugins.inference.listing import PRINTERS, Labelling, collect_files
    from ser_plugins.inference.location import locate_model

    files, folder = collect_files(paths), locate_model(model)

    from ser_plugins import EmotionClassifier

    classifier = EmotionClassifier.from_hparams(folder)
    rows = Labelling(classifier.predict, files)
    PRINTERS[format](rows, classifier.labels, sys.stdout)
    if rows.failures:
        raise SerError(f"{rows.failures} of {len(files)} files could not be read")


def _print_options(fields: Mapping[str, Any]) -> None:
    print("\nOptions:")
    width = max(map(len, fields))
    for name, field in fields.items():
        print(f"  --{name:{width}}  {field.description}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A fault that the user can put right ends it with a message, and status 1."""
    logger = logging.getLogger("ser_plugins")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    try:
        app(arguments, prog_name="ser")
    except (SerError, OSError) as error:
        sys.exit(f"Error: {error}")
