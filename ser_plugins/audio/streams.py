"""Cutting a recording of any length into pieces that fit in memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from ser_plugins.audio.samples import SAMPLE_RATE, join

PASSAGE_SECONDS = 120
_LONGEST = PASSAGE_SECONDS * SAMPLE_RATE
_MOMENT = SAMPLE_RATE // 10


def passages(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Regroup a stream into pieces of at most 120 s, cut in pauses, whatever its block sizes."""
    pending: list[np.ndarray] = []
    length = 0
    for block in blocks:
        pending.append(block)
        length += len(block)
        if length > _LONGEST:
            rest = join(pending)
            while len(rest) > _LONGEST:
                passage, rest = np.split(rest, [_quietest_moment(rest)])
                yield passage
            pending, length = [rest], len(rest)
    if length:
        yield join(pending)


def _quietest_moment(samples: np.ndarray) -> int:
    moments = samples[_LONGEST // 2 : _LONGEST].reshape(-1, _MOMENT)
    return _LONGEST // 2 + int(moments.var(axis=1).argmin()) * _MOMENT + _MOMENT // 2
