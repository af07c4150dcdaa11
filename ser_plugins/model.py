"""What inference asks of any saved model, and what training asks of a neural one."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import SettingsError
from ser_plugins.levels import Extractor, Features, Sequences
from ser_plugins.levels.precision import full_precision
from ser_plugins.plugins import Plugin
from ser_plugins.tasks import Emotion, Task
from ser_plugins.tasks.base import Targets
from ser_plugins.tasks.heads import AuxiliaryHead


class Recognizer(Plugin, nn.Module, ABC):
    """Anything that can be saved and asked for an emotion: one network, or an ensemble."""

    labels: list[str]
    embedding_width: int
    saved_encoder_names: Sequence[str] = ()  # as the folder that it was loaded from gave them

    @abstractmethod
    def embed(self, waveform: Tensor) -> Tensor:
        """[samples] to [segments, embedding_width]. A clip's embedding is the mean of its rows."""

    @abstractmethod
    def decide(self, embeddings: Tensor) -> Tensor:
        """Clip embeddings, [..., embedding_width], to class probabilities, [..., labels]."""

    @property
    def can_enrol(self) -> bool:
        return False

    def all_extractors(self) -> list[Extractor]:
        return [part for part in self.modules() if isinstance(part, Extractor)]

    def decide_enrolled(self, embeddings: Tensor, enrolment: Tensor) -> Tensor:
        """`decide`, for the speaker of the clips whose embeddings are the rows of `enrolment`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Batch:
    """Labelled segments, one in each row."""

    features: dict[str, Sequences]
    emotions: Tensor  # the index of its label, whatever the tasks train on
    targets: dict[str, Targets]  # by task
    speakers: Tensor
    weights: Tensor  # average 1 over the set, and give each emotion the same total
    clips: Tensor  # which clip the segment was cut from

    def pin_memory(self) -> "Batch":
        """For a DataLoader with `pin_memory`. The frames are nearly all of a batch's size."""
        pinned = {k: v.with_frames(v.frames.pin_memory()) for k, v in self.features.items()}
        return replace(self, features=pinned)

    def to(self, device: torch.device | str) -> "Batch":
        features = {name: level.to(device) for name, level in self.features.items()}
        targets = {name: task.to(device) for name, task in self.targets.items()}
        columns = (column.to(device) for column in (self.speakers, self.weights, self.clips))
        return Batch(features, self.emotions.to(device), targets, *columns)


@dataclass(frozen=True)
class Output:
    logits: Tensor  # [batch, labels]
    embedding: Tensor  # [batch, width]
    auxiliary: dict[str, Tensor] = field(default_factory=dict)  # the other tasks' outputs

    def rows(self) -> Tensor:
        """The embedding with the class probabilities after it, as `Network.embed` gives it."""
        return torch.cat([self.embedding.float(), self.logits.float().softmax(-1)], dim=-1)


class Network(Recognizer):
    """A trainable model. A subclass supplies `extractors` and `forward`, and gets the rest.

    Its embedding is the network's `width` values followed by the class probabilities, so that
    averaging the embeddings of a clip's segments also averages their posteriors.
    """

    starts_fitted = False  # whether `prepare` alone gives a model that training has to beat
    averaging = 0.0  # the decay of a moving average of the weights, if the model asks for one
    fitted_temperature: Tensor | None  # only a model that was calibrated has one, and saves it

    def __init__(self, labels: Sequence[str], conditioner: Conditioner, width: int) -> None:
        super().__init__()
        self.labels = list(labels)
        self.conditioner = conditioner
        self.embedding_width = width + len(labels)
        self.register_buffer("fitted_temperature", None)
        self.emotion_task = Emotion()
        self.emotion_task.connect(labels)
        self.auxiliary_heads: dict[str, AuxiliaryHead] = {}

    def add_task(self, task: Task, width: int) -> None:
        """Give a task a head on `width` values. An `Emotion` replaces the main task instead."""
        if isinstance(task, Emotion):
            self.emotion_task = task
            task.connect(self.labels)
        elif not task.name.isidentifier() or task.name in (*dir(self), "emotion", "probe"):
            raise SettingsError(f"a task cannot be named {task.name!r}: give it an unused word")
        else:
            self.auxiliary_heads[task.name] = AuxiliaryHead(task, width)
            self.add_module(task.name, self.auxiliary_heads[task.name])

    def all_tasks(self) -> list[Task]:
        return [self.emotion_task, *(head.task for head in self.auxiliary_heads.values())]

    @abstractmethod
    def extractors(self) -> Mapping[str, Extractor]:
        """The fixed front ends, which are submodules too, by the names that `forward` reads."""

    @abstractmethod
    def forward(self, features: Mapping[str, Sequences], speakers: Tensor | None = None) -> Output:
        """Score a batch of segments. `speakers` is given for training batches only."""

    def prepare(self, batches: Iterable[Batch], size: int) -> None:
        """Fit what has a closed form (scalers, PCA, ridge) in one pass over `size` segments."""

    def begin_epoch(self, epoch: int) -> None:
        """Called before each epoch of training, the first of which is 1."""

    def calibrate(self, temperature: float) -> None:
        """Have `decide` divide each clip's log probabilities by `temperature`."""
        self.fitted_temperature = torch.tensor(temperature, device=next(self.parameters()).device)

    def loss(self, output: Output, batch: Batch) -> Tensor:
        """The emotion's class-weighted loss, plus α times each auxiliary task's."""
        rows, emotions = batch.targets[self.emotion_task.name]
        loss = self.emotion_task.loss(output.logits[rows], emotions, batch.weights[rows])
        for name, head in self.auxiliary_heads.items():
            loss = loss + head.loss(output.auxiliary[name], batch.targets[name])
        return loss

    def embed(self, waveform: Tensor) -> Tensor:
        return torch.cat([self.embed_batch([segment]) for segment in self.conditioner(waveform)])

    def embed_batch(self, segments: Sequence[Tensor]) -> Tensor:
        """Conditioned segments to [segments, embedding_width], in one pass."""
        return self(self.extract_batch(segments)).rows()

    def decide(self, embeddings: Tensor) -> Tensor:
        probabilities = embeddings[..., -len(self.labels) :]
        if self.fitted_temperature is None:
            return probabilities
        return self.emotion_task.apply_temperature(probabilities, self.fitted_temperature)

    def extract(self, segment: Tensor) -> dict[str, Features]:
        return {name: extractor(segment) for name, extractor in self.extractors().items()}

    def extract_batch(
        self, segments: Sequence[Tensor], names: Iterable[str] | None = None
    ) -> dict[str, Sequences]:
        """What the extractors, or those in `names`, make of several segments in one pass."""
        waveforms, extractors = Sequences.of(segments), self.extractors()
        features = {}
        for name in extractors if names is None else names:
            extractor = extractors[name]
            with nullcontext() if extractor.mixed_precision else full_precision(waveforms.frames):
                features[name] = extractor.extract_batch(waveforms)
        return features

    def clone(self) -> Self:
        """A copy to train, which shares this model's fixed extractors."""
        fixed = chain.from_iterable(extractor.modules() for extractor in self.extractors().values())
        return copy.deepcopy(self, memo={id(module): module for module in fixed})

    def learned_state(self) -> dict[str, Tensor]:
        """A snapshot of all that training can change."""
        fixed = tuple(
            f"{name}." for name, module in self.named_modules() if isinstance(module, Extractor)
        )
        return {
            name: tensor.to("cpu", copy=True)
            for name, tensor in self.state_dict().items()
            if not name.startswith(fixed)
        }

    def load_learned_state(self, state: Mapping[str, Tensor]) -> None:
        self.load_state_dict(self.state_dict() | dict(state))

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *rest: Any) -> None:
        if f"{prefix}fitted_temperature" in state:
            self.calibrate(1.0)  # makes room for it
        super()._load_from_state_dict(state, prefix, *rest)
