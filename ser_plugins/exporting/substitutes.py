"""Replacements, while a model is traced, for the operations that the exporter cannot convert.

Those that it lacks are linear along an axis of fixed size, so each becomes a product with a
matrix, found by applying the operation to the identity matrix.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, layer_norm
from torch.overrides import TorchFunctionMode


class Substitutes(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is adaptive_avg_pool2d:
            return _resized(_pooling, *args)
        if function is interpolate and kwargs["antialias"] and kwargs["mode"] == "bilinear":
            return _resized(_resampling, args[0], kwargs["size"])
        if function is torch.gradient:
            return [_along(axis, args[0], _slopes) for axis in kwargs["dim"]]
        if function in (torch.unflatten, Tensor.unflatten):  # its own export freezes the lengths
            values, axis, sizes = args
            axis %= values.ndim
            return values.reshape(*values.shape[:axis], *sizes, *values.shape[axis + 1 :])
        if function is layer_norm:  # the exporter needs plain numbers for its widths
            args = (args[0], [int(width) for width in args[1]], *args[2:])
        return function(*args, **kwargs)


def _resized(matrix_for: Callable[..., Tensor], images: Tensor, size: Sequence[int]) -> Tensor:
    return _along(-1, _along(-2, images, matrix_for, int(size[0])), matrix_for, int(size[1]))


def _along(axis: int, values: Tensor, matrix_for: Callable[..., Tensor], *settings: int) -> Tensor:
    matrix = matrix_for(int(values.shape[axis]), *settings)
    return (values.transpose(axis, -1) @ matrix).transpose(axis, -1)


@cache
def _pooling(inputs: int, outputs: int) -> Tensor:
    return adaptive_avg_pool2d(torch.eye(inputs)[None], (inputs, outputs))[0]


@cache
def _resampling(inputs: int, outputs: int) -> Tensor:
    identity = torch.eye(inputs)[None, None]
    return interpolate(identity, (inputs, outputs), mode="bilinear", antialias=True)[0, 0]


@cache
def _slopes(inputs: int) -> Tensor:
    return torch.gradient(torch.eye(inputs), dim=1)[0]
