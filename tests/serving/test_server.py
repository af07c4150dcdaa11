import json
import logging
import mimetypes
import socket
import sys
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from ser_plugins.audio import read_audio
from ser_plugins.audio.decoding import Header
from ser_plugins.errors import SettingsError
from ser_plugins.inference import Prediction
from ser_plugins.serving import uploads
from ser_plugins.serving.server import listen
from tests.audio.sounds import RATE, write

FORM = {"Content-Type": "multipart/form-data; boundary=x"}
PART = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'


def post(client, path, content, **options):
    content = content if isinstance(content, bytes) else content.read_bytes()
    return client.post(path, files={"file": ("../a.wav", content)}, **options)


def stream(client, query="sample_rate=16000", **options):
    return connect(f"ws://{client.base_url.netloc.decode()}/stream?{query}", proxy=None, **options)


def begin_upload(client, length, body=PART):
    """A connection that has sent the start of an upload of this length."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
    connection.sendall(f"{head}Content-Type: {FORM['Content-Type']}\r\n\r\n".encode() + body)
    return connection


def fault_of(websocket):
    detail = json.loads(websocket.recv(30))["detail"]
    with pytest.raises(ConnectionClosedError) as closed:
        websocket.recv(30)
    return closed.value.rcvd.code, detail


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Held:
    """A model that answers only once it is let go. Like an exported one, it has no network."""

    def __init__(self):
        self.labels, self.about, self.rating_scales = ["a"], {}, {}
        self.calls, self.let_go = 0, threading.Event()

    def predict(self, *_, **__):
        self.calls += 1
        assert self.let_go.wait(30)
        return Prediction("a", {"a": 1.0})


def test_the_answers_are_those_of_the_model(client, classifier, speech):
    expected = classifier.predict(speech)
    assert post(client, "/predict", speech).json() == {
        "label": expected.label,
        "unfamiliar": expected.unfamiliar,
        "scores": pytest.approx(expected.scores, abs=1e-6),
    }
    assert post(client, "/predict?threshold=1", speech).json()["label"] == "unsure"
    assert post(client, "/timeline", speech).json() == {
        "seconds": len(read_audio(speech)) / RATE,
        "stretches": [
            {"start": s.start, "end": s.end, "channel": None, "label": s.label}
            | {"unfamiliar": s.unfamiliar}
            | {"scores": pytest.approx(s.scores, abs=1e-6)}
            for s in classifier.timeline(speech)
        ],
    }


def test_a_timeline_is_explained_for_the_channel_that_speaks(client, speech, tmp_path):
    call = write(tmp_path / "call.wav", np.outer(read_audio(speech), [0, 1]))
    mono = post(client, "/timeline?explain=true", speech).json()
    both = post(client, "/timeline?explain=true&per_channel=true", call).json()
    assert [max(peaks) for peaks in both["envelopes"]] == [0, 1]
    assert [s["channel"] for s in both["stretches"]] == [2, 2]
    for alone, on_a_channel in zip(mono["stretches"], both["stretches"], strict=True):
        moments = on_a_channel["attention"]["mfcc"]["moments"]
        assert moments == pytest.approx(alone["attention"]["mfcc"]["moments"], abs=0.05)
        assert len(moments) == pytest.approx(25 * (alone["end"] - alone["start"]), abs=1)


def test_a_damaged_upload_is_labelled_with_a_warning(client, classifier, speech):
    cut = speech.read_bytes()[:-40_000]
    warning = classifier.predict(cut).warning
    assert "cut off" in warning
    for route in ("/predict", "/timeline"):
        assert post(client, route, cut).json()["warning"] == warning


@pytest.mark.parametrize(
    ("route", "form", "said"),
    [
        ("/timeline?per-channel=true", {}, "per_channel, smoothing"),
        ("/predict?per_channel=true", {}, "'per_channel' is not understood"),
        ("/predict?threshold=0.1&threshold=0.9", {}, "more than once"),
        ("/predict", {"threshold": "0.9"}, "the options go in the URL"),
    ],
)
def test_no_option_is_ignored(client, speech, route, form, said):
    answer = client.post(route, files={"file": speech.read_bytes()}, data=form)
    assert answer.status_code == 422
    assert said in answer.json()["detail"]


def test_the_pages_scripts_are_scripts_whatever_the_system_says(serve):
    mimetypes.add_type("text/plain", ".js")  # As some programs leave Windows' registry.
    script = serve(Held()).get("/page/main.js")
    assert script.headers["content-type"].startswith("text/javascript")


def test_the_server_describes_itself(client, classifier, serve):
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/model").json()["labels"] == classifier.labels
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) == {"/health", "/model", "/predict", "/timeline"}
    assert "exported" in serve(Held()).get("/model").json()["no_attention"]


def test_32_clients_at_once_get_their_own_answers_and_no_audio_is_kept(
    client, classifier, demo, tmp_path, monkeypatch
):
    large = write(tmp_path / "large.wav", np.zeros(40 * RATE))  # Too large to stay in memory.
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    clips = [clip.path for clip in demo.clips[::8]]
    bad = [b"", b"not audio" * 200_000, clips[0].read_bytes()[:500], b"#EXTM3U\n#EXTINF:1,\na.wav"]
    together = threading.Barrier(32)

    def visit(number):
        together.wait()
        refused = post(client, ("/predict", "/timeline")[number // 16], bad[number % 4])
        return refused, post(client, "/predict", clips[number % 16])

    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(visit, range(32)))
    assert {(refused.status_code, *refused.json()) for refused, _ in answers} == {(400, "detail")}
    expected = [pytest.approx(classifier.predict(clip).scores, abs=1e-6) for clip in clips]
    assert [answer.json()["scores"] for _, answer in answers] == 2 * expected
    assert post(client, "/predict", large).json() == {
        "label": None,
        "scores": {},
        "unfamiliar": False,
    }
    assert list(spool.iterdir()) == []


def test_a_malformed_request_is_the_clients_fault(client, speech):
    assert client.post("/predict", content=speech.read_bytes()).status_code == 422
    assert client.post("/predict", data={"file": str(speech)}).status_code == 422
    assert client.post("/predict", content=b"junk", headers=FORM).status_code == 400
    assert post(client, "/timeline?smoothing=nan", speech).status_code == 422


def test_too_many_bytes_are_refused_stated_or_not(serve):
    client = serve(megabytes=1)
    with begin_upload(client, 10**12, body=b"") as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    unstated = client.post("/predict", content=iter([PART, *[bytes(10**5)] * 11]), headers=FORM)
    assert (unstated.status_code, "1 MB" in unstated.json()["detail"]) == (413, True)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413"):  # It sends all before it reads.
        direct.open(str(client.base_url.join("/predict")), bytes(2 * 10**7))


def test_too_many_seconds_are_refused_stated_or_not(serve, tmp_path, monkeypatch):
    client = serve(seconds=10)
    stereo = write(tmp_path / "stereo.flac", np.zeros((6 * RATE, 2)))
    assert post(client, "/timeline", stereo).status_code == 200
    assert post(client, "/timeline?per_channel=true", stereo).status_code == 413
    monkeypatch.setattr(uploads, "read_header", lambda _: Header(RATE, 1, seconds=0))
    answer = post(client, "/predict", write(tmp_path / "long.flac", np.zeros(60 * RATE)))
    assert (answer.status_code, "limit of 10 s" in answer.json()["detail"]) == (413, True)
    monkeypatch.setattr(time, "thread_time", iter(range(0, 1000, 10)).__next__)
    assert "too long to decode" in post(client, "/predict", stereo).json()["detail"]


def test_a_full_queue_refuses_and_a_client_that_left_costs_nothing(serve, speech):
    client = serve(model := Held(), queue=2)
    body = PART + speech.read_bytes() + b"\r\n--x--\r\n"
    with begin_upload(client, len(body), body) as first:
        eventually(lambda: model.calls)
        with begin_upload(client, len(body), body):
            eventually(lambda: client.post("/predict").status_code == 503)
            assert client.post("/predict").headers["Retry-After"] == "1"
        assert client.get("/health").status_code == 200
        model.let_go.set()
        assert first.recv(12) == b"HTTP/1.1 200"
    eventually(lambda: post(client, "/predict", speech).status_code == 200)
    assert model.calls == 2


def test_a_stalled_or_broken_client_loses_its_place(serve, speech):
    client = serve(queue=1, streams=1, patience=1)
    with begin_upload(client, 1000) as stalled, stream(client) as idle:
        with stream(client) as second:
            assert fault_of(second)[0] == 1013
        assert stalled.recv(12) == b"HTTP/1.1 408"
        assert "stalled" in fault_of(idle)[1]
    begin_upload(client, 1000).close()
    eventually(lambda: post(client, "/predict", speech).status_code == 200)
    with stream(client) as next_one:
        next_one.send("end")
        assert list(next_one) == []


def test_a_stream_may_be_cut_anywhere(client, classifier, speech):
    samples = read_audio(speech)
    direct, data = classifier.stream(RATE), samples.tobytes()
    expected = direct.feed(samples) + direct.close()
    with stream(client, "sample_rate=16000&format=float32") as websocket:
        for first in range(0, len(data), 9999):
            websocket.send(data[first : first + 9999])
        websocket.send("end")
        updates = list(map(json.loads, websocket))
    assert [(u["time"], u["final"], u["scores"]) for u in updates] == [
        (u.time, u.final, pytest.approx(u.scores, abs=1e-6)) for u in expected
    ]


@pytest.mark.parametrize(
    ("query", "message", "reason"),
    [
        ("", None, "sample_rate"),
        ("sample_rate=1", None, "outside 4000"),
        ("sample_rate=16000&channels=0", None, "one channel"),
        ("sample_rate=16000", "hello", "binary"),
        ("sample_rate=16000&format=float32", b"\xff" * 4, "NaN"),
    ],
)
def test_a_bad_stream_is_told_why(client, query, message, reason):
    with stream(client, query) as websocket:
        if message:
            websocket.send(message)
        code, detail = fault_of(websocket)
    assert (code, reason in detail) == (1008, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "other.invalid"}, 403),
        ({"Host": "127.0.0.1.other.invalid"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_another_sites_page_is_refused(client, speech, headers, status):
    assert post(client, "/predict", speech, headers=headers).status_code == status


def test_another_sites_page_gets_no_stream(client):
    with pytest.raises(InvalidStatus, match="403"):
        stream(client, origin="http://other.invalid").close()


def test_a_token_guards_all_but_the_page_and_is_never_logged(serve, speech, caplog, monkeypatch):
    client, bearer = serve(token="s3cret/="), {"Authorization": "Bearer s3cret/="}
    for name in ("uvicorn.error", "uvicorn.access"):
        monkeypatch.setattr(logging.getLogger(name), "handlers", [caplog.handler])
    for path in ("/", "/page/main.js", "/health", "/openapi.json"):
        assert client.get(path).status_code == 200
    assert client.get("/model?token=s3cret/=").status_code == 401
    for wrong in ({}, {"Authorization": "Bearer s3cret"}, {"Authorization": "Bearer é".encode()}):
        assert post(client, "/predict", speech, headers=wrong).status_code == 401
    assert post(client, "/predict", speech, headers=bearer | {"Host": "a.invalid"}).is_success
    with pytest.raises(InvalidStatus, match="403"):
        stream(client, "token=s3cret", subprotocols=["bearer", "wrong"]).close()
    for way in ({"additional_headers": bearer}, {"subprotocols": ["bearer", "s3cret%2f%3d"]}):
        with stream(client, **way) as websocket:
            websocket.send(bytes(RATE))
            assert json.loads(websocket.recv(30))["label"] is None
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "machine.invalid"])
def test_any_other_address_needs_a_token(ser, host, monkeypatch):
    monkeypatch.delenv("SER_TOKEN", raising=False)
    # Binds nothing.
    monkeypatch.setattr(socket, "create_server", lambda address, family: Mock(address=address))
    status, _, err = ser("serve", "--host", host)
    assert (status, "needs SER_TOKEN" in err) == (1, True)
    with pytest.raises(SettingsError, match="the token must be"):
        listen(host, 1, token="")
    assert listen(host, 1, token="s3cret").address == (host, 1)


def test_a_taken_port_and_a_missing_extra_are_named(ser, client, monkeypatch):
    status, _, err = ser("serve", "--port", client.base_url.port)
    assert (status, "cannot listen" in err) == (1, True)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, err = ser("serve")
    assert (status, "`serve` extra" in err) == (1, True)


def test_connections_send_small_answers_at_once():
    with listen("127.0.0.1", 0, None) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
