"""Identifying tensors by their values, and writing them to a safetensors file."""

import hashlib
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn

from ser_plugins.levels.precision import HALF
from ser_plugins.storage import atomic


class Derived(nn.Module):
    """Holds tensors that follow from other weights. Their last digits depend on the CPU."""


def weights_digest(module: nn.Module) -> str:
    """A hash of every tensor in the module's state, but for the derived ones."""
    derived = tuple(f"{n}." for n, part in module.named_modules() if isinstance(part, Derived))
    return tensors_digest(t for n, t in module.state_dict().items() if not n.startswith(derived))


def tensors_digest(tensors: Iterable[Tensor]) -> str:
    """Half-precision values count as their fp32 copies, which give the same features."""
    digest = hashlib.sha256()
    for tensor in tensors:
        values = tensor.float() if tensor.dtype in HALF else tensor
        digest.update(values.detach().cpu().contiguous().flatten().numpy().data)
    return digest.hexdigest()


def checksum(tensors: Mapping[str, Tensor]) -> str:
    """The CRC-32 of the names, types, shapes and values of contiguous tensors on the CPU."""
    crc = 0
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), crc)
        if tensor.numel():
            crc = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def save_tensors(
    path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    try:
        with atomic(path, sweep=False) as draft:
            save_file(tensors, draft, metadata)
    except SafetensorError as error:  # as it reports a full disk
        raise OSError(f"cannot write {path}: {error}") from error
