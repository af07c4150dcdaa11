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
from torch.nn.functional import normalize

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import SettingsError
from ser_plugins.levels import Extractor, Features, Sequences
from ser_plugins.levels.familiarity import Familiarity, pooled_statistics
from ser_plugins.levels.precision import full_precision
from ser_plugins.plugins import Plugin
from ser_plugins.tasks import Emotion, Task
from ser_plugins.tasks.base import Targets
from ser_plugins.tasks.heads import AuxiliaryHead

RESERVED_NAMES = (
    *("emotion", "probe", "waveform", "probabilities", "unfamiliar"),
    *("embeddings", "posteriors", "enrolment_logits", "distance"),
)

NamedTensors = dict[str, Tensor]  # by name, with a row for each segment; a clip's are their means


class Recognizer(Plugin, nn.Module, ABC):
    """Anything that can be saved and asked for an emotion: one network, or an ensemble.

    Its outputs are `embeddings` and uncalibrated `posteriors`. It may also give `distance` from
    its training data, `enrolment_logits`, and the predictions of each auxiliary task.
    """

    labels: list[str]
    saved_encoder_names: Sequence[str] = ()  # as the folder that it was loaded from gave them

    @abstractmethod
    def output_widths(self) -> dict[str, int]:
        """The outputs that it gives, in order, and the width of each one's rows."""

    @abstractmethod
    def run(self, waveform: Tensor) -> NamedTensors:
        """[samples] to outputs, each [segments, width]."""

    @abstractmethod
    def decide(self, clips: NamedTensors) -> Tensor:
        """Calibrated probabilities, [..., labels], from the means of each clip's outputs."""

    @property
    def can_enrol(self) -> bool:
        return False

    def all_extractors(self) -> list[Extractor]:
        return [part for part in self.modules() if isinstance(part, Extractor)]

    def decide_enrolled(self, clips: NamedTensors, voice: NamedTensors) -> Tensor:
        """`decide`, for the speaker whose enrolment clips' outputs are the rows of `voice`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Batch:
    """Labelled segments, one in each row."""

    features: dict[str, Sequences]
    emotions: Tensor  # the index of its label, whatever the tasks train on
    targets: dict[str, Targets]  # by task
    speakers: Tensor
    weights: Tensor  # average 1 over the set, and give each emotion of each corpus one total
    clips: Tensor  # which clip the segment was cut from
    corpora: Tensor
    label_mask: Tensor  # [batch, labels]: false for labels that the clip's corpus lacks

    def pin_memory(self) -> "Batch":
        """For a DataLoader with `pin_memory`. The frames are nearly all of a batch's size."""
        pinned = {k: v.with_frames(v.frames.pin_memory()) for k, v in self.features.items()}
        return replace(self, features=pinned)

    def mask_logits(self, logits: Tensor) -> Tensor:
        """The logits, with no probability left for the labels outside `label_mask`."""
        return logits.float().where(self.label_mask, -1e4)

    def to(self, device: torch.device | str) -> "Batch":
        features = {name: level.to(device) for name, level in self.features.items()}
        targets = {name: task.to(device) for name, task in self.targets.items()}
        columns = (
            column.to(device)
            for column in (self.speakers, self.weights, self.clips, self.corpora, self.label_mask)
        )
        return Batch(features, self.emotions.to(device), targets, *columns)


@dataclass(frozen=True)
class Output:
    """What a network's `forward` returns for a batch of segments."""

    logits: Tensor  # [batch, labels]
    embedding: Tensor  # [batch, width]
    auxiliary: dict[str, Tensor] = field(default_factory=dict)  # the other tasks' outputs
    enrolment_logits: Tensor | None = field(default=None, kw_only=True)
    parts: dict[str, Tensor] = field(default_factory=dict, kw_only=True)  # logits, to score alone


class Network(Recognizer):
    """A trainable model. A subclass supplies `extractors` and `forward`, and gets the rest."""

    starts_fitted = False  # whether `prepare` alone gives a model that training has to beat
    is_prepared = False  # whether it comes from a saved model, whose scalers must stay
    part_names: Sequence[str] = ()  # the keys that `Output.parts` may have
    averaging = 0.0  # the decay of a moving average of the weights, if the model asks for one
    fitted_temperature: Tensor | None  # only a model that was calibrated has one, and saves it
    offset: Tensor | None  # of the log probabilities, in one that was adapted without labels

    def __init__(self, labels: Sequence[str], conditioner: Conditioner, width: int) -> None:
        super().__init__()
        self.labels = list(labels)
        self.conditioner = conditioner
        self.embedding_width = width
        self.familiarity: Familiarity | None = None  # until it is fitted, after training
        self.register_buffer("fitted_temperature", None)
        self.register_buffer("offset", None)
        self.emotion_task = Emotion()
        self.emotion_task.connect(labels)
        self.auxiliary_heads: dict[str, AuxiliaryHead] = {}

    def add_task(self, task: Task, width: int) -> None:
        """Give a task a head on `width` values. An `Emotion` replaces the main task instead."""
        if isinstance(task, Emotion):
            self.emotion_task = task
            task.connect(self.labels)
        elif not task.name.isidentifier() or task.name in (*dir(self), *RESERVED_NAMES):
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

    def recentre(self, offset: Tensor, temperature: float) -> None:
        """Have `decide` take `offset` from its log probabilities, then divide by `temperature`."""
        earlier = float(self.fitted_temperature or 1)
        offset = earlier * offset.to(next(self.parameters()).device)
        self.offset = offset if self.offset is None else self.offset + offset
        self.calibrate(earlier * temperature)

    def forget_calibration(self) -> None:
        """Before the logits change, drop all that was fitted to them or to the earlier data."""
        self.fitted_temperature = self.offset = self.familiarity = None

    def loss(self, output: Output, batch: Batch) -> Tensor:
        """The emotion's class-weighted loss, plus α times each auxiliary task's."""
        rows, emotions = batch.targets[self.emotion_task.name]
        logits = batch.mask_logits(output.logits)
        if emotions.ndim > 1:  # a probability for each label
            emotions = normalize(emotions * batch.label_mask[rows], p=1)
        loss = self.emotion_task.loss(logits[rows], emotions, batch.weights[rows])
        for name, head in self.auxiliary_heads.items():
            if name in output.auxiliary:
                loss = loss + head.loss(output.auxiliary[name], batch.targets[name])
        return loss

    def output_widths(self) -> dict[str, int]:
        widths = {"embeddings": self.embedding_width, "posteriors": len(self.labels)}
        widths |= {} if self.familiarity is None else {"distance": 1}
        return widths | {name: head.task.width for name, head in self.auxiliary_heads.items()}

    def run(self, waveform: Tensor) -> NamedTensors:
        segments = [self.run_batch([segment]) for segment in self.conditioner(waveform)]
        return {name: torch.cat([rows[name] for rows in segments]) for name in segments[0]}

    def run_batch(self, segments: Sequence[Tensor]) -> NamedTensors:
        """Conditioned segments to their outputs, in one pass."""
        features = self.extract_batch(segments)
        return self.name_outputs(self(features), features)

    def name_outputs(self, output: Output, features: Mapping[str, Sequences]) -> NamedTensors:
        """From what `forward` made of these features, to the outputs of `output_widths`."""
        outputs = {"embeddings": output.embedding, "posteriors": output.logits.float().softmax(-1)}
        if self.familiarity is not None:
            outputs["distance"] = self.familiarity(*pooled_statistics(features))
        if output.enrolment_logits is not None:
            outputs["enrolment_logits"] = output.enrolment_logits
        for name, head in self.auxiliary_heads.items():
            if name in output.auxiliary:
                outputs[name] = head.task.predict(output.auxiliary[name].float())
        return {name: outputs[name].float() for name in self.output_widths()}

    def decide(self, clips: NamedTensors) -> Tensor:
        probabilities = clips["posteriors"]
        if self.offset is not None:
            probabilities = (probabilities.log() - self.offset).softmax(-1)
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
        self.offset = state.get(f"{prefix}offset", self.offset)
        if f"{prefix}familiarity.mean" in state:
            buffers = (state[f"{prefix}familiarity.{name}"] for name in Familiarity.BUFFERS)
            self.familiarity = Familiarity(*buffers)
        super()._load_from_state_dict(state, prefix, *rest)
