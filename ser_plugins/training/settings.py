"""The options that every run understands, whether or not its hparams file lists them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ser_plugins.corpora import DataOptions, Protocol
from ser_plugins.corpora.options import OnePath


class RunSettings(DataOptions):
    output_folder: OnePath = Field(
        default=None, description="Where the run is written (results/<hparams>/<data>-<protocol>)."
    )
    overwrite: bool = Field(
        default=False, description="Replace the run that the output folder holds."
    )
    protocol: Protocol = Field(
        default="holdout",
        description="holdout, kfold, loso (leave one speaker out) or loco (leave one corpus out).",
    )
    folds: int | None = Field(
        default=None, ge=2, description="With kfold, how many groups of speakers."
    )
    only_fold: int | None = Field(
        default=None, ge=1, description="Run this fold alone. The command without it merges them."
    )
    split_seed: int = Field(default=0, ge=0, description="Seeds the choice of speakers.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seeds the weights and the batches.")

    epochs: int = Field(
        default=30, ge=0, description="The most epochs to train (or --number_of_epochs)."
    )
    min_epochs: int = Field(
        default=0, ge=0, description="Keep no earlier epoch, unless --epochs is lower."
    )
    patience: int = Field(
        default=5, ge=1, description="Stop after this many epochs without improvement."
    )
    select_by: Literal["ua", "log_loss"] = Field(
        default="ua", description="The validation figure that picks the epoch: ua or log_loss."
    )
    refit: bool = Field(
        default=True, description="Train again on training plus validation speakers."
    )
    batch_size: int = Field(default=32, ge=1, description="Segments in a batch.")
    encoder_lr: float | None = Field(
        default=None, gt=0, description="The learning rate of an encoder that is not frozen (--lr)."
    )
    views: int = Field(
        default=1, ge=1, description="Copies of each training clip: itself, then degraded ones."
    )
    one_view_per_epoch: bool = Field(
        default=False, description="An epoch takes one view of each clip, at random, not all."
    )
    weight_averaging: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="Use a moving average of the weights, of which each step keeps this share.",
    )
    calibrate: bool = Field(
        default=False, description="Fit a temperature on the validation speakers."
    )
    balance_classes: bool = Field(default=True, description="Weigh emotions, and corpora, alike.")
    majority: bool = Field(
        default=False, description="Train on the majority of raters' votes, not on their shares."
    )
    max_grad_norm: float = Field(default=5.0, gt=0, description="Clip gradients to this norm.")
    grad_accumulation_factor: int = Field(
        default=1, ge=1, description="Batches in an optimizer step."
    )

    refer_to_encoders: bool = Field(
        default=False, description="Leave frozen encoders out of the model, which fetches them."
    )

    device: str | None = Field(
        default=None, description="cpu or cuda:N. By default, CUDA when present."
    )
    precision: Literal["fp32", "fp16", "bf16"] | None = Field(
        default=None, description="fp32, or on CUDA fp16 or bf16. Fine-tuning there takes bf16."
    )
    ckpt_interval_minutes: float = Field(
        default=0.0, ge=0, description="The least time between checkpoints, which follow epochs."
    )
    noprogressbar: bool = Field(default=False, description="Hide the progress bars.")
    debug: bool = Field(
        default=False, description="Try the run on a few clips, in <output_folder>/debug."
    )


class LoaderOptions(BaseModel):
    """`dataloader_options`. The last three may only repeat what the run's sampler does."""

    model_config = ConfigDict(extra="forbid")

    num_workers: int | None = Field(default=None, ge=0)
    prefetch_factor: int | None = Field(default=None, ge=1)
    persistent_workers: bool | None = None
    pin_memory: bool | None = None
    batch_size: int | None = Field(default=None, exclude=True)
    shuffle: Literal[True] = Field(default=True, exclude=True)
    drop_last: Literal[False] = Field(default=False, exclude=True)


# Where a run happens does not change its result, and the data count by content, not by name.
NOT_IDENTITY = {
    *("output_folder", "overwrite", "only_fold", "ckpt_interval_minutes", "noprogressbar"),
    *("device", "debug", "train_logger", "dataloader_options", *DataOptions.model_fields),
}
