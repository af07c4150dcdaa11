"""Who may use the server."""

import ipaddress
import secrets
from urllib.parse import unquote, urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

BEARER = "bearer"
_PUBLIC = ("/", "/health", "/openapi.json")


def is_loopback(host: str) -> bool:
    """No name is resolved, since DNS rebinding can point any name at this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_access(connection: HTTPConnection, token: str | None) -> None:
    if token is None:
        _check_local(connection.headers.get("host", ""), connection.headers.get("origin"))
        return
    path = connection.scope["path"]
    if connection.scope.get("method") == "GET" and (path in _PUBLIC or path.startswith("/page/")):
        return
    if not secrets.compare_digest(_token_of(connection).encode(), token.encode()):
        reason = "this server needs its token, as `Authorization: Bearer TOKEN`"
        raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})


def _check_local(host: str, origin: str | None) -> None:
    """Any site that the user visits can send requests to loopback, but not forge these headers."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        raise HTTPException(403, "without a token, this server answers only as localhost")
    if origin not in (None, f"http://{host}"):
        raise HTTPException(403, "without a token, this server answers only its own page")


def _token_of(connection: HTTPConnection) -> str:
    """Never from the URL, which logs keep. A browser's WebSocket can send only subprotocols."""
    match connection.scope.get("subprotocols"):
        case [scheme, quoted] if scheme == BEARER:
            return unquote(quoted)
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == BEARER else ""
