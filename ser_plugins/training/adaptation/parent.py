"""The model that is adapted: its weights under new labels, and what it makes of new audio."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import torch
from torch import Tensor

from ser_plugins.corpora import Clip
from ser_plugins.corpora.vocabulary import standard_label
from ser_plugins.errors import ModelError
from ser_plugins.fusion import FusionNetwork
from ser_plugins.inference.batching import Runner
from ser_plugins.inference.location import locate_model
from ser_plugins.inference.model_folder import load_model, load_weights
from ser_plugins.levels.familiarity import Familiarity, pooled_statistics
from ser_plugins.levels.pretrained import empty_encoders
from ser_plugins.model import Network
from ser_plugins.plugins import build, describe
from ser_plugins.training.audio_pipeline import audio_pipeline
from ser_plugins.training.augmentation import Augmentation


def load_parent(source: str) -> tuple[Network, dict[str, Any]]:
    """The saved network, and its `about`."""
    saved = load_model(locate_model(source))
    if not isinstance(saved.recognizer, Network):
        raise ModelError(f"{source} is an ensemble: adapt one of its members instead")
    return saved.recognizer, saved.about


def load_network(source: str, labels: Sequence[str]) -> Network:
    """An hparams file's `model`, for training on from a saved model's weights."""
    network = with_labels(load_parent(source)[0], labels)
    network.is_prepared = True
    network.forget_calibration()
    return network


def with_labels(parent: Network, labels: Sequence[str]) -> Network:
    """The same model over other labels. A new label's weights are the mean of the old ones'."""

    def empty(labels: Sequence[str]) -> Network:
        description = describe(parent)
        description["settings"]["labels"] = list(labels)
        if probe := description["settings"].get("probe"):
            probe["settings"].pop("bias", None)  # it names old labels, and is in the weights by now
        with empty_encoders():
            return build(description)

    network = empty(labels)
    # A tensor has an axis of labels if it grows with one label more.
    own, grown = network.state_dict(), empty([*labels, labels[0]]).state_dict()
    known = {standard_label(label): place for place, label in enumerate(parent.labels)}
    places = torch.tensor([known.get(standard_label(label), -1) for label in labels])

    def relabelled(tensor: Tensor, axis: int) -> Tensor:
        with_mean = torch.cat([tensor, tensor.mean(axis, keepdim=True)], axis)
        return with_mean.index_select(axis, places % with_mean.shape[axis])

    weights = parent.state_dict()
    for name, tensor in own.items():
        for axis in (n for n, size in enumerate(tensor.shape) if size != grown[name].shape[n]):
            weights[name] = relabelled(weights[name], axis)
        if weights[name].shape != tensor.shape:  # such as a head for groups of labels
            weights[name] = tensor
    if parent.offset is not None:
        weights["offset"] = relabelled(parent.offset, 0)
    load_weights(network, weights)
    for theirs, ours in zip(parent.modules(), network.modules(), strict=False):
        if checkpoint := getattr(theirs, "hub_checkpoint", None):
            ours.hub_checkpoint = checkpoint
    network.saved_encoder_names = parent.saved_encoder_names
    return network.eval()


def inherit(about: Mapping[str, Any], parent: Mapping[str, Any]) -> dict[str, Any]:
    """An adapted model's `about`: its own, with the terms and the caveats of its parent's data."""
    earlier = dict.fromkeys(parent.get("data", "").split("+"), parent.get("licence"))
    licences = (parent.get("licences") or earlier) | about["licences"]
    terms = (part for both in (parent, about) for part in (both.get("licence") or "").split("; "))
    return dict(about) | {
        "parent": {name: parent.get(name, "") for name in ("hparams", "data")},
        "licence": "; ".join(filter(None, dict.fromkeys(terms))) or None,
        "licences": {name: licence for name, licence in licences.items() if licence},
        "synthetic": bool(about["synthetic"] or parent.get("synthetic")),
        "enough_seconds": min(both.get("enough_seconds", 1) for both in (parent, about)),
        "notes": [*about["notes"], *(n for n in parent.get("notes", []) if "CC BY" in n)],
    }


@dataclass(frozen=True)
class Segments:
    """What a network makes of each segment of some clips, on the CPU."""

    clips: Tensor  # the index of each one's clip
    logits: Tensor
    statistics: Tensor  # those that the probe reads, if they were asked for
    pooled: Tensor  # with `lengths`, what `Familiarity` reads
    lengths: Tensor

    @classmethod
    def of[Item](
        cls,
        network: Network,
        clips: Iterable[Item],
        cut: Callable[[Item], list[Tensor]],
        statistics: bool = False,
    ) -> Self:
        def forward(_: None, batch: list[Tensor]) -> list[tuple[Tensor, ...]]:
            features = network.extract_batch(batch)
            logits = network(features).logits
            read = logits[:, :0]
            if statistics and isinstance(network, FusionNetwork):
                read = network.probe_statistics(features)
            columns = (logits, read, *pooled_statistics(features))
            return list(zip(*(column.cpu() for column in columns), strict=True))

        runner = Runner(forward, next(network.parameters()).device)
        results = runner.map(clips, lambda clip: (None, {None: cut(clip)}), lambda _, r: r[None])
        rows = [(torch.tensor(clip), *row) for clip, own in enumerate(results) for row in own]
        if not rows:
            raise ModelError("no speech was found to adapt to")
        return cls(*map(torch.stack, zip(*rows, strict=True)))

    @classmethod
    def of_clips(cls, network: Network, clips: Sequence[Clip], statistics: bool) -> Self:
        pipeline = audio_pipeline(network.conditioner, Augmentation())
        return cls.of(
            network, clips, lambda clip: pipeline({"clip": clip, "view": 0})["segments"], statistics
        )

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def mean_by_clip(self, values: Tensor) -> Tensor:
        """[segments, width] to [clips, width], in the order of the clips' indices."""
        clips, places = self.clips.unique(return_inverse=True)
        sums = values.new_zeros(len(clips), values.shape[1]).index_add_(0, places, values)
        return sums / places.bincount()[:, None]

    def distances(self, familiarity: Familiarity | None) -> Tensor | None:
        if familiarity is None:
            return None
        device = familiarity.mean.device
        return self.mean_by_clip(familiarity(self.pooled.to(device), self.lengths.to(device)).cpu())

    def groups_to_leave_out(self, groups: Tensor) -> Tensor:
        """Each segment's number, from its clip's speaker or recording. With one, its clip's."""
        own = groups[self.clips]
        return (own if len(own.unique()) > 1 else self.clips).unique(return_inverse=True)[1]

    def fit_familiarity(self, groups: Tensor) -> Familiarity | None:
        own = self.groups_to_leave_out(groups)
        if not (self.pooled.numel() and own.any()):
            return None
        return Familiarity.fit(self.pooled, self.lengths, self.clips, own, self.clips >= 0)
