"""The `--model` option of the commands that label audio."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ser_plugins.inference.predictor import Predictor

ModelOption = Annotated[
    str | None,
    typer.Option(help="A model folder, a hub name or an .onnx file. By default, the starter."),
]


def load(source: str | None) -> "Predictor":
    from ser_plugins.inference.loading import open_model

    model = open_model(source)
    if model.about.get("synthetic"):
        print("Note: this model was trained on synthetic audio.", file=sys.stderr)
    return model
