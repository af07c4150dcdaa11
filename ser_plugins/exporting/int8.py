"""The encoders' matrix products in 8 bits.

ONNX Runtime's own quantiser gives all of a segment's frames one range. One outlier then costs
all the others their precision. Here each frame has a range of its own.
"""

from collections.abc import Collection, Iterable

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper
from onnx.parser import parse_graph

from ser_plugins.exporting.rounding import Rounded, round_matrix
from ser_plugins.exporting.tracing import as_model, prefix_names
from ser_plugins.inference.exported import open_session
from ser_plugins.inference.workers import usable_cores

# Narrower matrices (mel filters, the fusion, the probe) are cheap, and sensitive to rounding.
MIN_WIDTH = 256
FRAMES_PER_EXAMPLE = 256  # at most; a convolution has thousands

# As smoothed = step * (levels - zero), its product with W is
# step * (levels @ W - zero * W's column sums).
PRODUCT = """
product (float[?, ?, ?] frames) => (float[?, ?, ?] result)
<int64[1] last = {-1}, float float_zero = {0}, float tiny = {1e-20}, float top = {255}> {
    smoothed = Mul(frames, gains)
    least = ReduceMin(smoothed, last)
    most = ReduceMax(smoothed, last)
    low = Min(least, float_zero)
    high = Max(most, tiny)
    range = Sub(high, low)
    step = Div(range, top)
    bottom = Div(low, step)
    minus_zero = Round(bottom)
    zero = Neg(minus_zero)
    zero_byte = Cast <to = 2> (zero)
    steps = Reshape(step, last)
    zeros = Reshape(zero_byte, last)
    levels = QuantizeLinear <axis = -2> (smoothed, steps, zeros)
    sums = MatMulInteger(levels, weights)
    float_sums = Cast <to = 1> (sums)
    scaled = Mul(float_sums, weight_steps)
    offset = Mul(zero, column_sums)
    centred = Sub(scaled, offset)
    result = Mul(centred, step)
}"""


def quantize(graph: GraphProto, examples: Iterable[np.ndarray]) -> None:
    """Rewrite the wide products by a constant matrix, to suit `examples` of the graph's input."""
    wide = {
        matrix.name: matrix
        for matrix in graph.initializer
        if len(matrix.dims) == 2 and min(matrix.dims) >= MIN_WIDTH
    }
    products = {
        place: node
        for place, node in enumerate(graph.node)
        if node.op_type == "MatMul" and node.input[1] in wide
    }
    if not products:
        return
    frames = _calibration_frames(graph, {node.input[0] for node in products.values()}, examples)
    for place, node in reversed(products.items()):
        matrix = numpy_helper.to_array(wide[node.input[1]])
        product = _product(node, round_matrix(matrix, frames[node.input[0]]))
        del graph.node[place]
        for step in reversed(product.node):
            graph.node.insert(place, step)
        graph.initializer.extend(product.initializer)
    for name in wide.keys() - {name for node in graph.node for name in node.input}:
        graph.initializer.remove(wide[name])


def _calibration_frames(
    graph: GraphProto, names: Collection[str], examples: Iterable[np.ndarray]
) -> dict[str, np.ndarray]:
    """The values of the tensors in `names`, as [frames, channels], on the examples."""
    model = as_model(graph)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = open_session(model.SerializeToString(), usable_cores())
    seen: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for example in examples:
        outputs = session.run(list(seen), {graph.input[0].name: example})
        for kept, values in zip(seen.values(), outputs, strict=True):
            frames = values.reshape(-1, values.shape[-1])
            kept.append(frames[:: 1 + len(frames) // FRAMES_PER_EXAMPLE].copy())
    return {name: np.concatenate(kept) for name, kept in seen.items()}


def _product(original: NodeProto, rounded: Rounded) -> GraphProto:
    column_sums = rounded.weights.sum(0, dtype=np.float32) * rounded.weight_steps
    constants = rounded._asdict() | {"column_sums": column_sums}
    (frames, _), (result,) = original.input, original.output
    graph = parse_graph(PRODUCT.replace("frames", f'"{frames}"').replace("result", f'"{result}"'))
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    return prefix_names(graph, result)
