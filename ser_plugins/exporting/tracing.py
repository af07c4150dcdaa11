"""One PyTorch function as an ONNX graph that can be joined to others."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx.compose import add_prefix_graph
from torch import Tensor, nn
from torch.jit import TracerWarning

from ser_plugins.errors import ModelError
from ser_plugins.exporting.substitutes import Substitutes

OPSET = 20  # the first with Gelu


def trace(
    owner: nn.Module,
    function: Callable[..., Any],
    examples: Mapping[str, Tensor],
    outputs: Sequence[str],
    any_length: bool = True,
) -> onnx.GraphProto:
    """`function`, which may use `owner`'s weights, with inputs named as its `examples` are.

    Args:
        any_length: Whether each input's first axis may have any size.
    """
    module, inputs, file = _Function(owner, function).eval(), tuple(examples.values()), io.BytesIO()
    try:
        # The tracer warns of every length that it freezes. The self-check finds those that matter.
        with warnings.catch_warnings(action="ignore", category=TracerWarning), torch.no_grad():
            warnings.filterwarnings("ignore", module=r"torch\.")
            warnings.filterwarnings("ignore", "You are using the legacy TorchScript")
            module(*inputs)  # `Substitutes` computes its matrices now, outside the trace
            # The TorchScript exporter takes seconds, where the newer one takes minutes.
            torch.onnx.export(
                module,
                inputs,
                file,  # type: ignore[arg-type]
                input_names=list(examples),
                output_names=outputs,
                dynamic_axes={name: {0: f"{name}_length"} for name in examples if any_length},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[0]
        raise ModelError(f"PyTorch cannot turn this model into an ONNX graph: {reason}") from error
    return prefix_names(onnx.load_from_string(file.getvalue()).graph, outputs[0])


def prefix_names(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """Rename all but the inputs and outputs, so that graphs can be merged without a clash."""
    return add_prefix_graph(
        graph, f"{prefix}/", rename_inputs=False, rename_outputs=False, inplace=True
    )


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return onnx.helper.make_model_gen_version(
        graph, opset_imports=opsets, producer_name="ser-plugins"
    )


class _Function(nn.Module):
    def __init__(self, owner: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.owner, self.function, self.substitutes = owner, function, Substitutes()

    def forward(self, *inputs: Tensor) -> Any:
        with self.substitutes:
            return self.function(*inputs)
