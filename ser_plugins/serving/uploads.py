"""Labelling uploaded files, one at a time, within the limits."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import Request

from ser_plugins.audio import SAMPLE_RATE, read_header, stream_audio
from ser_plugins.audio.envelope import envelope
from ser_plugins.audio.samples import join
from ser_plugins.errors import ModelError
from ser_plugins.inference.predictor import Predictor
from ser_plugins.serving.answers import Attention, Label, Prediction, Stretch, Timeline
from ser_plugins.serving.limits import Limits

_SLOWEST_DECODING = 30  # Times real time, at the longest upload.
_POINTS = 6000  # Of a waveform, enough for the page to enlarge one stretch.


class Uploads:
    """Audio is decoded only when its turn comes, so a full queue takes little memory."""

    def __init__(self, model: Predictor, limits: Limits) -> None:
        self.model, self.limits = model, limits
        self.worker = ThreadPoolExecutor(1)
        self.attention: Callable[[np.ndarray], dict[str, Any]] | None = None
        self.no_attention: str | None = None
        try:
            self.attention = _attention_reader(model)
        except ModelError as reason:
            self.no_attention = str(reason)

    async def label(self, request: Request, file: BinaryIO, threshold: float) -> Prediction:
        def work(tracks: list[np.ndarray], _: Callable[[], None]) -> Prediction:
            found = self.model.predict(tracks[0], SAMPLE_RATE, threshold=threshold)
            return Prediction(**dict(Label.model_validate(found)))

        return await self._enqueue(request, file, False, work)

    async def timeline(
        self, request: Request, file: BinaryIO, per_channel: bool, explain: bool, **options: Any
    ) -> Timeline:
        def work(tracks: list[np.ndarray], check_client: Callable[[], None]) -> Timeline:
            timeline = Timeline(seconds=len(tracks[0]) / SAMPLE_RATE, stretches=[])
            for found in self.model.timeline(
                tracks, SAMPLE_RATE, per_channel=per_channel, **options
            ):
                check_client()
                stretch = Stretch.model_validate(found)
                if explain and self.attention:
                    first, last = (round(edge * SAMPLE_RATE) for edge in (found.start, found.end))
                    levels = self.attention(tracks[(found.channel or 1) - 1][first:last])
                    stretch.attention = {
                        name: Attention(**a._asdict()) for name, a in levels.items()
                    }
                timeline.stretches.append(stretch)
            if explain:
                outlines = (
                    envelope([track], _POINTS)[0].astype(float).round(3) for track in tracks
                )
                timeline.envelopes = [outline.tolist() for outline in outlines]
            return timeline

        return await self._enqueue(request, file, per_channel, work)

    async def _enqueue(
        self, request: Request, file: BinaryIO, per_channel: bool, work: Callable[..., Any]
    ) -> Any:
        """Queue `work`, unless the header shows too much audio. Skip it if the client has gone."""
        header = await asyncio.to_thread(read_header, file)
        channels = [*range(1, header.channels + 1)] if per_channel else [None]
        self._check_length(header.seconds * len(channels))
        loop = asyncio.get_running_loop()

        def check_client() -> None:
            if asyncio.run_coroutine_threadsafe(request.is_disconnected(), loop).result():
                raise HTTPException(400, "the client has gone")

        def job() -> Any:
            check_client()
            tracks, warning = self._decode(file, channels)
            answer = work(tracks, check_client)
            return answer.model_copy(update={"warning": warning}) if warning else answer

        return await loop.run_in_executor(self.worker, job)

    def _decode(self, file: BinaryIO, channels: list[Any]) -> tuple[list[np.ndarray], str | None]:
        """Check the limits while decoding: a header can be wrong, and a small file hold hours."""
        deadline = time.thread_time() + 1 + self.limits.seconds / _SLOWEST_DECODING
        tracks, length, warning = [], 0, None
        for channel in channels:
            blocks, stream = [], stream_audio(file, channel=channel)
            for block in stream:
                blocks.append(block)
                length += len(block)
                self._check_length(length / SAMPLE_RATE)
                if time.thread_time() > deadline:
                    raise HTTPException(413, "the audio takes too long to decode")
            tracks.append(join(blocks))
            warning = warning or stream.warning
        return tracks, warning

    def _check_length(self, seconds: float) -> None:
        if seconds > self.limits.seconds:
            raise HTTPException(413, f"the audio is past the limit of {self.limits.seconds} s")


def _attention_reader(model: Any) -> Callable[[np.ndarray], dict[str, Any]]:
    if not hasattr(model, "recognizer"):
        raise ModelError(
            "An exported model does not give its attention. Serve its folder to see it."
        )

    from ser_plugins.serving.attention import AttentionReader

    return AttentionReader(model.recognizer)
