"""Refusing a request before its body is read: no access, too large, or a full queue."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ser_plugins.serving.access import check_access
from ser_plugins.serving.limits import Limits

_DRAIN_SECONDS = 2  # For which a refused body is read and discarded.


class Slots:
    """A limit on concurrent requests. One too many is refused at once, and does not wait."""

    def __init__(self, count: int) -> None:
        self.free = count

    @contextmanager
    def take(self) -> Iterator[None]:
        if not self.free:
            raise HTTPException(503, "the server is busy: try again soon", {"Retry-After": "1"})
        self.free -= 1
        try:
            yield
        finally:
            self.free += 1


class Guard:
    """ASGI middleware. Every POST is an upload."""

    def __init__(self, app: ASGIApp, limits: Limits, token: str | None) -> None:
        self.app, self.limits, self.token = app, limits, token
        self.queue = Slots(limits.queue)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        try:
            check_access(connection, self.token)
            if scope.get("method") != "POST":
                return await self.app(scope, receive, send)
            self._check_size(int(connection.headers.get("content-length", 0)))
            with self.queue.take():
                await self.app(scope, self._limited(receive), send)
        except HTTPException as refusal:
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})  # The handshake gets a 403.
            else:
                await _refuse(refusal, receive, send)

    def _check_size(self, size: int) -> None:
        if size > self.limits.megabytes * 1e6:
            raise HTTPException(413, f"the upload is past the limit of {self.limits.megabytes} MB")

    def _limited(self, receive: Receive) -> Receive:
        """Enforce the size and time limits while a body arrives: it need not state its length."""
        size = 0
        deadline: float | None = asyncio.get_running_loop().time() + self.limits.patience

        async def limited() -> Message:
            nonlocal size, deadline
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                reason = f"the upload did not arrive within {self.limits.patience} s"
                raise HTTPException(408, reason, {"Connection": "close"}) from None
            size += len(message.get("body", b""))
            self._check_size(size)
            if not message.get("more_body"):
                deadline = None
            return message

        return limited


async def _refuse(refusal: HTTPException, receive: Receive, send: Send) -> None:
    """Answer at once, then drain the body: many clients read only once they have sent it all."""
    answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
    head = {"status": answer.status_code, "headers": answer.raw_headers}
    await send({"type": "http.response.start", **head})
    await send({"type": "http.response.body", "body": answer.body, "more_body": True})
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})
