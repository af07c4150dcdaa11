"""Several recognizers and a rule, as one recognizer."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ser_plugins.ensemble.rule import Rule
from ser_plugins.model import NamedTensors, Recognizer


class Ensemble(Recognizer):
    """Its posteriors and its embedding are the members' probabilities, side by side."""

    def __init__(self, members: Mapping[str, Recognizer], rule: Rule) -> None:
        super().__init__()
        self.members = dict(members)
        self.member = nn.ModuleList(members.values())  # registers them, whatever their names
        self.labels = next(iter(members.values())).labels
        self.rule = rule
        rule.connect(list(members.values()))

    def output_widths(self) -> dict[str, int]:
        widths = dict.fromkeys(["embeddings", "posteriors"], len(self.members) * len(self.labels))
        measured = any("distance" in member.output_widths() for member in self.members.values())
        return widths | ({"distance": 1} if measured else {})

    def run(self, waveform: Tensor) -> NamedTensors:
        return self.join([member.run(waveform) for member in self.members.values()])

    def join(self, members: Sequence[NamedTensors]) -> NamedTensors:
        """The members' outputs for one waveform, to the ensemble's."""
        means = [{name: rows.mean(0) for name, rows in own.items()} for own in members]
        pairs = zip(self.members.values(), means, strict=True)
        posteriors = torch.cat([member.decide(clip) for member, clip in pairs])
        outputs = {"embeddings": posteriors, "posteriors": posteriors}
        if distances := [clip["distance"] for clip in means if "distance" in clip]:
            outputs["distance"] = torch.stack(distances).mean(0)
        # One row for each segment, so that a long recording's mean weighs its parts by length.
        counts = [torch.as_tensor(own["posteriors"].shape[0]) for own in members]
        segments: Any = torch.stack(counts).max()
        return {name: row.expand(segments, -1) for name, row in outputs.items()}

    def decide(self, clips: NamedTensors) -> Tensor:
        return self.rule(clips["posteriors"].unflatten(-1, (len(self.members), -1)))
