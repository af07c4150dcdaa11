from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test

from ser_plugins.corpora import Clip
from ser_plugins.errors import DataError
from ser_plugins.evaluation.comparison import FIGURES, compare
from ser_plugins.evaluation.metrics import score
from ser_plugins.evaluation.predictions import Predictions


def clips_of(speakers, each, labels="ab"):
    return [
        Clip(Path(f"/data/{speaker}/{i}.wav"), labels[i % len(labels)], f"s{speaker}")
        for speaker in range(speakers)
        for i in range(each)
    ]


def answers(clips, right):
    """Two classes, each clip answered rightly or not."""
    chosen = (np.array([clip.label == "b" for clip in clips]) + 1 - np.asarray(right, int)) % 2
    return Predictions(["a", "b"], clips, 0.1 + 0.8 * np.eye(2)[chosen])


def random_pair(clips, seed=0):
    random = np.random.default_rng(seed)
    return [Predictions([*"abcd"], clips, random.dirichlet([1] * 4, len(clips))) for _ in "ab"]


def changed(predictions, **fields):
    clips = [
        replace(clip, **{name: value(clip) for name, value in fields.items()})
        for clip in predictions.clips
    ]
    return replace(predictions, clips=clips)


@pytest.mark.parametrize("figure", FIGURES)
def test_figures_are_the_reported_ones_and_p_values_are_those_of_swapping_speakers(figure):
    a, b = random_pair(clips_of(4, 7, "abc"))

    def change(first, second):
        both = np.concatenate([a.probabilities, b.probabilities]).reshape(8, 7, 4)
        of_a, of_b = (replace(a, probabilities=both[i].reshape(-1, 4)) for i in (first, second))
        return score(of_b)[figure] - score(of_a)[figure]

    exact = permutation_test((np.arange(4), np.arange(4, 8)), change, permutation_type="samples")
    found = compare(a, b).figures[figure]
    assert (found.a, found.b) == pytest.approx((score(a)[figure], score(b)[figure]))
    assert (found.change, found.p_value) == pytest.approx((exact.statistic, exact.pvalue))


def simulate(speakers, gain, trials):
    """Speakers differ in how hard they are, and in which model suits them."""
    random, clips = np.random.default_rng(0), clips_of(speakers, 30)
    for _ in range(trials):
        ease, suits = random.uniform(0.5, 0.6, speakers), random.uniform(-0.25, 0.25, speakers)
        rates = ease.repeat(30), (ease + suits + gain).repeat(30)
        yield [answers(clips, random.random(len(clips)) < rate) for rate in rates]


def test_equal_models_differ_one_time_in_twenty_where_a_test_by_clip_errs_far_more():
    pairs = list(simulate(10, gain=0, trials=200))
    assert 3 <= sum(compare(a, b).figures["ua"].significant for a, b in pairs) <= 16
    gained_and_lost = [(b.correct[~a.correct].sum(), a.correct[~b.correct].sum()) for a, b in pairs]
    assert sum(binomtest(up, up + down).pvalue <= 0.05 for up, down in gained_and_lost) > 30


def test_a_real_gain_is_found_and_lies_in_the_interval():
    found = [compare(a, b).figures["ua"] for a, b in simulate(24, gain=0.15, trials=60)]
    assert sum(each.significant for each in found) >= 52
    assert sum(each.interval[0] <= 0.15 <= each.interval[1] for each in found) >= 54
    assert np.mean([np.diff(each.interval) for each in found]) < 0.18


@pytest.mark.parametrize("seed", range(5))
def test_an_interval_holds_its_change_and_leaves_out_zero_just_when_the_test_rejects(seed):
    found = compare(*random_pair(clips_of(7 + 3 * seed, 9, "abc"), seed))
    for each in (*found.figures.values(), *found.recalls.values()):
        low, high = each.interval
        assert low <= each.change <= high and each.significant == (low > 0 or high < 0)


@pytest.mark.parametrize(("speakers", "p_value"), [(2, 0.5), (5, 0.0625), (6, 0.03125)])
def test_it_says_when_speakers_are_too_few_for_any_result(speakers, p_value):
    clips = clips_of(speakers, 20)
    pair = answers(clips, [0] * len(clips)), answers(clips, [1] * len(clips))
    found = compare(*pair)
    assert found.figures["ua"] == (0, 1, None if speakers < 6 else pytest.approx((1, 1)), p_value)
    assert found.too_few == any("Too few speakers" in n for n in found.notes) == (speakers < 6)
    assert compare(*pair, by_speaker=False).figures["ua"].significant


def test_only_the_class_that_changed_has_moved():
    clips = clips_of(10, 8)
    found = compare(answers(clips, [c.label == "a" for c in clips]), answers(clips, [1] * 80))
    assert (found.moved, found.notes) == (["b"], [])
    assert found.recalls["a"] == (1, 1, (0, 0), 1)


@pytest.mark.parametrize(
    ("fields", "paired_by", "units"),
    [
        ({"speaker": lambda c: None}, "clips", 24),
        ({"speaker": lambda c: "only"}, "clips", 24),
        ({"speaker": lambda c: c.speaker.strip("s0")}, "speakers and recordings", 9),
        ({"speaker": lambda c: None, "path": lambda c: c.path.parent}, "recordings", 6),
        ({"speaker": lambda c: None, "path": lambda c: Path("call.wav")}, "clips", 24),
    ],
)
def test_without_speakers_it_says_what_it_paired_by(fields, paired_by, units):
    found = compare(*(changed(side, **fields) for side in random_pair(clips_of(6, 4))))
    assert (found.paired_by, found.units) == (paired_by, units)
    assert f"paired by {paired_by}, not by speaker" in found.notes[0]


def test_speakers_that_only_one_side_knows_are_used():
    a, b = random_pair(clips_of(6, 4))
    found = compare(changed(a, speaker=lambda clip: None), b)
    assert found.figures == compare(a, b).figures and "disagree on the speakers" in found.notes[0]


def test_the_order_of_clips_and_labels_does_not_matter_and_an_extra_label_is_noted():
    a, b = random_pair(clips_of(7, 6, "abc"))
    other = Predictions([*"ecba"], b.clips[::-1], b.probabilities[::-1, ::-1])
    found = compare(a, other)
    assert found.figures["ua"] == compare(a, b).figures["ua"]
    assert found.notes == ["Only one of the models can answer d, e."]


def test_moved_clips_are_matched_by_name_or_else_by_audio():
    a, b = random_pair(clips_of(7, 6))
    moved = changed(b, path=lambda c: Path(str(c.path).replace("/data", "D:/x").replace("/", "\\")))
    found = compare(a, moved)
    assert found.figures == compare(a, b).figures and "matched by name" in found.notes[0]
    a, b = (changed(side, digest=lambda clip: str(clip.path)) for side in (a, b))
    assert compare(a, changed(b, path=lambda clip: Path("renamed.wav"))) == compare(a, b)
    with pytest.raises(DataError, match="same path but other audio"):
        compare(a, changed(b, digest=lambda clip: f"new {clip.digest}"))


def test_other_clips_are_refused_with_how_they_differ():
    a, b = random_pair(clips_of(2, 3))
    fewer = Predictions(b.labels, b.clips[1:], b.probabilities[1:])
    with pytest.raises(DataError, match=r"5 in both; 1 only in A, such as .data.0.0.wav$"):
        compare(a, fewer)
    with pytest.raises(DataError, match=r"6 only in B, such as .*0.wav from 1.5 s"):
        compare(a, changed(b, start=lambda clip: 1.5))
    with pytest.raises(DataError, match=r"2 with another label, .*1.wav, which is b in A and a in"):
        compare(a, changed(b, label=lambda clip: "a"))


def test_many_clips_swapped_in_blocks_give_the_paired_binomial_interval():
    clips = [replace(clip, speaker=None) for clip in clips_of(1, 5000)]
    right = np.random.default_rng(0).random((2, 5000)) < [[0.7], [0.72]]
    found = compare(*(answers(clips, each) for each in right)).figures["wa"]
    margin = 1.96 * np.diff(right.astype(int), axis=0).std() / 5000**0.5
    assert found.interval == pytest.approx(found.change + np.array([-margin, margin]), abs=0.002)
