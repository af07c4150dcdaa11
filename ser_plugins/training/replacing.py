"""`--overwrite`: the new run trains in a subfolder, and replaces the old run once it has finished.

run.json moves first and metrics.json last, so an interrupted move can be detected and completed.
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
    """Move the finished new run, with any ensemble members that it trained, over the old one."""
    try:
        _move_up(old)
    except KeyboardInterrupt:  # finish first: it is quick, and a mix of two runs is useless
        _move_up(old)
        raise
    for export in sorted([*old.glob("*.onnx"), *old.glob("model/*.onnx")]):
        logger.warning("%s is kept, but is no export of the new model: export it again", export)


def was_interrupted(old: Path) -> bool:
    new = old / REPLACEMENT
    return (new / METRICS).exists() and not (new / RUN_RECORD).exists()


def delete_matching(folder: Path, pattern: str) -> None:
    """Delete the files whose names match, and the folder if that empties it."""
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
            delete_matching(run / "folds", FOLD_FILE)
            delete_matching(run / "checkpoints", CHECKPOINT)
    # The outer run.json first and the outer metrics.json last, with the members' between them.
    order = {new / RUN_RECORD: -2, RUN_RECORD: -1, METRICS: 1, new / METRICS: 2}
    for path in sorted(moves, key=lambda path: order.get(path, order.get(path.name, 0))):
        move(path, moves[path])
    if new.exists():
        discard(new)
