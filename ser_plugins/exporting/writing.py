"""From a saved model to a checked ONNX file."""

import json
from base64 import b64encode
from pathlib import Path

import onnx

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.ensemble import Ensemble
from ser_plugins.errors import ModelError
from ser_plugins.exporting.check import check, pytorch_references
from ser_plugins.exporting.graph import decision_graphs, main_graph
from ser_plugins.exporting.tracing import as_model
from ser_plugins.inference.exported import FORMAT
from ser_plugins.inference.model_folder import SavedModel
from ser_plugins.inference.provenance import frozen_encoders
from ser_plugins.storage import atomic

# Relative errors. The check's audio is synthetic, where int8 errs more than it does on speech.
TOLERANCE, INT8_TOLERANCE = 1e-3, 0.25
MAX_BYTES = 2**31 - 2**24  # bytes of weights that one ONNX file can hold


def export_model(saved: SavedModel, output: Path, int8: bool = False) -> None:
    """Write `output`, or raise a ModelError and leave whatever was there."""
    recognizer = saved.recognizer
    for extractor in recognizer.all_extractors():
        if extractor.export_obstacle:
            raise ModelError(f"this model cannot be exported: {extractor.export_obstacle}")
    for encoder in frozen_encoders(recognizer).values():
        encoder.float()  # an export holds fp32 or int8 weights
    if sum(weights.nbytes for weights in recognizer.state_dict().values()) > MAX_BYTES:
        raise ModelError("this model cannot be exported: an ONNX file holds 2 GB at most")

    expected = pytorch_references(recognizer)
    with atomic(output) as draft:
        draft.write_bytes(_convert(saved, int8=False).SerializeToString())
        check(draft, recognizer, expected, TOLERANCE)
        if int8:
            draft.write_bytes(_convert(saved, int8=True).SerializeToString())
            check(draft, recognizer, expected, INT8_TOLERANCE)


def _convert(saved: SavedModel, int8: bool) -> onnx.ModelProto:
    recognizer = saved.recognizer
    graphs = decision_graphs(recognizer)
    facts = {
        "ser_format": FORMAT,
        "sample_rate": SAMPLE_RATE,
        "labels": recognizer.labels,
        "members": list(recognizer.members) if isinstance(recognizer, Ensemble) else [],
        "about": saved.about,
    }
    metadata = {key: json.dumps(value) for key, value in facts.items()}
    for key, graph in graphs.items():
        metadata[key] = b64encode(as_model(graph).SerializeToString()).decode()
    model = as_model(main_graph(recognizer, int8))
    onnx.helper.set_model_props(model, metadata)
    return model
