"""Shared fixtures: a private cache, a tiny random encoder, and one small trained run."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

if "PYTEST_XDIST_WORKER" in os.environ:  # processes whose threads share cores slow each other
    os.environ.setdefault("OMP_NUM_THREADS", "1")

TINY_WAV2VEC2 = {
    "hidden_size": 16,
    "num_hidden_layers": 6,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def plain_logging():
    """Undo what the command line set up in an earlier test, so that `caplog` gets the log."""
    logger = logging.getLogger("ser_plugins")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `emodb`, `ravdess` and `ravdess-48k`."""
    if not os.environ.get("SER_TEST_DATA"):
        pytest.skip("set SER_TEST_DATA to a folder of real speech")
    return Path(os.environ["SER_TEST_DATA"])


@pytest.fixture(scope="session")
def demo(private_cache):
    """The demo corpus, as a checked dataset."""
    from ser_plugins.corpora import DataOptions, load_dataset

    return load_dataset(DataOptions())


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder with a random wav2vec2 that has the base model's group norm and frame rate."""
    import torch
    from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    Wav2Vec2Model(Wav2Vec2Config(**TINY_WAV2VEC2)).save_pretrained(folder)
    Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def hparams(tiny_encoder):
    """`hparams(name, **options)`: as on the command line, with the tiny encoder and one epoch."""
    from ser_plugins.training.hparams import Hparams

    def load(name="cross_fusion", **options):
        small = {"epochs": 1, "noprogressbar": True}
        if "encoder" in Hparams(name).values:
            small["encoder"] = tiny_encoder
        typed = {
            key: [*map(str, value)] if isinstance(value, list) else str(value)
            for key, value in (small | options).items()
        }
        return Hparams(name, typed)

    return load


@pytest.fixture(scope="session")
def train(hparams, tmp_path_factory):
    """`train(name, **options)`: a finished run's `RunFolder`."""
    from ser_plugins.training import experiment

    def run(name="cross_fusion", **options):
        options.setdefault("output_folder", tmp_path_factory.mktemp("run"))
        return experiment.train(hparams(name, **options))

    return run


@pytest.fixture(scope="session")
def run(train):
    """A holdout run of the default model on the demo corpus. Tests must not change it."""
    return train(epochs=2)


@pytest.fixture(scope="session")
def classifier(run):
    from ser_plugins import EmotionClassifier

    return EmotionClassifier.from_hparams(run.model)


@pytest.fixture
def batch_as_a_gpu(monkeypatch):
    """`batch_as_a_gpu(seconds)`: batch on the CPU from now on, and list the batches' sizes."""
    from ser_plugins.inference import batching
    from ser_plugins.model import Network

    def start(seconds):
        sizes, extract_batch = [], Network.extract_batch

        def counted(network, segments, *names):
            sizes.append(len(segments))
            return extract_batch(network, segments, *names)

        monkeypatch.setattr(batching, "batch_seconds", lambda device: seconds)
        monkeypatch.setattr(Network, "extract_batch", counted)
        return sizes

    return start


@pytest.fixture
def ser(capsys):
    """`ser(*arguments)`: run the command line in this process, and return (status, out, err)."""
    from ser_plugins.cli import main

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out, f"{err}{code}\n") if isinstance(code, str) else (code, out, err)

    return call


@pytest.fixture(scope="session")
def python():
    """`python(*arguments, cwd=..., **environment)`: a fresh process's output. It must succeed."""

    def call(*arguments, cwd=ROOT, **environment):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return call


@pytest.fixture(scope="session")
def write_manifest(tmp_path_factory):
    """`write_manifest(clips)`: the path of a new CSV manifest."""

    def write(clips):
        path = tmp_path_factory.mktemp("manifest") / "clips.csv"
        rows = [f"{clip.path},{clip.label},{clip.speaker},{clip.gender}" for clip in clips]
        path.write_text("\n".join(["path,label,speaker,gender", *rows]))
        return path

    return write


@pytest.fixture(scope="session")
def few_clips(demo, write_manifest):
    """A manifest with one angry and one sad clip from each of four demo speakers."""
    speakers = ("f1", "f2", "m1", "m2")
    chosen = {(clip.speaker, clip.label): clip for clip in demo.clips}
    return write_manifest(chosen[who, label] for who in speakers for label in ("angry", "sad"))
