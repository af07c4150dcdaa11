"""Products in 8 bits stay close to the exact ones, on frames unlike those they were fitted to."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from ser_plugins.exporting.int8 import quantize
from ser_plugins.exporting.rounding import round_matrix
from ser_plugins.exporting.tracing import as_model, trace


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return nn.Linear(256, 256, bias=False).requires_grad_(False)


def errors_in_int8(layer, frames, typical):
    """Each frame's error, as a share of its exact result."""
    graph = trace(layer, layer, {"input": frames}, ["output"])
    quantize(graph, [typical.numpy()])
    assert "MatMul" not in {node.op_type for node in graph.node}
    session = onnxruntime.InferenceSession(as_model(graph).SerializeToString())
    (found,), exact = session.run(None, {"input": frames.numpy()}), layer(frames)
    return (torch.tensor(found) - exact).norm(dim=2) / exact.norm(dim=2).clamp(min=1e-12)


@pytest.mark.parametrize("typical", [torch.randn, torch.zeros], ids=["noise", "silence"])
def test_it_neither_overflows_nor_lets_a_loud_frame_blur_a_quiet_one(layer, typical):
    # With a frame of equal values, these make the largest sums there are.
    layer.weight[0], layer.weight[1] = 1, -1
    layer.weight[2] = torch.tensor([1, 0, 0, 1]).repeat(64)
    layer.weight[3] = torch.tensor([1, 0]).repeat(128)
    frames = torch.randn(1, 4, 256) * torch.tensor([1e-3, 0, 1, 1e3])[:, None]
    frames[0, 2] = 1
    assert errors_in_int8(layer, frames, typical(1, 4, 256)).max() <= 0.02


def test_a_loud_channel_blurs_no_other(layer):
    frames, typical = torch.randn(2, 1, 200, 256)
    frames[..., 0] *= 300
    typical[..., 0] *= 300
    layer.weight[:, 0] /= 300
    assert errors_in_int8(layer, frames, typical).mean() < 0.02


def test_rounding_errors_cancel_in_the_mean_of_frames():
    random = np.random.default_rng(0)
    matrix = random.standard_normal((300, 40), np.float32)
    typical, frames = 2 + random.standard_normal((2, 2000, 300), np.float32)
    gains, weights, steps = round_matrix(matrix, typical)
    plain = (matrix / gains[:, None] / steps).round()
    ours, theirs = (
        np.linalg.norm((frames * gains @ levels * steps - frames @ matrix).mean(0))
        for levels in (weights, plain)
    )
    assert ours < theirs / 3


@pytest.mark.parametrize("seed", range(5))
def test_no_two_neighbouring_weights_sum_past_the_limit(seed):
    random = np.random.default_rng(seed)
    matrix = (1 + 0.001 * random.standard_normal((129, 50))).astype(np.float32) * (-1) ** seed
    frames = np.repeat(random.choice([-1, 1], (20, 43)), 3, axis=1).astype(np.float32)
    weights = round_matrix(matrix, frames).weights.astype(int)
    assert np.abs(weights[:-1:2] + weights[1::2]).max() == 128
