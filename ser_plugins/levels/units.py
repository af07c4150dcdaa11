"""Reading the hidden units of an encoder's feed-forward blocks while it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor, nn

# Each thread has its own, since several may run one encoder at once.
_callback: ContextVar[Callable[[Tensor], None] | None] = ContextVar("units", default=None)


def hook_units(layer: nn.Module) -> None:
    """Have this layer pass its input to the callback of `on_units`."""
    layer.register_forward_pre_hook(_hook)


@contextmanager
def on_units(callback: Callable[[Tensor], None]) -> Iterator[None]:
    """Call `callback` with the input of each hooked layer that runs in this thread."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def _hook(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    if callback := _callback.get():
        callback(inputs[0])
