"""Fresh processes, timed from outside by the lines that they print."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from math import inf
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from recipes.benchmark import ENVIRONMENT
from ser_plugins.errors import SerError

ROOT = Path(__file__).resolve().parents[2]
SER = [sys.executable, "-c", "from ser_plugins.cli import main; main()"]  # all that `ser` does


@dataclass(frozen=True)
class Watched:
    lines: list[tuple[float, dict[str, Any]]]  # each JSON line, with its seconds since the start
    seconds: float
    peak_mb: float
    log: str


def watch(
    command: Sequence[Any], cwd: Path, environment: Mapping[str, str], budget: float = inf
) -> Watched:
    """Run a command to its end, or until a line comes `budget` seconds after its first."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = {**ENVIRONMENT, **environment, "PYTHONPATH": paths, "PYTHONUNBUFFERED": "1"}
    lines: list[tuple[float, dict[str, Any]]] = []
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        started, cut_short = time.perf_counter(), False
        process = subprocess.Popen(
            [*map(str, command)], cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=log
        )
        assert process.stdout
        with process.stdout:  # once this is closed, the process ends at its next line
            for line in filter(lambda line: line.startswith(b"{"), process.stdout):
                lines.append((time.perf_counter() - started, json.loads(line)))
                if cut_short := lines[-1][0] - lines[0][0] > budget:
                    break
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        log.seek(0)
        watched = Watched(lines, seconds, usage.ru_maxrss / 1024, log.read())
    if status and not cut_short:
        raise SerError(f"{' '.join(map(str, command[2:6]))} failed:\n{watched.log[-2000:]}")
    return watched


def worker(module: str) -> list[str]:
    return [sys.executable, "-m", f"{__package__}.{module}"]


def apart[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call in another process. Linux counts this one's peak memory into each of its children's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
