import numpy as np
import pytest

from ser_plugins.cli import predict_batch
from ser_plugins.inference.predictor import Predictor, read_single_passage, with_outputs
from tests.audio.sounds import RATE, talk, write


class Loudness(Predictor):
    """A model that costs nothing: loud speech is angry, and quiet speech neutral."""

    labels, members, about, can_enrol = ["angry", "neutral"], [], {}, False

    def __init__(self):
        self.passages = self.parallel_runs = 0

    def _run_passage(self, passage):
        self.passages += 1
        peak = np.abs(passage).max()
        return {"embeddings": np.array([[peak, 1 - peak]])}

    def _run_parallel(self, audios, sample_rate):
        self.parallel_runs += 1
        for audio in audios:
            outcome, speech = read_single_passage(audio, sample_rate)
            yield outcome if speech is None else with_outputs(outcome, self._run_passage(speech))

    def _probabilities(self, outputs, voice):
        return outputs["embeddings"]


@pytest.fixture
def model(monkeypatch):
    """`ser predict` uses it too, whichever model is named."""
    model = Loudness()
    monkeypatch.setattr(predict_batch, "load", lambda source: model)
    return model


@pytest.fixture(scope="session")
def speech():
    """Two phrases, near 1 to 2.1 s and 3.1 to 4.3 s. Times 1.8 it is angry, and by 0.4 neutral."""
    return talk(2)[0]


@pytest.fixture
def calls(speech, tmp_path, monkeypatch):
    """The working directory holds calls/: a calm, a bad, a silent, an angry and a mixed file."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "calls"
    write(folder / "a.wav", 0.4 * speech)
    (folder / "b.wav").write_text("no audio")
    write(folder / "c.wav", np.zeros(RATE))
    write(folder / "d é,\n.wav", 1.8 * speech)
    gains = np.where(np.arange(len(speech)) < 2.6 * RATE, 0.4, 1.6)
    write(folder / "may" / "e.wav", gains * speech)
    return sorted(path.relative_to(tmp_path) for path in folder.rglob("*.wav"))
