"""Where the networks run."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ser_plugins.errors import SettingsError

# For data loaders. Python's default imports PyTorch again in each, and needs a `__main__` guard.
START_METHOD = "fork" if sys.platform == "linux" else None


def choose_device(asked: str | torch.device | None = None) -> str:
    """CUDA when present, else the CPU. Other accelerators lack the float64 that trimming needs."""
    if asked is None:
        return "cuda:0" if torch.cuda.is_available() else "cpu"
    name = str(asked)
    if name in ("cpu", "cpu:0"):
        return "cpu"
    if not (cuda := re.fullmatch(r"cuda(?::(0|[1-9][0-9]*))?", name)):
        raise SettingsError(f"the device {name!r} is not supported: give cpu, cuda or cuda:N")
    if int(cuda[1] or 0) >= torch.cuda.device_count():
        raise SettingsError(f"cannot use {name}: this machine has no such CUDA device")
    return name


def fastest_precision(device: str) -> str:
    """bf16 on a GPU that has it, else fp32."""
    on_gpu = torch.device(device).type == "cuda"
    return "bf16" if on_gpu and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"


@contextmanager
def without_tf32() -> Iterator[None]:
    """SpeechBrain lets a GPU round the factors of fp32 products to three digits. Undo that."""
    allowed = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = allowed
