"""Which steps run in fp32: those kept out of autocast, and those on half-precision weights."""

from contextlib import AbstractContextManager, nullcontext
from itertools import chain

import torch
from torch import Tensor, nn

HALF = (torch.float16, torch.bfloat16)


def full_precision(values: Tensor) -> AbstractContextManager:
    """Turn autocast off on the device that holds `values`. An export never sees the switch."""
    device = values.device.type
    on = torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if on else nullcontext()


class HalfLinear(nn.Linear):
    """Stores its weight at half precision, and gives whatever reads it an fp32 copy."""

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self._parameters["weight"].float()  # type: ignore[union-attr]


def compute_in_fp32(network: nn.Module) -> None:
    """Keep the linear layers' weights, nearly all of a transformer, in the checkpoint's precision.

    The results are those of an fp32 copy. Products at half precision would be less exact, and on
    a CPU with only AVX2 they are 5 to 7 times slower.
    """
    for module in network.modules():
        tensors = chain(module.named_parameters(recurse=False), module.named_buffers(recurse=False))
        for name, tensor in tensors:
            if (
                tensor.dtype in HALF
                and name == "weight"
                and type(module) in (nn.Linear, HalfLinear)
            ):
                module.__class__ = HalfLinear
            elif tensor.is_floating_point():
                tensor.data = tensor.data.float()
