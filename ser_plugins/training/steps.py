"""The optimisation steps of a Brain: on any number of devices, and without waiting for them."""

import math
from collections.abc import Callable

import torch
from speechbrain import Brain
from torch import Tensor, nn
from torch.nn.attention import sdpa_kernel
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grad_norm_

from ser_plugins.errors import SettingsError
from ser_plugins.inference.batching import ATTENTION
from ser_plugins.levels import Encoder
from ser_plugins.model import Batch, Network
from ser_plugins.training import ranks
from ser_plugins.training.averaging import WeightAverage
from ser_plugins.training.pipeline import SimilarLengths
from ser_plugins.training.settings import RunSettings

RUN_OPTIONS = {"device", "precision", "noprogressbar", "max_grad_norm", "grad_accumulation_factor"}
REPORT_STEPS = 20  # between looks at the loss, each of which waits for the GPU

DIVERGED = "the loss is no longer finite: try a lower --lr, with --overwrite"


class SteppingBrain(Brain):
    """Takes a step for each of `sampler`'s batches."""

    sampler: SimilarLengths

    def __init__(
        self,
        network: Network,
        opt_class: Callable[..., torch.optim.Optimizer],
        settings: RunSettings,
    ) -> None:
        run_opts = settings.model_dump(include=RUN_OPTIONS) | {
            "distributed_backend": ranks.backend(str(settings.device)),
            "find_unused_parameters": True,
        }
        super().__init__({"loss": _Loss(network)}, opt_class, run_opts=run_opts)
        # In bf16 too, since autocast runs cuDNN's recurrent layers in fp16, where gradients vanish.
        self.scaler = torch.GradScaler(self.device_type, enabled=self.precision != "fp32")
        self.network, self.settings = network, settings
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.average = WeightAverage(self.weights, settings.weight_averaging)
        self.losses: list[Tensor] = []

    def fit_batch(self, batch: Batch) -> Tensor:
        """SpeechBrain's own waits for the GPU at every step, and drops leftover gradients."""
        should_step = self.step % self.grad_accumulation_factor == 0 or self._is_last_step
        with self.no_sync(not should_step):
            with self.training_ctx, sdpa_kernel(ATTENTION):
                loss = self.modules.loss(batch.to(self.device)) * self.sampler.shares[self.step - 1]
            self.scaler.scale(loss / self.grad_accumulation_factor).backward()
        if should_step:
            self.optimizers_step()
        return loss.detach()

    def optimizers_step(self) -> None:
        """Clip the gradients of all parameter groups; SpeechBrain's own clips only the first."""
        self.scaler.unscale_(self.optimizer)
        clip_grad_norm_(self.weights, self.max_grad_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.optimizer_step += 1
        self.average.update()

    def update_average(self, loss: Tensor, avg_loss: float) -> float:
        """The epoch's mean loss on all ranks, brought up to date now and then."""
        self.losses.append(loss)
        if self.step % REPORT_STEPS and not self._is_last_step:
            return avg_loss
        recent, self.losses = torch.stack(self.losses).double(), []
        total = float(ranks.sum_over_ranks(recent.sum())) / ranks.rank_count()
        if not math.isfinite(total):
            raise SettingsError(DIVERGED)
        return (avg_loss * (self.step - len(recent)) + total) / self.step

    def init_optimizers(self) -> None:
        """A pretrained encoder needs far smaller steps than new layers do."""
        super().init_optimizers()
        if self.settings.encoder_lr is not None:
            encoders = [module for module in self.network.modules() if isinstance(module, Encoder)]
            pretrained = dict.fromkeys(p for encoder in encoders for p in encoder.parameters())
            group = self.optimizer.param_groups[0]
            group["params"] = [p for p in group["params"] if p not in pretrained]
            self.optimizer.add_param_group(
                {"params": [*pretrained], "lr": self.settings.encoder_lr}
            )

    def _wrap_distributed(self) -> None:
        """SpeechBrain turns BatchNorm into SyncBatchNorm, which cannot run on a CPU."""
        if self.distributed_launch and self.device == "cpu":
            self.modules["loss"] = DistributedDataParallel(
                self.modules.loss, find_unused_parameters=True
            )
        else:
            super()._wrap_distributed()
        # Or every step would send the probe's tables. Buffers are shared after each epoch.
        self.modules.loss.broadcast_buffers = False

    @property
    def _is_last_step(self) -> bool:
        return self.step == len(self.sampler)


class _Loss(nn.Module):
    """DDP must see every use of a weight, and some, such as a learned α, are in the loss."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        return self.network.loss(self.network(batch.features, batch.speakers), batch)
