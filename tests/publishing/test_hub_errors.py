"""A model and a pretrained encoder that do not come from the hub."""

import pytest

from ser_plugins.errors import ModelError
from ser_plugins.inference.location import locate_model
from ser_plugins.levels import Wav2Vec2

NAME = "someone/moods"
LOADERS = {"model": locate_model, "encoder": Wav2Vec2}


@pytest.fixture(params=LOADERS)
def failure(request, hub, tiny_encoder, monkeypatch):
    """`failure()`: the one line with which loading a repository that holds both fails."""
    files = {path.name: path.read_bytes() for path in tiny_encoder.iterdir()}
    hub.add(NAME, files | {"model.json": b"{}"})
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries

    def load():
        with pytest.raises(ModelError, match=f"cannot load the {request.param} '?{NAME}") as caught:
            LOADERS[request.param](NAME)
        (line,) = str(caught.value).splitlines()
        return line

    return load


def test_a_private_repository_says_how_to_log_in(failure, hub):
    hub.private[NAME] = True
    assert "If it is private, run `hf auth login`" in failure()


def test_a_gated_repository_says_how_to_get_access(failure, hub):
    hub.gated.add(NAME)
    assert "Ask for access on its page on the hub, then run `hf auth login`" in failure()


def test_a_download_that_keeps_breaking_off_says_so(failure, hub):
    hub.breaking = "model.safetensors"
    assert "the connection to the hub failed" in failure()


def test_a_refusal_gives_its_status(failure, hub):
    hub.failing = "resolve"
    assert "HTTP 403" in failure()
