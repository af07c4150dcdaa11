"""A recognizer as ONNX graphs. Its own methods are traced; only the loop over segments is not."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from onnx import GraphProto, TensorProto, ValueInfoProto, helper
from onnx.parser import parse_graph

from ser_plugins.audio import SAMPLE_RATE
from ser_plugins.audio.syllables import syllables
from ser_plugins.ensemble import Ensemble
from ser_plugins.evaluation.flattening import UNFAMILIAR, flatten_unfamiliar
from ser_plugins.exporting.int8 import quantize
from ser_plugins.exporting.tracing import trace
from ser_plugins.model import NamedTensors, Network, Recognizer

CALIBRATION_SOUNDS, CALIBRATION_SECONDS = 20, 2.0  # for int8

# `Network.run`, with `@` before each name. The traced network joins the loop's body.
EACH_SEGMENT = """
each_segment (float[?] @loop_samples, int64[?] @loop_lengths) => (float[?, ?] @embeddings) {{
    @loop_segments = SplitToSequence(@loop_samples, @loop_lengths)
    @loop_count = SequenceLength(@loop_segments)
    {outputs} = Loop(@loop_count, "") <body = body
        (int64 loop_i, bool loop_go) => (bool loop_on, {rows}) {{
        loop_on = Identity(loop_go)
        loop_segment = SequenceAt(@loop_segments, loop_i)
    }}>
}}"""


def decision_graphs(recognizer: Recognizer) -> dict[str, GraphProto]:
    """Small graphs to `probabilities` from the means of a clip's outputs, and from a voice too."""
    if not recognizer.labels:
        return {}
    clip, voice = _examples(recognizer, "mean_"), _examples(recognizer, "voice_", 3)

    def decide(inputs: NamedTensors) -> NamedTensors:
        means, enrolled = (_under(prefix, inputs) for prefix in ("mean_", "voice_"))
        if enrolled:
            return {"probabilities": recognizer.decide_enrolled(means, enrolled)}
        return {"probabilities": recognizer.decide(means)}

    graphs = {"decide": _trace(recognizer, decide, clip, ["probabilities"])}
    if recognizer.can_enrol:
        graphs["decide_enrolled"] = _trace(recognizer, decide, clip | voice, ["probabilities"])
    return graphs


def whole_clip(recognizer: Recognizer, segments: NamedTensors) -> NamedTensors:
    """What a program that runs the graph by itself needs: the answer for the whole waveform."""
    means = {name: rows.mean(0) for name, rows in segments.items()}
    answers = {"probabilities": recognizer.decide(means)} if recognizer.labels else {}
    if "distance" not in means:
        return answers
    flatter = {name: flatten_unfamiliar(own, means["distance"]) for name, own in answers.items()}
    return flatter | {"unfamiliar": means["distance"][0] > UNFAMILIAR}


def main_graph(recognizer: Recognizer, int8: bool) -> GraphProto:
    """From a `waveform` to the outputs of `whole_clip`, and then the recognizer's own."""
    widths = recognizer.output_widths()
    answers = [_floats("probabilities", len(recognizer.labels))] if recognizer.labels else []
    if "distance" in widths:
        answers.append(helper.make_tensor_value_info("unfamiliar", TensorProto.BOOL, []))
    examples, names = _examples(recognizer, "", 3), [answer.name for answer in answers]
    decide = partial(whole_clip, recognizer)
    decision = [_trace(recognizer, decide, examples, names)] if names else []
    outputs = [*answers, *(_floats(name, "segments", width) for name, width in widths.items())]
    graph = helper.make_graph([], "emotion", [_floats("waveform", "samples")], outputs)
    for part in [*_run(recognizer, "", int8), *decision]:
        graph.node.extend(part.node)
        graph.initializer.extend(part.initializer)
    return graph


def _run(recognizer: Recognizer, prefix: str, int8: bool) -> list[GraphProto]:
    """`recognizer.run`, as graphs that connect by tensor name, with `prefix` on its outputs."""
    waveform = {"waveform": torch.randn(3 * SAMPLE_RATE)}
    names = list(recognizer.output_widths())
    if isinstance(recognizer, Network):
        cut = [f"{prefix}loop_samples", f"{prefix}loop_lengths"]
        segment = recognizer.conditioner(*waveform.values())[0].clone()
        return [
            trace(recognizer, recognizer.conditioner.cut, waveform, cut),
            _each_segment(recognizer, segment, prefix, int8),
        ]
    if isinstance(recognizer, Ensemble):
        members = {f"{prefix}member{n}_": m for n, m in enumerate(recognizer.members.values())}
        parts: list[GraphProto] = []
        rows: NamedTensors = {}
        for name, member in members.items():
            parts += _run(member, name, int8)
            rows |= _examples(member, name, 3)

        def join(inputs: NamedTensors) -> NamedTensors:
            return recognizer.join([_under(name, inputs) for name in members])

        return [*parts, _trace(recognizer, join, rows, names, prefix)]
    whole = _trace(recognizer, lambda x: recognizer.run(x["waveform"]), waveform, names, prefix)
    if int8:
        quantize(whole, _calibration_sounds())
    return [whole]


def _each_segment(network: Network, example: torch.Tensor, prefix: str, int8: bool) -> GraphProto:
    def run(inputs: NamedTensors) -> NamedTensors:
        return {name: rows[0] for name, rows in network.run_batch([inputs["loop_segment"]]).items()}

    names, any_length = list(network.output_widths()), not network.conditioner.fixed_length
    layers = _trace(network, run, {"loop_segment": example}, names, f"{prefix}row_", any_length)
    if int8:
        segments = (network.conditioner(torch.tensor(sound)) for sound in _calibration_sounds())
        quantize(layers, (segment.numpy() for segment in chain.from_iterable(segments)))
    outputs, rows = (", ".join(before + n for n in names) for before in ("@", "float[?] @row_"))
    loop = parse_graph(EACH_SEGMENT.format(outputs=outputs, rows=rows).replace("@", prefix))
    loop.node[-1].attribute[0].g.node.extend(layers.node)
    loop.initializer.extend(layers.initializer)  # in the body, ONNX Runtime would hold them twice
    return loop


def _trace(
    owner: Recognizer,
    function: Callable[[NamedTensors], NamedTensors],
    examples: NamedTensors,
    names: Sequence[str],
    prefix: str = "",
    any_length: bool = True,
) -> GraphProto:
    """`trace`, for a function from named tensors to those in `names`."""

    def positional(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = function(dict(zip(examples, inputs, strict=True)))
        return tuple(outputs[name] for name in names)

    return trace(owner, positional, examples, [prefix + name for name in names], any_length)


def _examples(recognizer: Recognizer, prefix: str, *rows: int) -> NamedTensors:
    return {prefix + n: torch.ones(*rows, width) for n, width in recognizer.output_widths().items()}


def _under(prefix: str, tensors: NamedTensors) -> NamedTensors:
    return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}


def _calibration_sounds() -> Iterator[np.ndarray]:
    """Their seeds start at 1, since the export is checked on seed 0."""
    return (syllables(CALIBRATION_SECONDS, 1 + number) for number in range(CALIBRATION_SOUNDS))


def _floats(name: str, *shape: int | str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
