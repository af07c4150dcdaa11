"""The processes that `torchrun` starts. Without it there is one, and these helpers do nothing."""

import atexit
import logging
import os
from collections.abc import Iterable, Sequence

import torch
from speechbrain.utils.distributed import (
    ddp_all_reduce,
    ddp_barrier,
    ddp_init_group,
    get_local_rank,
    is_distributed_initialized,
)
from torch import Tensor, distributed

from ser_plugins.devices import choose_device
from ser_plugins.errors import SettingsError


def join_ranks(asked: str | None) -> str:
    """This process's device. Under `torchrun`, it joins the process group and has its own GPU."""
    device = choose_device(asked)
    if not {"RANK", "LOCAL_RANK"} <= os.environ.keys():  # as SpeechBrain detects torchrun
        return device
    if device != "cpu":
        if asked not in (None, "cuda"):
            raise SettingsError(
                "torchrun gives each process a GPU: set CUDA_VISIBLE_DEVICES, not --device"
            )
        device = choose_device(f"cuda:{get_local_rank()}")
    if not is_distributed_initialized():
        ddp_init_group({"distributed_backend": "gloo" if device == "cpu" else "nccl"})
        atexit.register(distributed.destroy_process_group)
    if rank():
        logging.getLogger("ser_plugins").setLevel(logging.ERROR)
    ddp_barrier()
    return device


def rank() -> int:
    return distributed.get_rank() if is_distributed_initialized() else 0


def rank_count() -> int:
    return distributed.get_world_size() if is_distributed_initialized() else 1


def sum_over_ranks(values: Tensor) -> Tensor:
    return ddp_all_reduce(values, distributed.ReduceOp.SUM)


def average_gradients(weights: Sequence[Tensor]) -> None:
    """A weight that no rank has used keeps no gradient, as in a single process."""
    if not is_distributed_initialized():
        return
    uses = sum_over_ranks(weights[0].new_tensor([weight.grad is not None for weight in weights]))
    used = [weight for weight, count in zip(weights, uses.tolist(), strict=True) if count]
    gradients = [
        torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in used
    ]
    total = sum_over_ranks(torch.cat([gradient.flatten() for gradient in gradients]))
    means = total.div_(rank_count()).split([weight.numel() for weight in used])
    for weight, gradient, mean in zip(used, gradients, means, strict=True):
        weight.grad = gradient.copy_(mean.view(weight.shape))


def take_from_main(tensors: Iterable[Tensor]) -> None:
    """Broadcast rank 0's values, in place."""
    for tensor in tensors if is_distributed_initialized() else ():
        distributed.broadcast(received := tensor.contiguous(), src=0)  # NCCL needs it contiguous
        tensor.copy_(received)
