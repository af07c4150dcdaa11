"""`ser`: parses, calls, prints. Each command imports what it needs, so that help is instant."""

import io
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from ser_plugins.cli.adapt import adapt
from ser_plugins.cli.cache import cache
from ser_plugins.cli.compare import compare
from ser_plugins.cli.evaluate import evaluate
from ser_plugins.cli.export import export
from ser_plugins.cli.inspect import inspect
from ser_plugins.cli.open_ended import OPEN_ENDED
from ser_plugins.cli.predict import predict
from ser_plugins.cli.publish import publish
from ser_plugins.cli.serve import serve
from ser_plugins.cli.study import study
from ser_plugins.cli.train import train
from ser_plugins.errors import SerError

app = typer.Typer(
    help="Speech emotion recognition: train a model, then label audio with it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"ser-plugins {version('ser-plugins')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before a command."""


app.command(**OPEN_ENDED)(train)
app.command(**OPEN_ENDED)(adapt)
app.command()(predict)
app.command(**OPEN_ENDED)(evaluate)
app.command()(compare)
app.command(**OPEN_ENDED)(inspect)
app.command()(export)
app.command()(publish)
app.command()(serve)
app.command(**OPEN_ENDED)(study)
app.command()(cache)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A fault that the user can put right ends it with a message, and status 1."""
    logger = logging.getLogger("ser_plugins")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write a file or a pipe in its code page, and end CSV's rows in \r\r\n.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: logger.warning("Warning: %s", message)
            app(arguments, prog_name="ser")
    except (SerError, OSError) as error:
        sys.exit(f"Error: {error}")
