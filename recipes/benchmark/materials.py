"""What the measurements need: audio, models and exports, each made when first asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recipes.benchmark import peer_onnx
from recipes.benchmark.encoders import PEER, WHISPERS, write_random_encoders
from recipes.benchmark.processes import ROOT, SER, Watched, apart, watch
from recipes.benchmark.workloads import write_workloads
from ser_plugins.hub_errors import hub_errors
from ser_plugins.storage import atomic, fingerprint

HPARAMS = {
    "fast": "cross_fusion_fast",
    "default": "cross_fusion",
    "best": "cross_fusion_best",
    "paper": "cross_fusion_paper",
}


@dataclass(frozen=True)
class Materials:
    data_folder: Path
    work: Path
    clips: int
    random_encoders: bool
    given: Mapping[str, Mapping[str, Path]]  # by kind (folder, onnx or int8), then by model

    @cached_property
    def cwd(self) -> Path:
        """Where every process runs."""
        folder = self.work / ("random" if self.random_encoders else "real")
        folder.mkdir(parents=True, exist_ok=True)
        if self.random_encoders and len([*folder.glob("openai/whisper-*")]) < len(WHISPERS):
            apart(write_random_encoders, folder)
        return folder

    @cached_property
    def audio(self) -> Path:
        folder = self.work / f"audio-{fingerprint([str(self.data_folder), self.clips])[:8]}"
        if not folder.exists():
            apart(write_workloads, self.data_folder, folder, self.clips)
        return folder

    def model(self, name: str, kind: str) -> Path:
        if name in self.given.get(kind, {}):
            return self.given[kind][name]
        if kind == "folder":
            return self._peer() if name == "peer" else self._trained(name)
        folder = self.model(name, "folder")
        changed = max(path.stat().st_mtime for path in folder.iterdir())
        path = self.cwd / f"{name}-{kind}-{fingerprint([str(folder), changed])[:8]}.onnx"
        if not path.exists() and name == "peer":
            apart(peer_onnx.export, folder, path)
        elif not path.exists():
            int8 = ["--int8"] if kind == "int8" else []
            watch([*SER, "export", "--model", folder, "--output", path, *int8], self.cwd, {})
        return path

    def train(self, name: str, options: Sequence[Any], environment: Mapping[str, str]) -> Watched:
        """`ser train`, into a folder that holds no earlier run."""
        hparams = ROOT / f"hparams/{HPARAMS[name]}.yaml"
        with atomic(self.cwd / name) as run:
            command = [*SER, "train", hparams, "--output_folder", run, "--noprogressbar"]
            return watch([*command, *options], self.cwd, environment)

    def _trained(self, name: str) -> Path:
        """The model that was last timed in training, or else an untimed one of the same size."""
        if not (self.cwd / name).exists():
            with TemporaryDirectory(dir=self.work) as cache:
                options = ["--manifest", self.audio / "few.csv", "--epochs", 0]
                self.train(name, options, {"SER_CACHE": cache})
        return self.cwd / name / "model"

    def _peer(self) -> Path:
        if not (self.cwd / "peer").exists():
            apart(
                _save_encoder, self.cwd / PEER if self.random_encoders else PEER, self.cwd / "peer"
            )
        return self.cwd / "peer"


def _save_encoder(source: str | Path, folder: Path) -> None:
    """A local copy, so that the peer's start never waits for the hub."""
    from transformers import AutoFeatureExtractor, AutoModel

    with atomic(folder) as draft, hub_errors(f"the peer's encoder {source}"):
        for kind in (AutoModel, AutoFeatureExtractor):
            kind.from_pretrained(source).save_pretrained(draft)
