import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

from ser_plugins.corpora import Clip
from ser_plugins.ensemble import FirstScheme, SecondScheme, SoftCombination, WeightedVote
from ser_plugins.ensemble.comparison import compare
from ser_plugins.ensemble.vote import class_confidences
from ser_plugins.evaluation.predictions import Predictions
from tests.experts.small import EXPERTS, LABELS

ANGRY, HAPPY, NEUTRAL, SAD = range(4)

# Expert 3 leads, expert 2 is the runner-up, and expert 1 referees.
RECALLS = [
    [0.5, 0.3, 0.1, 0.6],
    [0.6, 0.6, 0.4, 0.8],
    [0.8, 0.5, 0.6, 0.7],
]


@pytest.fixture(scope="module")
def trio(hparams):
    return [hparams(name).call("model", labels=LABELS) for name in EXPERTS]


def opinion(votes):
    return 0.1 + 0.6 * one_hot(torch.as_tensor(votes), 4)


def fitted(rule, members, recalls=RECALLS):
    """On ten clips of each emotion. A member's errors name the other emotion of that arousal."""
    targets = torch.arange(4).repeat_interleave(10)
    right = torch.arange(40)[:, None] % 10 < (10 * torch.tensor(recalls)).round().T[targets]
    rule.connect(members)
    rule.fit(opinion(targets[:, None].where(right, targets[:, None] ^ 1)), targets)
    return rule


def test_confidences_are_recalls_scaled_so_that_the_members_means_add_up_to_one(trio):
    recalls = torch.tensor(RECALLS)
    confidences = fitted(WeightedVote(), trio).confidences
    torch.testing.assert_close(confidences, recalls / recalls.mean(1).sum())


def test_a_class_without_validation_clips_gets_the_members_mean():
    votes, targets = torch.tensor([[0], [1], [0]]), torch.tensor([0, 1, 1])
    assert class_confidences(votes, targets, 3)[0].tolist() == pytest.approx([4 / 3, 2 / 3, 1])


@pytest.mark.parametrize(
    ("votes", "winner", "share"),
    [
        ([SAD, SAD, ANGRY], SAD, 1.4 / 2.2),  # 0.6 + 0.8 against 0.8
        ([NEUTRAL, NEUTRAL, ANGRY], ANGRY, 0.8 / 1.3),  # 0.1 + 0.4 against 0.8
        ([ANGRY, SAD, HAPPY], SAD, 0.8 / 1.8),  # 0.5, 0.8 and 0.5
    ],
)
def test_the_weighted_vote_follows_equation_1(trio, votes, winner, share):
    best = fitted(WeightedVote(), trio)(opinion(votes)).max(0)
    assert (best.indices, best.values.item()) == (winner, pytest.approx(share, abs=1e-3))


def test_a_drawn_vote_goes_to_the_surer_member(trio):
    rule = fitted(WeightedVote(), trio[:2], [[0.5] * 4] * 2)
    assert rule(torch.tensor([[0.4, 0.3, 0.2, 0.1], [0.0, 0.1, 0.0, 0.9]])).argmax() == SAD


# The leader's emotion, the runner-up's, the referee's probabilities, and each scheme's result.
CASES = {
    "1: agreement stands against the referee": (SAD, SAD, [0.9, 0.1, 0, 0], SAD, SAD),
    "2: the referee backs the leader": (HAPPY, ANGRY, [0.2, 0.6, 0.1, 0.1], HAPPY, HAPPY),
    # 0.8 against 0.6 + 0.3
    "2: the referee backs the runner-up": (ANGRY, HAPPY, [0.2, 0.6, 0.1, 0.1], HAPPY, HAPPY),
    # 0.7 against 0.4 + 0.1
    "2: the referee is too weak to help": (SAD, NEUTRAL, [0.1, 0.1, 0.6, 0.2], SAD, SAD),
    # 0.6 + 0.1 against 0.8
    "2: the runner-up outweighs both": (NEUTRAL, SAD, [0.1, 0.1, 0.6, 0.2], SAD, SAD),
    "2: the referee differs on arousal": (ANGRY, HAPPY, [0.1, 0.2, 0.6, 0.1], HAPPY, ANGRY),
    "2: it differs, and backs the leader": (ANGRY, HAPPY, [0.2, 0.1, 0.6, 0.1], ANGRY, ANGRY),
    "3: the leader's arousal": (ANGRY, SAD, [0.1, 0.6, 0.1, 0.2], ANGRY, ANGRY),
    "3: the runner-up's arousal": (ANGRY, SAD, [0.2, 0.1, 0.6, 0.1], SAD, SAD),
    "3: the first stage counts, not the top emotion": (ANGRY, SAD, [0.4, 0, 0.3, 0.3], SAD, SAD),
}


def opinions_of(case):
    leader, runner_up, referee, *_ = case
    return torch.stack([torch.tensor(referee), opinion(runner_up), opinion(leader)])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_schemes_follow_section_3_5(trio, case):
    for scheme, expected in zip((FirstScheme, SecondScheme), case[3:], strict=True):
        assert fitted(scheme(), trio)(opinions_of(case)).tolist() == opinion(expected).tolist()


def test_the_members_order_and_the_batch_change_no_decision(trio):
    batch = torch.stack([opinions_of(case) for case in CASES.values()])
    rule = fitted(SecondScheme(), trio[::-1], RECALLS[::-1])
    decisions = rule(batch.flip(1)[:, None]).argmax(-1)
    assert decisions.tolist() == [[case[4]] for case in CASES.values()]


def test_the_better_of_experts_2_and_3_leads_even_if_expert_1_beats_both(trio):
    rule = fitted(SecondScheme(), trio, [[1.0] * 4, RECALLS[2], RECALLS[1]])
    assert rule(opinion([SAD, ANGRY, HAPPY])).argmax() == ANGRY


def test_the_referees_confidence_is_that_of_its_second_stage(trio):
    targets = torch.arange(4)
    wrong_arousal = 0.2 * one_hot(targets) + 0.8 * one_hot(targets ^ 2)
    rule = FirstScheme()
    rule.connect(trio)
    rule.fit(torch.stack([wrong_arousal, opinion(targets), opinion(targets)], 1), targets)
    torch.testing.assert_close(rule.confidences, torch.full([3, 4], 1 / 3))


def test_the_schemes_take_the_trio_only(trio):
    assert FirstScheme().objection(trio) is None
    for members in (trio[:2], [*trio, trio[0]], [trio[0], trio[1], trio[1]]):
        assert "three experts" in FirstScheme().objection(members)
        assert WeightedVote().objection(members) is None


def test_the_soft_combination_trusts_the_member_that_knows(trio):
    torch.manual_seed(0)
    targets = torch.arange(400) % 4
    skill = torch.tensor([0.0, 2.0, -2.0])[:, None]
    opinions = (torch.randn(400, 3, 4) + skill * one_hot(targets)[:, None]).softmax(-1)
    rule = SoftCombination(significance=0)
    rule.connect(trio)
    rule.fit(opinions, targets)
    # With unit noise, the ideal weight is the member's skill. A contrary member is not inverted.
    assert rule.weights.tolist() == pytest.approx([0, 2, 0], abs=0.3)
    assert (rule(opinions).argmax(1) == opinions[:, 1].argmax(1)).float().mean() > 0.95


def test_the_soft_combination_leaves_out_only_a_member_that_is_clearly_worse(trio):
    torch.manual_seed(0)
    targets = torch.arange(400) % 4
    skill = torch.tensor([2.0, 1.9, 0.8])[:, None]
    opinions = (torch.randn(400, 3, 4) + skill * one_hot(targets)[:, None]).softmax(-1)
    rule = SoftCombination()
    rule.connect(trio)
    rule.fit(opinions, targets)
    assert (rule.weights > 0).tolist() == [True, True, False]


def test_corrections_count_one_sides_errors_that_the_other_avoids():
    clips = [Clip(None, label) for label in LABELS]

    def says(*votes):
        return Predictions(LABELS, clips, np.eye(4)[list(votes)])

    members = {"a": says(0, 1, 0, 0), "b": says(1, 1, 2, 3)}
    table = compare(members, {"vote": says(0, 0, 2, 0)}, "vote")
    assert table["members"]["a"]["corrects"] == {"a": 0, "b": 1}
    assert table["members"]["b"]["corrects"] == {"a": 2, "b": 0}
    assert table["rules"]["vote"]["corrects"] == {"a": 1, "b": 1}
    assert (table["rules"]["vote"]["errors"], table["rules"]["vote"]["ua"]) == (2, 0.5)
