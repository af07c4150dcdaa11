"""The paper's two schemes (section 3.5), in which expert 1 settles the other two's disputes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ser_plugins.ensemble.rule import Rule
from ser_plugins.ensemble.vote import class_confidences
from ser_plugins.experts import AttentionGru, DoubleChannelCnn, MultiLevelCrnn
from ser_plugins.model import Recognizer

EXPERTS = (AttentionGru, MultiLevelCrnn, DoubleChannelCnn)


class FirstScheme(Rule):
    """Follows the leader or the runner-up, who are experts 2 and 3 in the order of their UA.

    1. They name the same emotion: follow the leader.
    2. They name different emotions of one arousal: each gets its own confidence in its emotion,
       plus the referee's if the referee's second stage names that emotion. The larger sum wins.
    3. They disagree on arousal: follow the one that the referee's first stage agrees with.

    The referee is expert 1. The scores are those of the expert that was followed.
    """

    ranking: Tensor  # the places of the leader, the runner-up and the referee among the members
    confidences: Tensor  # [members, labels]
    same_arousal: Tensor  # [labels, labels]

    def objection(self, members: Sequence[Recognizer]) -> str | None:
        if len(members) == len(EXPERTS) and {type(member) for member in members} == set(EXPERTS):
            return None
        return "it needs the three experts, and no other member"

    def connect(self, members: Sequence[Recognizer]) -> None:
        kinds = [type(member) for member in members]
        ranking = [kinds.index(kind) for kind in EXPERTS]
        groups = torch.tensor(members[ranking[-1]].groups)
        self.register_buffer("ranking", torch.tensor(ranking))
        self.register_buffer("confidences", torch.ones(len(members), len(groups)))
        self.register_buffer("same_arousal", groups[:, None] == groups, persistent=False)

    def fit(self, posteriors: Tensor, targets: Tensor) -> None:
        label_mask, referee = self.ranking[:2].sort().values, self.ranking[2]
        votes = posteriors.argmax(-1)
        votes[:, referee] = self._second_stage(posteriors[:, referee], among=targets)
        self.confidences = class_confidences(votes, targets, posteriors.shape[-1])
        mean_recalls = self.confidences[label_mask].mean(1)
        self.ranking[:2] = label_mask[mean_recalls.argsort(descending=True, stable=True)]

    def forward(self, posteriors: Tensor) -> Tensor:
        leader, runner_up, referee = posteriors[..., self.ranking, :].unbind(-2)
        first, second = leader.argmax(-1), runner_up.argmax(-1)
        backs_leaders_arousal = (referee * self.same_arousal[first]).sum(-1) >= 0.5
        follow_leader = torch.where(
            self.same_arousal[first, second],
            (first == second) | self._leader_wins(first, second, referee, backs_leaders_arousal),
            backs_leaders_arousal,
        )
        return leader.where(follow_leader[..., None], runner_up)

    def _leader_wins(
        self, first: Tensor, second: Tensor, referee: Tensor, backs_arousal: Tensor
    ) -> Tensor:
        """Case 2. A draw goes to the leader."""
        leaders, runner_ups, referees = self.confidences[self.ranking]
        referees_label = self._second_stage(referee, among=first)
        for_first = leaders[first] + referees[first] * (referees_label == first)
        for_second = runner_ups[second] + referees[second] * (referees_label == second)
        return for_first >= for_second

    def _second_stage(self, referee: Tensor, among: Tensor) -> Tensor:
        """The referee's choice among the emotions that have the same arousal as `among`."""
        return referee.where(self.same_arousal[among], -1).argmax(-1)


class SecondScheme(FirstScheme):
    """As the first, but in case 2 the leader wins outright if the referee differs on arousal."""

    def _leader_wins(
        self, first: Tensor, second: Tensor, referee: Tensor, backs_arousal: Tensor
    ) -> Tensor:
        return ~backs_arousal | super()._leader_wins(first, second, referee, backs_arousal)
