"""`ser evaluate`."""

import typer

from ser_plugins.cli.open_ended import read_options


def evaluate(context: typer.Context) -> None:
    """Score a saved model on labelled data."""
    from ser_plugins.cli import scoring

    scoring.evaluate(read_options(context, scoring.EvaluationSettings))
