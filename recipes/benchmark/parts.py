"""The measurements. Each is one part, for one model, called in one way."""

import csv
import re
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from recipes.benchmark.materials import Materials
from recipes.benchmark.processes import SER, Watched, apart, watch, worker
from recipes.benchmark.workloads import GPU_EPOCHS, seconds_of, write_recording
from ser_plugins.errors import SerError

# For each part and way: the kind of model file, and the call that is made on it.
OUR_WAYS = {
    "one": {
        "python": ("folder", "predict"),
        "command": ("folder", "command"),
        "onnx": ("onnx", "predict"),
        "int8": ("int8", "predict"),
        "int8-command": ("int8", "command"),
        "server": ("int8", "upload"),
    },
    "many": {
        "loop": ("folder", "predict"),
        "python": ("folder", "predict_many"),
        "command": ("folder", "command"),
        "onnx": ("onnx", "predict_many"),
        "int8": ("int8", "predict_many"),
        "int8-command": ("int8", "command"),
        "server": ("int8", "uploads"),
    },
    "gpu-label": {"python": ("folder", "warm_batches")},
}
OUR_WAYS["long"] = OUR_WAYS["one"] | {"timeline": ("int8", "timeline")}
_EACH = {"python": ("folder", "predict"), "int8": ("int8", "predict")}
_BATCHED = {"batches": ("folder", "batches")}
PEER_WAYS = {"one": _EACH, "many": _EACH | _BATCHED, "long": _EACH, "gpu-label": _BATCHED}

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
REPEATS, STARTS = 20, 5  # of the short clip in one process, and of that process at most
PEER_BUDGETS = 3  # the peer is slow, and every ratio rests on it
PEER_EPOCHS, PEER_SHARE = 30, 0.8  # of the corpus, which its recipe trains on


@dataclass(frozen=True)
class Measurement:
    """`work` is in seconds of audio, but in clips for `gpu-train` and in models for `train`."""

    work: float
    seconds: float  # that the work took, after `start`
    peak_mb: float
    start: float | None = None  # seconds from the process's start to its first label

    @property
    def rate(self) -> float | None:
        return self.work / self.seconds if self.work and self.seconds > 0 else None


@dataclass(frozen=True)
class Bench:
    materials: Materials
    budget: float  # seconds for one measurement of throughput
    gpu: str = "cuda"

    def one(self, model: str, way: str) -> Measurement:
        """The process with the median start, of as many as fit in the budget."""
        kind, call = ways_of("one", model)[way]
        files = [] if call == "command" else REPEATS * [self.materials.audio / "short.wav"]
        runs: list[Measurement] = []
        while len(runs) < STARTS and sum(r.seconds + (r.start or 0) for r in runs) <= self.budget:
            runs.append(self._label(model, kind, call, files, self.budget / STARTS))
        return sorted(runs, key=lambda run: run.start or 0)[len(runs) // 2]

    def many(self, model: str, way: str, part: str = "many") -> Measurement:
        files = sorted(self.materials.audio.glob("clip*.wav"))
        device, budget = ("cpu", self._budget(model)) if part == "many" else (self.gpu, inf)
        return self._label(model, *ways_of(part, model)[way], files, budget, device)

    def long(self, model: str, way: str, seconds: float) -> Measurement:
        recording = apart(write_recording, self.materials.audio, seconds)
        kind, call = ways_of("long", model)[way]
        if call != "command":
            return self._label(model, kind, call, [recording], inf)
        # Given two files, the command would share the cores between them. So each gets a process.
        start = self._label(model, kind, call, [], inf).start or 0
        whole = self._label(model, kind, call, [], inf, first=recording)
        return Measurement(seconds_of(recording), (whole.start or 0) - start, whole.peak_mb, start)

    def train(self, model: str) -> dict[str, Measurement]:
        """From the command to the saved model and its report, with an empty cache and again."""
        data, results = ["--data_folder", self.materials.data_folder], {}
        with TemporaryDirectory(dir=self.materials.work) as cache:
            for way in ("cold", "warm"):
                run = self.materials.train(model, data, NO_GPU | {"SER_CACHE": cache})
                results[way] = Measurement(1, run.seconds, run.peak_mb)
        return results

    def train_peer(self) -> Measurement:
        files = apart(_find_audio, self.materials.data_folder)
        steps = self._peer_steps(files, "cpu", "share", 2 * self._budget("peer"))
        return replace(steps, work=steps.work / PEER_EPOCHS / PEER_SHARE)

    def fine_tune(self, model: str) -> Measurement:
        """Training passes alone, after the first epoch has warmed the GPU up."""
        manifest = self.materials.audio / "clips.csv"
        with manifest.open(encoding="utf-8", newline="") as stream:
            rows = [row for row in csv.DictReader(stream) if row["split"] == "train"]
        if model == "peer":
            files = [manifest.with_name(row["path"]) for row in rows]
            return self._peer_steps(files, self.gpu, "clips", self._budget(model))
        options = ["--manifest", manifest, "--epochs", GPU_EPOCHS, "--alexnet_weights", "none"]
        options += ["--device", self.gpu, "--precision", "bf16" if self.gpu == "cuda" else "fp32"]
        with TemporaryDirectory(dir=self.materials.work) as cache:
            run = self.materials.train(model, options, {"SER_CACHE": cache})
        _, *epochs = map(
            float, re.findall(r"epoch \d+: loss .*; ([\d.]+) s$", run.log, re.MULTILINE)
        )
        return Measurement(len(rows), median(epochs), run.peak_mb)

    def _label(
        self,
        model: str,
        kind: str,
        call: str,
        files: list[Path],
        budget: float,
        device: str = "cpu",
        first: Path | None = None,
    ) -> Measurement:
        """The short clip goes first: its label ends the start, and the timing begins there."""
        source = self.materials.model(model, kind)
        if model != "peer" and call == "command":
            command = [*SER, "predict", "--format", "jsonl", "--model", source]
        elif model != "peer":
            command = [*worker("ours"), call, source]
        elif kind == "int8":
            command = [*worker("peer_onnx"), source]
        else:
            command = [*worker("peer"), call, device, source]
        first = first or self.materials.audio / "short.wav"
        run = self._watch([*command, first, *files], device, budget)
        if failed := [line for _, line in run.lines if "error" in line]:
            raise SerError(f"{model} could not label a file: {failed[0]}")
        # A clip in which no speech was found cost nothing, and earns nothing.
        labelled = [line for _, line in run.lines[1:] if line["label"] is not None]
        paths = [Path(path) for line in labelled for path in line.get("paths") or [line["path"]]]
        return _after_first_line(run, sum(map(seconds_of, paths)))

    def _peer_steps(self, files: list[Path], device: str, unit: str, budget: float) -> Measurement:
        command = [*worker("peer"), "train", device, self.materials.model("peer", "folder"), *files]
        run = self._watch(command, device, budget)
        return _after_first_line(run, sum(line[unit] for _, line in run.lines[1:]))

    def _watch(self, command: list[Any], device: str, budget: float) -> Watched:
        return watch(command, self.materials.cwd, NO_GPU if device == "cpu" else {}, budget)

    def _budget(self, model: str) -> float:
        return self.budget * (PEER_BUDGETS if model == "peer" else 1)


def ways_of(part: str, model: str) -> dict[str, tuple[str, str]]:
    return (PEER_WAYS if model == "peer" else OUR_WAYS).get(part, {})


def _after_first_line(run: Watched, work: float) -> Measurement:
    first, last = run.lines[0][0], run.lines[-1][0]
    return Measurement(work, last - first, run.peak_mb, first)


def _find_audio(folder: Path) -> list[Path]:
    from ser_plugins.audio import find_audio

    return find_audio(folder)
