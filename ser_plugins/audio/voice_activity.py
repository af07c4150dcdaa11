"""Silero VAD on a stream. Its package imports torch, so only its ONNX file is used."""

from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME = 512  # Samples, 32 ms.
_CONTEXT = 64  # Samples of left context that Silero takes with each frame.
_NETWORK = "silero_vad/data/silero_vad_16k_sequence.onnx"
_NO_STATE = dict.fromkeys("hc", np.zeros((1, 1, 128), np.float32))  # Of its LSTM.
_BEFORE, _AFTER = 48, 24  # The frames around a frame that set its gain: 1.5 s and 0.8 s.
_LEVEL = 0.2  # The RMS that the loudest of them is given.
_JUMP = 8  # A rise in level of 18 dB resets the LSTM.


class VoiceActivity:
    """The probability of speech in each frame of one recording, given whole or in steps.

    Silero misses quiet speech, so each frame is scaled by the level around it. It also misses
    shouts, so each frame's frequencies are multiplied by `pitch`. The tempo stays.
    """

    def __init__(self, pitch: float = 0.87) -> None:
        middle = (_CONTEXT + FRAME) // 2
        self._between, index = np.modf(middle + pitch * np.arange(-middle, middle, dtype="f"))
        self._index = index.astype(int)
        self._context = np.zeros(_CONTEXT, np.float32)
        self._levels = np.zeros(_BEFORE, np.float32)
        self._state = _NO_STATE

    def __call__(self, samples: np.ndarray, backwards: bool = False) -> np.ndarray:
        """`backwards` scores the frames of a whole recording from the last to the first."""
        padding = np.zeros(-len(samples) % FRAME, np.float32)
        padded = np.concatenate([self._context, samples, padding], dtype=np.float32)
        self._context = padded[-_CONTEXT:]
        frames = self._lowered(sliding_window_view(padded, _CONTEXT + FRAME)[::FRAME])
        frames -= frames.mean(axis=1, keepdims=True)
        levels = np.sqrt(np.square(frames, dtype=float).mean(axis=1))
        if levels.max() > _JUMP * self._levels.max():  # The LSTM had adapted to amplified noise.
            self._state = _NO_STATE
        levels = np.concatenate([self._levels, levels, np.zeros(_AFTER)])
        self._levels = levels[-_BEFORE - _AFTER : -_AFTER]
        loudest = sliding_window_view(levels, _BEFORE + 1 + _AFTER).max(axis=1, keepdims=True)
        frames *= (_LEVEL / loudest.clip(min=1e-30)).astype(np.float32)
        order = slice(None, None, -1 if backwards else 1)
        inputs = {"input": np.ascontiguousarray(frames[order]), **self._state}
        probabilities, hidden, cell = _session().run(["speech_probs", "hn", "cn"], inputs)
        self._state = {"h": hidden, "c": cell}
        return probabilities.ravel()[order]

    def _lowered(self, frames: np.ndarray) -> np.ndarray:
        left, right = frames.take(self._index, axis=1), frames.take(self._index + 1, axis=1)
        return left + self._between * (right - left)


@cache
def _session() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    path = str(distribution("silero-vad").locate_file(_NETWORK))
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
