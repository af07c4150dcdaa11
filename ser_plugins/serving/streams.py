"""Live audio over a WebSocket: PCM in, an update as JSON out."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette import status
from starlette.exceptions import HTTPException
from starlette.websockets import WebSocket, WebSocketDisconnect

from ser_plugins.errors import AudioError, SettingsError
from ser_plugins.inference.predictor import Predictor
from ser_plugins.serving.access import BEARER
from ser_plugins.serving.answers import Update
from ser_plugins.serving.guard import Slots
from ser_plugins.serving.limits import Limits

LARGEST_MESSAGE = 2**20
END = "end"


class StreamOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sample_rate: int
    channels: int = 1
    format: Literal["int16", "float32"] = "int16"
    threshold: float = Field(0.0, ge=0, le=1)


class Streams:
    """Streams share a thread of their own, so that no long upload holds them up."""

    def __init__(self, model: Predictor, limits: Limits) -> None:
        self.model, self.patience = model, limits.patience
        self.slots = Slots(limits.streams)
        self.worker = ThreadPoolExecutor(1)

    async def serve(self, socket: WebSocket) -> None:
        """An error is sent as {"detail": ...} before the close, as HTTP would send it."""
        await socket.accept(BEARER if BEARER in socket.scope["subprotocols"] else None)
        with suppress(WebSocketDisconnect, TimeoutError):
            code, fault = await self._outcome(socket)
            async with asyncio.timeout(self.patience):
                if fault:
                    await socket.send_json({"detail": fault})
                await socket.close(code)

    async def _outcome(self, socket: WebSocket) -> tuple[int, str | None]:
        try:
            with self.slots.take():
                await self._label_audio(
                    socket, StreamOptions.model_validate(dict(socket.query_params))
                )
        except HTTPException as busy:
            return status.WS_1013_TRY_AGAIN_LATER, busy.detail
        except ValidationError as error:
            faults = (f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            return status.WS_1008_POLICY_VIOLATION, "; ".join(faults)
        except (AudioError, SettingsError) as error:
            return status.WS_1008_POLICY_VIOLATION, str(error)
        except TimeoutError:
            return status.WS_1008_POLICY_VIOLATION, f"the stream stalled for {self.patience} s"
        return status.WS_1000_NORMAL_CLOSURE, None

    async def _label_audio(self, socket: WebSocket, options: StreamOptions) -> None:
        rate, channels, kind = options.sample_rate, options.channels, np.dtype(options.format)
        stream = self.model.stream(rate, channels=channels, threshold=options.threshold)
        rest = b""  # A message may end in the middle of a sample.
        while (message := await self._receive(socket)) is not None:
            data = rest + message
            whole = len(data) - len(data) % (kind.itemsize * channels)
            samples, rest = np.frombuffer(data[:whole], kind).reshape(-1, channels), data[whole:]
            for first in range(0, len(samples), rate):  # A second at a time: streams take turns.
                await self._send_updates(socket, stream.feed, samples[first : first + rate])
        await self._send_updates(socket, stream.close)

    async def _receive(self, socket: WebSocket) -> bytes | None:
        message = await asyncio.wait_for(socket.receive(), self.patience)
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        if message.get("text") not in (None, END):
            raise AudioError(f'send audio as binary messages, and then the text "{END}"')
        return message.get("bytes")

    async def _send_updates(self, socket: WebSocket, step: Callable[..., Any], *chunk: Any) -> None:
        for update in await asyncio.wrap_future(self.worker.submit(step, *chunk)):
            text = Update.model_validate(update).model_dump_json()
            await asyncio.wait_for(socket.send_text(text), self.patience)
