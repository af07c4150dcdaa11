"""Levels, a fuser and heads, assembled into a model."""

import copy
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ser_plugins.audio.conditioning import Conditioner
from ser_plugins.errors import SettingsError
from ser_plugins.fusion.base import Fuser
from ser_plugins.fusion.probe import RidgeProbe
from ser_plugins.fusion.ridge import Rows
from ser_plugins.levels import Extractor, Level, Sequences
from ser_plugins.model import Batch, NamedTensors, Network, Output
from ser_plugins.tasks import Emotion, Gender, Task

PROBE_EMBEDDING_WIDTH = 256  # with no fuser


class FusionNetwork(Network):
    """Any levels, joined by any fuser, under a head for each task.

    Args:
        fuser: With None, the model is its probe alone, and has no heads.
        probe: A direct path from the levels' statistics. With one, training starts at the
            probe's accuracy, and the model can enrol speakers.
        alpha: The weight of the gender loss, or its starting value. None removes the task.
        alpha_mode: `fixed` or `uncertainty`.
        fusion_share: The fusion learns the task on its own, and then has this share of the
            logits, beside the probe. With None, it learns a correction that is added to them.
        tasks: Further tasks, whose heads read the fused embedding.
        random_head: Beside a probe, the emotion head is zero until training starts. This gives it
            random weights then, since a zero head at first sends the fuser no gradient.
        label_smoothing: The weight of a further cross-entropy, against even odds for all labels.
    """

    share: Tensor | None  # `fusion_share`, once the fusion has begun to learn

    def __init__(
        self,
        labels: Sequence[str],
        conditioner: Conditioner,
        levels: Mapping[str, Level],
        fuser: Fuser | None,
        probe: RidgeProbe | None = None,
        alpha: float | None = 0.1,
        alpha_mode: str = "fixed",
        fusion_share: float | None = None,
        tasks: Sequence[Task] = (),
        random_head: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        has_nothing = not levels or (fuser is None and probe is None)
        if not isinstance(conditioner, Conditioner) or has_nothing:
            raise SettingsError(
                "a fusion network needs a conditioner, levels, and a fuser or a probe"
            )
        if fusion_share is not None and not 0 <= fusion_share <= 1:
            raise SettingsError(f"fusion_share must be from 0 to 1, not {fusion_share}")
        if not 0 <= label_smoothing < 1:
            raise SettingsError(f"label_smoothing must be from 0 to under 1, not {label_smoothing}")
        if not isinstance(tasks, list | tuple) or not all(isinstance(t, Task) for t in tasks):
            raise SettingsError(
                "tasks takes a list, with !new: and a subclass of Task in each item"
            )
        widths = {name: level.width for name, level in levels.items()}
        width = PROBE_EMBEDDING_WIDTH if fuser is None else fuser.connect(widths)
        super().__init__(labels, conditioner, width)
        self.levels = dict(levels)
        self.level = nn.ModuleDict(levels)  # registers them
        self.fuser = fuser
        self.fusion_share, self.random_head = fusion_share, random_head
        self.label_smoothing = label_smoothing
        shares = fuser is not None and fusion_share is not None
        self.register_buffer("share", torch.tensor(0.0) if shares else None)
        if fuser is not None:
            self.emotion = nn.Linear(width, len(labels))
            if probe is not None:
                nn.init.zeros_(self.emotion.weight)
                nn.init.zeros_(self.emotion.bias)
        for task in tasks if alpha is None else [Gender(alpha, alpha_mode), *tasks]:
            if fuser is not None or isinstance(task, Emotion):
                self.add_task(task, width)
        self.probe = probe
        if probe is not None:
            features = sum(level.statistics_width for level in levels.values())
            if not features:
                raise SettingsError("no level offers statistics to the probe: set probe to null")
            probe.connect(features, len(labels), labels)
            self.starts_fitted, self.part_names = True, ("probe", "fusion")

    def extractors(self) -> dict[str, Extractor]:
        return {name: level.extractor for name, level in self.levels.items()}

    def forward(self, features: Mapping[str, Sequences], speakers: Tensor | None = None) -> Output:
        if self.fuser is None or (not self.training and self.probe_decides_alone):
            return self._probe_alone(self.probe_statistics(features), speakers)
        levels = {name: level(features[name]) for name, level in self.levels.items()}
        embedding = self.fuser(levels)
        logits = self.emotion(embedding)
        auxiliary = {name: head(embedding) for name, head in self.auxiliary_heads.items()}
        if self.probe is None:
            return Output(logits, embedding, auxiliary)
        statistics = torch.cat([level.statistics for level in levels.values()], dim=-1)
        centred = self.probe.enrolment_logits(statistics)
        # The fusion learns alone, unless it is a correction or a tuned encoder trains through both.
        if self.training and self.share is not None and not statistics.requires_grad:
            return Output(logits, embedding, auxiliary, enrolment_logits=centred)
        probe = self.probe(statistics, speakers)
        both = probe + (logits if self.share is None else self.share * (logits - probe))
        parts = {"probe": probe, "fusion": logits}
        return Output(both, embedding, auxiliary, enrolment_logits=centred, parts=parts)

    @property
    def probe_decides_alone(self) -> bool:
        """Whether the fusion is absent or untrained, and so does not run."""
        if self.probe is None or self.fuser is None:
            return self.fuser is None
        if self.share is not None and self.fusion_share:
            return not self.share
        return not (self.emotion.weight.any() or self.emotion.bias.any())

    def without_unused_fusion(self) -> "FusionNetwork":
        """The same answers, from a model that holds no untrained fuser, heads or branches."""
        if not self.probe_decides_alone:
            return self
        levels = {  # the familiarity test reads every extractor
            name: level if level.statistics_width else Level(level.extractor, width=0)
            for name, level in self.levels.items()
        }
        settings = self.settings()
        settings.update(levels=levels, fuser=None, probe=copy.deepcopy(self.probe))
        alone = FusionNetwork(**settings)
        alone.probe, alone.familiarity = self.probe, self.familiarity  # as they were fitted
        alone.fitted_temperature = self.fitted_temperature
        return alone.eval()

    def output_widths(self) -> dict[str, int]:
        widths = super().output_widths()
        if self.probe_decides_alone:
            widths = {name: n for name, n in widths.items() if name not in self.auxiliary_heads}
        return widths if self.probe is None else widths | {"enrolment_logits": len(self.labels)}

    @property
    def can_enrol(self) -> bool:
        return self.probe is not None and bool(self.probe.half_trust.isfinite())

    def decide_enrolled(self, clips: NamedTensors, voice: NamedTensors) -> Tensor:
        assert self.probe is not None
        centred = clips["enrolment_logits"] - voice["enrolment_logits"].mean(0)
        plain = self.decide(clips).clamp(min=1e-30).log()
        return (
            plain + self.probe.enrolment_weight(self.decide(voice)) * (centred - plain)
        ).softmax(-1)

    @property
    def can_be_corrected(self) -> bool:
        return self.probe is not None and bool(self.share != 1)

    @torch.no_grad()
    def correct(self, gain: float, coefficients: Tensor) -> None:
        """Multiply the logits by `gain`, and add a linear map of the probe's statistics."""
        assert self.probe is not None
        self.forget_calibration()
        for weight in (self.probe.weight, *(self.emotion.parameters() if self.fuser else ())):
            weight.mul_(gain)
        self.probe.weight += coefficients.to(self.probe.weight) / (1 - float(self.share or 0))
        self.probe.centred = self.probe.weight.clone()

    def prepare(self, batches: Iterable[Batch], size: int) -> None:
        if self.probe is not None:
            self.probe.fit(map(self._probe_rows, batches), size)
        else:
            for batch in batches:
                self._observe(batch)

    def begin_epoch(self, epoch: int) -> None:
        if self.share is not None and self.fusion_share is not None:
            self.share.fill_(self.fusion_share)
        if self.random_head and not self.emotion.weight.any():
            self.emotion.reset_parameters()

    def loss(self, output: Output, batch: Batch) -> Tensor:
        loss = super().loss(output, batch)
        if not self.label_smoothing:
            return loss
        even = normalize(batch.label_mask.float(), p=1)
        losses = cross_entropy(batch.mask_logits(output.logits), even, reduction="none")
        return loss + self.label_smoothing * (losses * batch.weights).mean()

    def _probe_alone(self, statistics: Tensor, speakers: Tensor | None) -> Output:
        """Skip the untrained fusion. The embedding is an evenly spaced subset of `statistics`."""
        assert self.probe is not None
        last = len(self.probe.weight) - 2  # the probe's last row is its bias
        chosen = torch.linspace(0, last, self.embedding_width).long()
        embedding = statistics.index_select(1, chosen.to(statistics.device))
        logits, centred = self.probe(statistics, speakers), self.probe.enrolment_logits(statistics)
        return Output(logits, embedding, enrolment_logits=centred, parts={"probe": logits})

    def probe_statistics(self, features: Mapping[str, Sequences]) -> Tensor:
        return torch.cat([level.statistics(features[n]) for n, level in self.levels.items()], -1)

    def _observe(self, batch: Batch) -> None:
        for name, level in self.levels.items():
            level.observe(batch.features[name])

    def _probe_rows(self, batch: Batch) -> Rows:
        self._observe(batch)
        columns = batch.emotions, batch.speakers, batch.weights, batch.corpora, batch.label_mask
        return Rows(self.probe_statistics(batch.features), *columns)
