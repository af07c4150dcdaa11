"""Listening on an address."""

import socket

import uvicorn
from starlette.types import ASGIApp

from ser_plugins.errors import SettingsError
from ser_plugins.serving.access import is_loopback
from ser_plugins.serving.streams import LARGEST_MESSAGE


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Bind the port now, so that an error shows before the model is loaded."""
    if token is None and not is_loopback(host):
        raise SettingsError(f"--host {host} is open to others, so it needs SER_TOKEN or --token")
    if token is not None and not (token and all("!" <= letter <= "~" for letter in token)):
        raise SettingsError("the token must be ASCII letters, digits and signs, with no spaces")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: ASGIApp) -> uvicorn.Server:
    """It logs no requests, and inflates no compressed messages."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        ws_max_size=LARGEST_MESSAGE,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
