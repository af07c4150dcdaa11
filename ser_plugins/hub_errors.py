"""What to tell a user whose model or encoder did not come from the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager

from ser_plugins.errors import ModelError

LOG_IN = "run `hf auth login`, or set HF_TOKEN"


@contextmanager
def hub_errors(subject: str) -> Iterator[None]:
    """Turn a library's failure to fetch or read `subject` into a one-line `ModelError`."""
    try:
        yield
    except Exception as error:  # the client's, its HTTP library's and Xet's share no base class
        raise ModelError(f"cannot load {subject}: {_advice(error) or _summary(error)}") from error


def _advice(error: BaseException) -> str | None:
    """transformers wraps the client's errors in its own, so their causes are read too."""
    from httpx2 import TransportError
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, RepositoryNotFoundError

    if isinstance(error, GatedRepoError):
        return f"it is gated. Ask for access on its page on the hub, then {LOG_IN}"
    if isinstance(error, RepositoryNotFoundError):
        return f"it is neither a folder nor a hub model open to you. If it is private, {LOG_IN}"
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        if status == 401:
            return f"the hub refused the token (HTTP 401): {LOG_IN}"
        if status != 404:  # the client's own message says whether a file or a revision is missing
            return f"the hub answered HTTP {status} {error.response.reason_phrase}"
    if isinstance(error, TransportError):
        return f"the connection to the hub failed ({_summary(error)}). Try again"
    return _advice(error.__cause__) if error.__cause__ else None


def _summary(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
