import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from ser_plugins.corpora import EmoDB
from ser_plugins.corpora.download import RETRIES, Archive
from ser_plugins.errors import DataError
from tests.corpora.trees import load, plant


class Host(SimpleHTTPRequestHandler):
    def do_GET(self):
        faults = self.server.faults
        if "python" in self.headers["User-Agent"].lower():  # as Zenodo does
            self.send_error(403)
        elif not faults:
            super().do_GET()
        elif (fault := faults.pop(0)) == "cut":
            self.send_head().close()
        else:
            self.send_error(fault)


@pytest.fixture
def faults():
    """How the next requests fail: with a status, or "cut" after the headers."""
    return []


@pytest.fixture
def published(faults, tmp_path, monkeypatch):
    """A small EmoDB on a loopback server, and an empty cache."""
    plant(tmp_path / "content", "emodb/wav/03a01Wa.wav", "emodb/wav/08a01Na.wav")
    shutil.make_archive(tmp_path / "emodb", "zip", tmp_path / "content")
    zipped = tmp_path / "emodb.zip"
    handler = partial(Host, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.faults = faults
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        checksum = f"md5:{hashlib.md5(zipped.read_bytes()).hexdigest()}"
        url = f"http://127.0.0.1:{server.server_port}/emodb.zip"
        monkeypatch.setattr(EmoDB, "archive", Archive(url, checksum))
        monkeypatch.setenv("SER_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield zipped
        server.shutdown()


def test_a_corpus_is_downloaded_once(published):
    dataset = load(corpus="emodb")
    assert dataset.labels == ["angry", "neutral"]
    published.unlink()
    assert load(corpus="emodb") == dataset


def test_a_tar_file_is_unpacked_too(published, tmp_path, monkeypatch):
    shutil.make_archive(tmp_path / "emodb", "gztar", tmp_path / "content")
    checksum = hashlib.md5((tmp_path / "emodb.tar.gz").read_bytes()).hexdigest()
    url = EmoDB.archive.url.replace(".zip", ".tar.gz")
    monkeypatch.setattr(EmoDB, "archive", Archive(url, f"md5:{checksum}"))
    assert len(load(corpus="emodb").clips) == 2


def test_a_failed_download_leaves_nothing_in_the_way(published):
    content = published.read_bytes()
    published.write_bytes(content[:-1])
    with pytest.raises(DataError, match="fails its checksum"):
        load(corpus="emodb")
    published.unlink()
    with pytest.raises(DataError, match=r"cannot download emodb.*--data_folder"):
        load(corpus="emodb")
    published.write_bytes(content)
    assert len(load(corpus="emodb").clips) == 2


def test_a_download_is_tried_again(published, faults):
    faults += [503, "cut", 429]
    assert len(load(corpus="emodb").clips) == 2
    assert faults == []


@pytest.mark.parametrize(
    ("fault", "cause"), [(403, "HTTP 403 Forbidden"), ("cut", "the connection failed")]
)
def test_a_lasting_failure_names_its_cause_and_the_address(ser, published, faults, fault, cause):
    faults += [fault] * (1 + RETRIES)
    status, _, err = ser("inspect", "--corpus", "emodb")
    message = err.splitlines()[-1]
    assert (status, faults) == (1, [])
    assert all(part in message for part in (cause, EmoDB.archive.url, "--data_folder"))


def test_a_licensed_corpus_asks_for_a_folder():
    with pytest.raises(DataError, match="iemocap cannot be downloaded"):
        load(corpus="iemocap")
