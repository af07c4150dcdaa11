"""`ser export`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ser_plugins.errors import SettingsError


def export(
    model: Annotated[
        str, typer.Option(help="A model folder, a hub name, starter or starter-open.")
    ],
    output: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    int8: Annotated[
        bool, typer.Option("--int8", help="Run the encoders in 8 bits: smaller, and faster.")
    ] = False,
) -> None:
    """Write a model as one ONNX file, from a waveform to probabilities."""
    from ser_plugins.inference.location import locate_model
    from ser_plugins.storage import check_output_file

    check_output_file("--output", output, (".onnx",))
    if not find_spec("onnx"):
        raise SettingsError('this takes the `onnx` extra: pip install ".[onnx]" in the checkout')
    folder = locate_model(model)

    from ser_plugins.exporting.writing import export_model
    from ser_plugins.inference.model_folder import load_model

    export_model(load_model(folder), output, int8)
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB), and checked it against PyTorch.")
