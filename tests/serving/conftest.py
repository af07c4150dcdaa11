from contextlib import ExitStack

import pytest
import torch

from ser_plugins import EmotionClassifier
from tests.audio.sounds import talk, write
from tests.servers import serving


@pytest.fixture(scope="module")
def classifier(run):
    """The run's model, with a fusion that has a part in the answer, whichever epoch was kept."""
    model = EmotionClassifier.from_hparams(run.model)
    model.recognizer.share.fill_(0.5)
    torch.manual_seed(0)
    torch.nn.init.normal_(model.recognizer.emotion.weight, std=0.1)
    return model


@pytest.fixture(scope="module")
def client(classifier):
    """A client of a real server on loopback, with the default limits."""
    with serving(classifier) as client:
        yield client


@pytest.fixture
def serve(classifier):
    """`serve(model, token, **limits)`: a client of a server of this test's own."""
    with ExitStack() as stack:
        yield lambda model=classifier, **options: stack.enter_context(serving(model, **options))


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """A file of two phrases."""
    return write(tmp_path_factory.mktemp("speech") / "speech.wav", talk(2, pause=0.6)[0])
