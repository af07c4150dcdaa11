"""Identifying weights by their values."""

import hashlib
from collections.abc import Iterable

from torch import Tensor, nn

from ser_plugins.levels.precision import HALF


def weights_digest(module: nn.Module) -> str:
    """A hash of every tensor in the module's state."""
    return tensors_digest(module.state_dict().values())


def tensors_digest(tensors: Iterable[Tensor]) -> str:
    """Half-precision values count as their fp32 copies, which give the same features."""
    digest = hashlib.sha256()
    for tensor in tensors:
        values = tensor.float() if tensor.dtype in HALF else tensor
        digest.update(values.detach().cpu().contiguous().flatten().numpy().data)
    return digest.hexdigest()
