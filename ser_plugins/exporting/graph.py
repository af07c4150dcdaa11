"""A recognizer as ONNX graphs. Its own methods are traced; only the loop over segments is not."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch
from onnx import GraphProto, TensorProto, ValueInfoProto, helper
from onnx.parser import parse_graph

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.ensemble import Ensemble
from ser_plugins.exporting.int8 import quantize
from ser_plugins.audio.syllables import syllables
from ser_plugins.exporting.tracing import trace
from ser_plugins.model import Network, Recognizer

CALIBRATION_SOUNDS, CALIBRATION_SECONDS = 20, 2.0  # for int8

# `Network.embed`, with `@` for the output's name. The traced network joins the loop's body.
EACH_SEGMENT = """
each_segment (float[?] @_samples, int64[?] @_lengths) => (float[?, ?] @) {
    @_segments = SplitToSequence(@_samples, @_lengths)
    @_count = SequenceLength(@_segments)
    @ = Loop(@_count, "") <body = body (int64 index, bool go) => (bool go_on, float[?] @_row) {
        go_on = Identity(go)
        segment = SequenceAt(@_segments, index)
    }>
}"""
MEAN = """
mean (float[?, ?] embeddings) => (float[?] embedding) <int64[1] segment_axis = {0}> {
    embedding = ReduceMean <keepdims = 0> (embeddings, segment_axis)
}"""


def decision_graphs(recognizer: Recognizer) -> dict[str, GraphProto]:
    """Small graphs from a clip's `embedding`, and from a `voice` too, to `probabilities`."""
    clip = {"embedding": torch.ones(recognizer.embedding_width)}
    graphs = {"decide": trace(recognizer, recognizer.decide, clip, ["probabilities"])}
    if recognizer.can_enrol:
        inputs = clip | {"voice": torch.ones(3, recognizer.embedding_width)}
        graphs["decide_enrolled"] = trace(
            recognizer, recognizer.decide_enrolled, inputs, ["probabilities"]
        )
    return graphs


def main_graph(recognizer: Recognizer, decide: GraphProto, int8: bool) -> GraphProto:
    """From a `waveform` to its `probabilities`, and to its segments' `embeddings`."""
    parts = [*_embedding(recognizer, "embeddings", int8), parse_graph(MEAN), decide]
    outputs = [
        _floats("probabilities", len(recognizer.labels)),
        _floats("embeddings", "segments", recognizer.embedding_width),
    ]
    graph = helper.make_graph([], "emotion", [_floats("waveform", "samples")], outputs)
    for part in parts:
        graph.node.extend(part.node)
        graph.initializer.extend(part.initializer)
    return graph


def _embedding(recognizer: Recognizer, output: str, int8: bool) -> list[GraphProto]:
    """`recognizer.embed`, from `waveform` to `output`, as graphs that connect by tensor name."""
    waveform = {"waveform": torch.randn(3 * SAMPLE_RATE)}
    if isinstance(recognizer, Network):
        cut = [f"{output}_samples", f"{output}_lengths"]
        segment = recognizer.conditioner(*waveform.values())[0].clone()
        return [
            trace(recognizer, recognizer.conditioner.cut, waveform, cut),
            _each_segment(recognizer, segment, output, int8),
        ]
    if isinstance(recognizer, Ensemble):
        members = {f"{output}_{n}": member for n, member in enumerate(recognizer.members.values())}
        parts = [
            part for name, member in members.items() for part in _embedding(member, name, int8)
        ]
        rows = {name: torch.ones(3, member.embedding_width) for name, member in members.items()}
        return [*parts, trace(recognizer, recognizer.join, rows, [output])]
    whole = trace(recognizer, recognizer.embed, waveform, [output])
    if int8:
        quantize(whole, _calibration_sounds())
    return [whole]


def _each_segment(network: Network, example: torch.Tensor, output: str, int8: bool) -> GraphProto:
    layers = trace(
        network,
        lambda segment: network.embed_batch([segment])[0],
        {"segment": example},
        [f"{output}_row"],
        any_length=not network.conditioner.fixed_length,
    )
    if int8:
        segments = (network.conditioner(torch.tensor(sound)) for sound in _calibration_sounds())
        quantize(layers, (segment.numpy() for segment in chain.from_iterable(segments)))
    loop = parse_graph(EACH_SEGMENT.replace("@", output))
    loop.node[-1].attribute[0].g.node.extend(layers.node)
    loop.initializer.extend(layers.initializer)  # in the body, ONNX Runtime would hold them twice
    return loop


def _calibration_sounds() -> Iterator[np.ndarray]:
    """Their seeds start at 1, since the export is checked on seed 0."""
    return (syllables(CALIBRATION_SECONDS, 1 + number) for number in range(CALIBRATION_SOUNDS))


def _floats(name: str, *shape: int | str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
