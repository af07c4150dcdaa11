"""Identifying a network by the values of its weights."""

import hashlib

from torch import nn


def weights_digest(module: nn.Module) -> str:
    """A hash of every tensor in the module's state."""
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().contiguous().flatten().numpy().data)
    return digest.hexdigest()
