"""Several recognizers and a rule, as one recognizer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ser_plugins.ensemble.rule import Rule
from ser_plugins.model import Recognizer


class Ensemble(Recognizer):
    """Its embedding is the members' posteriors, concatenated, and `rule` combines them."""

    def __init__(self, members: Mapping[str, Recognizer], rule: Rule) -> None:
        super().__init__()
        self.members = dict(members)
        self.member = nn.ModuleList(members.values())  # registers them, whatever their names
        self.labels = next(iter(members.values())).labels
        self.embedding_width = len(members) * len(self.labels)
        self.rule = rule
        rule.connect(list(members.values()))

    def embed(self, waveform: Tensor) -> Tensor:
        return self.join(*(member.embed(waveform) for member in self.members.values()))

    def join(self, *embeddings: Tensor) -> Tensor:
        """The members' segment embeddings of one waveform, to the ensemble's embedding."""
        pairs = zip(self.members.values(), embeddings, strict=True)
        posteriors = [member.decide(rows.mean(0)) for member, rows in pairs]
        segments: Any = torch.stack([torch.as_tensor(rows.shape[0]) for rows in embeddings]).max()
        # One row for each segment, so that a long recording's mean weighs its parts by length.
        return torch.cat(posteriors).expand(segments, -1)

    def decide(self, embeddings: Tensor) -> Tensor:
        return self.rule(self.posteriors(embeddings))

    def posteriors(self, embeddings: Tensor) -> Tensor:
        """Clip embeddings to the members' probabilities: [..., members, labels]."""
        return embeddings.unflatten(-1, (len(self.members), -1))
