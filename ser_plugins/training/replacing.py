"""`--overwrite`: a new run is made in a folder inside the old one, and moves up once it is whole.

Its run.json moves first and its metrics.json last, so a move that was cut short can be finished.
"""

import logging
import re
from contextlib import suppress
from pathlib import Path

from ser_plugins.evaluation.outputs import METRICS, RUN_RECORD
from ser_plugins.storage import discard, files_under, move

REPLACEMENT = ".replacement"
FOLD_FILE, CHECKPOINT = r"\d+\.(json|log)", r"(\d+-\w+|final)\.ckpt"

logger = logging.getLogger(__name__)


def replace_run(old: Path) -> None:
    """Put the finished replacement, and the members that it trained, in the old files' places."""
    try:
        _move_up(old)
    except KeyboardInterrupt:  # it takes a moment, and half of each run is of no use
        _move_up(old)
        raise
    for export in sorted([*old.glob("*.onnx"), *old.glob("model/*.onnx")]):
        logger.warning("%s is kept, but is no export of the new model: export it again", export)


def was_cut_short(old: Path) -> bool:
    new = old / REPLACEMENT
    return (new / METRICS).exists() and not (new / RUN_RECORD).exists()


def delete_named(folder: Path, pattern: str) -> None:
    """Delete the files with such names, and the folder if it holds no others."""
    for path in folder.glob("*"):
        if re.fullmatch(pattern, path.name):
            path.unlink()
    with suppress(OSError):
        folder.rmdir()


def _move_up(old: Path) -> None:
    new = old / REPLACEMENT
    moves = {path: old / path.relative_to(new) for path in files_under(new)}
    if new / RUN_RECORD in moves:
        for run in (place.parent for place in moves.values() if place.name == RUN_RECORD):
            (run / METRICS).unlink(missing_ok=True)
            delete_named(run / "folds", FOLD_FILE)
            delete_named(run / "checkpoints", CHECKPOINT)
    turns = {new / RUN_RECORD: -2, RUN_RECORD: -1, METRICS: 1, new / METRICS: 2}
    for path in sorted(moves, key=lambda path: turns.get(path, turns.get(path.name, 0))):
        move(path, moves[path])
    if new.exists():
        discard(new)
