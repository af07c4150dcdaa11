"""Running an exported model with ONNX Runtime. This does not import torch."""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import onnxruntime

from ser_plugins.errors import ModelError
from ser_plugins.inference.location import check_about, check_names
from ser_plugins.inference.predictor import (
    Audio,
    NamedArrays,
    Outcome,
    Predictor,
    read_single_passage,
    with_outputs,
)
from ser_plugins.inference.workers import in_threads, share_out, usable_cores
from ser_plugins.storage import parse_json

FORMAT = 2
WHOLE_CLIP = ("probabilities", "unfamiliar")  # the graph's other outputs have a row per segment
FORMAT_1_INPUTS = {"embedding": "mean_embeddings", "voice": "voice_embeddings"}


class ExportedModel(Predictor):
    """The file that `ser export` wrote. It takes the same calls as `EmotionClassifier.predict`."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise ModelError(f"there is no model file {path}")
        self.path, self._cores, self._opening = path.absolute(), usable_cores(), Lock()
        try:
            self._session = open_session(path, self._cores)
        except Exception as error:  # ONNX Runtime's errors share no narrower class
            raise ModelError(f"cannot load {path}: {reason_for(error)}") from error
        self._workers_session = self._session if self._cores == 1 else None
        metadata = self._session.get_modelmeta().custom_metadata_map
        if "ser_format" not in metadata:
            raise ModelError(f"{path} was not written by `ser export`")
        if metadata["ser_format"] not in map(str, range(1, FORMAT + 1)):
            raise ModelError(f"{path} was exported by a newer ser-plugins: upgrade it")
        try:
            self._metadata = {
                key: parse_json(metadata[key]) for key in ("labels", "members", "about")
            }
            check_names(self.labels, "labels")
            check_names(self.members, "members")
            check_about(self.about)
            # A long recording and an enrolled voice are decided on after the main graph has run.
            self._decision_graphs = {
                key: open_session(b64decode(metadata[key]), threads=1)
                for key in ("decide", "decide_enrolled")
                if key == "decide" or key in metadata
            }
            if self._session.get_outputs()[0].shape != [len(self.labels)]:
                raise ValueError("its labels do not match its outputs")
        except Exception as error:
            raise ModelError(f"the metadata in {path} is damaged: export it again") from error

    @property
    def labels(self) -> list[str]:
        return self._metadata["labels"]

    @property
    def members(self) -> list[str]:
        return self._metadata["members"]

    @property
    def about(self) -> dict[str, Any]:
        return self._metadata["about"]

    @property
    def can_enrol(self) -> bool:
        return "decide_enrolled" in self._decision_graphs

    def run(self, waveform: np.ndarray) -> NamedArrays:
        """All of the graph's outputs, by name."""
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, {"waveform": waveform}), strict=True))

    def _run_passage(self, passage: np.ndarray) -> NamedArrays:
        return _outputs(self._session, passage)

    def _run_parallel(self, audios: Iterable[Audio], sample_rate: int | None) -> Iterator[Outcome]:
        workers, threads = share_out(self._cores)
        with self._opening:
            if self._workers_session is None:
                # The workers share a session's extra threads, so it needs those of them all.
                self._workers_session = open_session(self.path, 1 + workers * (threads - 1))

        def run(audio: Audio) -> Outcome:
            outcome, passage = read_single_passage(audio, sample_rate)
            if passage is None:
                return outcome
            return with_outputs(outcome, _outputs(self._workers_session, passage))

        return in_threads(run, audios, workers)

    def _probabilities(self, outputs: NamedArrays, voice: NamedArrays | None) -> np.ndarray:
        graph = self._decision_graphs["decide" if voice is None else "decide_enrolled"]
        wanted = {
            value.name: FORMAT_1_INPUTS.get(value.name, value.name) for value in graph.get_inputs()
        }
        enrolled = {f"voice_{name}": rows for name, rows in (voice or {}).items()}

        def decide(rows: tuple[np.ndarray, ...]) -> np.ndarray:
            given = {
                f"mean_{name}": row for name, row in zip(outputs, rows, strict=True)
            } | enrolled
            return graph.run(None, {name: given[key] for name, key in wanted.items()})[0]

        return np.stack([*map(decide, zip(*outputs.values(), strict=True))])


def _outputs(session: onnxruntime.InferenceSession, passage: np.ndarray) -> NamedArrays:
    names = [output.name for output in session.get_outputs() if output.name not in WHOLE_CLIP]
    outputs = dict(zip(names, session.run(names, {"waveform": passage}), strict=True))
    return {"posteriors": outputs["embeddings"]} | outputs  # format 1 had one vector for all


def open_session(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # an error is raised, so it need not be printed too
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan for every clip length
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def reason_for(error: BaseException) -> str:
    """ONNX Runtime's own words, without the codes and the nodes that lead up to them."""
    return re.split(" : | failed:|Message: ", str(error).strip().splitlines()[0])[-1].strip(". ")
