from pathlib import Path

import numpy as np

from ser_plugins.corpora import Clip
from ser_plugins.evaluation.enrolment import score_enrolment, tally_enrolment
from ser_plugins.evaluation.predictions import Predictions


def test_enrolment_clips_are_one_speakers_and_stay_out_of_the_test():
    labels = ["neutral", "sad"]
    clips = [Clip(Path(), label, speaker) for speaker in "ab" for label in labels * 6]
    always_neutral = Predictions(labels, clips, np.tile([1.0, 0.0], (len(clips), 1)))

    def faultless(tested, enrolled):
        assert set(tested).isdisjoint(enrolled)
        assert len({clips[index].speaker for index in [*tested, *enrolled]}) == 1
        return always_neutral.targets[tested]

    scores = score_enrolment([tally_enrolment(always_neutral, faultless), {}])
    expected = {"plain_ua": 0.5, "ua": 1.0}
    assert scores == {"5 clips": expected, "neutral clips": expected}  # 12 clips cannot spare 20
