"""The embeddings of many recordings, as plain arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO, Self

import numpy as np

from ser_plugins.inference import BadRecording
from ser_plugins.inference.many_timelines import Timeline
from ser_plugins.inference.timeline import Stretch


@dataclass(frozen=True)
class Embeddings:
    """A row for each recording or stretch. Audio that has no path goes by its place in the list.

    NumPy and scikit-learn take it as the array of its `embeddings`.
    """

    embeddings: np.ndarray  # [rows, width]
    paths: list[str]
    starts: list[float] | None  # with `ends`, the stretches' times in seconds
    ends: list[float] | None
    silent: list[str]  # the recordings that have no row, for lack of speech
    errors: dict[str, str]  # those that have none because they could not be read, and why
    warnings: dict[str, str]  # what is missing of those that are damaged

    @classmethod
    def of(cls, recordings: Iterable[Timeline], timed: bool) -> Self:
        rows, paths, silent, errors, warnings = [], [], [], {}, {}
        for number, timeline in enumerate(recordings):
            *results, last = timeline
            path = last.path or str(number)
            if isinstance(last, BadRecording):
                errors[path] = str(last)
                continue
            if last.warning:
                warnings[path] = last.warning
            if last.has_speech:
                rows += [row for row in (*results, last) if not isinstance(row, BadRecording)]
                paths += [path] * (len(results) + 1)
            else:
                silent.append(path)
        vectors = np.array([row.embedding for row in rows] or np.empty((0, 0)), np.float32)
        stretches = [row for row in rows if isinstance(row, Stretch)]
        starts, ends = [s.start for s in stretches], [s.end for s in stretches]
        if not timed:
            return cls(vectors, paths, None, None, silent, errors, warnings)
        return cls(vectors, paths, starts, ends, silent, errors, warnings)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.embeddings, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.embeddings)

    def save(self, file: BinaryIO) -> None:
        """As an .npz that loads without pickle."""
        texts = {"paths": self.paths, "silent": self.silent, "bad": [*self.errors]}
        arrays = {name: np.array(values, str) for name, values in texts.items()}
        if self.starts is not None:
            arrays |= {"starts": np.array(self.starts), "ends": np.array(self.ends)}
        np.savez(file, allow_pickle=False, embeddings=self.embeddings, **arrays)
