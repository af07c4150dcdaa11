import numpy as np
import pytest

from ser_plugins.audio import passages
from tests.audio.sounds import RATE

NOISE = np.random.default_rng(0).standard_normal(300 * RATE, np.float32)


@pytest.mark.parametrize("blocks", [1, 7, 5_000])
def test_cuts_fall_in_pauses_whatever_the_blocks_and_nothing_is_lost(blocks):
    recording = NOISE.copy()
    for pause in (30, 100, 190):
        recording[pause * RATE : pause * RATE + RATE // 5] = 0
    pieces = list(passages(np.array_split(recording, blocks)))
    assert [len(piece) / RATE for piece in pieces] == pytest.approx([100, 90, 110], abs=0.2)
    np.testing.assert_array_equal(np.concatenate(pieces), recording)


@pytest.mark.parametrize(
    ("length", "count"), [(0, 0), (1, 1), (120 * RATE, 1), (120 * RATE + 1, 2)]
)
def test_two_minutes_are_one_piece(length, count):
    assert len(list(passages([NOISE[:length]]))) == count
