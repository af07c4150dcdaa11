"""How clips of several corpora count in training."""

from collections import Counter
from pathlib import Path

import pytest

from ser_plugins.corpora import Clip
from ser_plugins.training.weighting import familiar_corpora, label_masks, segment_weights


def clips_of(**corpora):
    return [
        Clip(Path(corpus, label, str(number)), label, corpus=corpus)
        for corpus, counts in corpora.items()
        for label, count in counts.items()
        for number in range(count)
    ]


def totals(clips):
    found = Counter()
    for clip, weight in zip(clips, segment_weights(clips), strict=True):
        found[clip.corpus, clip.label] += weight
    assert found.total() == pytest.approx(len(clips))
    return list(found.values())


def test_each_label_of_each_corpus_counts_alike():
    clips = clips_of(
        big={"angry": 500, "sad": 100}, small={"angry": 40, "sad": 40}, talk={"ok": 70}
    )
    assert totals(clips) == pytest.approx([150] * 5)
    assert totals(clips_of(only={"angry": 5, "sad": 1})) == pytest.approx([3, 3])


def test_a_handful_of_clips_does_not_count_as_a_whole_corpus():
    *_, whole, handful = totals(clips_of(big={"angry": 500, "sad": 500}, few={"sad": 3}))
    assert handful == pytest.approx(whole / 10)


def test_a_corpus_says_nothing_against_a_label_that_it_lacks():
    clips = clips_of(full={"angry": 1, "bored": 1, "sad": 1}, part={"angry": 1, "sad": 1})
    label_mask = label_masks(clips, ["angry", "bored", "sad"])
    assert label_mask == [[True] * 3] * 3 + [[True, False, True]] * 2


def test_a_manifest_for_each_label_still_tells_them_apart():
    clips = clips_of(first={"angry": 1}, second={"sad": 1})
    assert label_masks(clips, ["angry", "sad"]) == [[True, True]] * 2


def test_a_corpus_of_one_label_counts_against_all_others():
    clips = clips_of(acted={"angry": 1, "neutral": 1}, talk={"neutral": 1})
    assert label_masks(clips, ["angry", "neutral"])[-1] == [True, True]


def test_ordinary_speech_is_familiar_only_beside_several_corpora_of_emotions():
    acted, talk = {"angry": 1, "neutral": 1}, {"neutral": 1}
    assert familiar_corpora(clips_of(acted=acted, talk=talk)) == {"acted"}
    assert familiar_corpora(clips_of(a=acted, b=acted, talk=talk)) == {"a", "b", "talk"}
    assert familiar_corpora(clips_of(a={"angry": 1}, talk=talk)) == {"a", "talk"}
