"""`ser embed`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from ser_plugins.cli.model_option import ModelOption, load
from ser_plugins.errors import SerError, SettingsError

logger = logging.getLogger(__name__)


def embed(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...")],
    output: Annotated[Path, typer.Option(help="The .npz file to write.")],
    model: ModelOption = None,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="A vector for each stretch of speech.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --output.")] = False,
) -> None:
    """Write a vector for each audio file."""
    from tqdm import tqdm

    from ser_plugins.audio.files import collect_files
    from ser_plugins.storage import atomic, check_output_file

    check_output_file("--output", output, (".npz",))
    if output.exists() and not overwrite:
        raise SettingsError(f"{output} exists: --overwrite replaces it")
    files = collect_files(paths)
    predictor = load(model)
    found = predictor.embed(tqdm(files, "Embedding", unit="file", disable=None), timeline=timeline)
    for path in found.silent:
        logger.warning("Note: no speech was found in %s", path)
    for path, warning in found.warnings.items():
        logger.warning("Warning: %s: %s", path, warning)
    for error in found.errors.values():
        logger.error("Error: %s", error)
    if not found.paths:
        raise SerError(f"no file held speech that could be read, so {output} was not written")
    with atomic(output) as draft, draft.open("wb") as file:
        found.save(file)
    print(f"Wrote {output}: {len(found):,} embeddings of {found.embeddings.shape[1]} values.")
    if found.errors:
        raise SerError(f"{len(found.errors)} of {len(files)} files could not be read")
