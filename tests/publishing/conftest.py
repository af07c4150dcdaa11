"""A hub on loopback, with those routes of the real one's HTTP API that the client calls."""

import base64
import hashlib
import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import ModelCard, constants, get_session

TOKEN = "hf_loopback"
REPO = r"(?P<repo>[^/]+/[^/]+)"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private, self.commits, self.blobs = {}, {}, {}
        self.received = []  # every request: its line and headers, then its body
        self.failing = None  # the name of a route that is to fail
        self.gated = set()  # repositories whose files need a token
        self.breaking = None  # the name of a file whose download always breaks off

    def add(self, repo, files, private=False):
        """Commit `files`, to a new repository if need be, and return the commit's hash."""
        self.private.setdefault(repo, private)
        history = self.commits.setdefault(repo, {})
        sha = hashlib.sha1(f"{repo} {len(history)}".encode()).hexdigest()
        history[sha] = history["main"] = (sha, history.get("main", ("", {}))[1] | files)
        return sha

    def files(self, repo):
        return self.commits[repo]["main"][1]


def oid(content):
    return hashlib.sha256(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    ROUTES = (
        ("POST /api/repos/create", "create"),
        ("POST /api/validate-yaml", "validate"),
        (f"POST /api/models/{REPO}/preupload/main", "preupload"),
        (f"POST /{REPO}.git/info/lfs/objects/batch", "batch"),
        ("PUT /storage/(?P<name>.*)", "store"),
        (f"POST /api/models/{REPO}/commit/main", "commit"),
        (f"GET /api/models/{REPO}(/revision/(?P<revision>.*))?", "info"),
        (f"GET /api/models/{REPO}/tree/(?P<revision>.*)", "tree"),
        (f"(GET|HEAD) /{REPO}/resolve/(?P<revision>[^/]+)/(?P<name>.*)", "resolve"),
    )

    def do_GET(self):
        hub = self.server
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.received.append(f"{self.requestline}\n{self.headers}".encode() + self.body)
        line = f"{self.command} {unquote(urlsplit(self.path).path)}"
        matches = ((re.fullmatch(pattern, line), route) for pattern, route in self.ROUTES)
        match, route = next((pair for pair in matches if pair[0]), (None, None))
        if match is None:
            return self.reply({"error": "no such route"}, 404)
        self.named = match.groupdict()
        self.repo, revision = self.named.get("repo"), self.named.get("revision") or "main"
        known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if route == hub.failing:
            return self.reply({"error": "Storage limit reached"}, 403)
        if self.command == "POST" and not known:
            return self.reply({"error": "Invalid username or password."}, 401)
        if route == "resolve" and self.repo in hub.gated and not known:
            return self.reply({"error": "Access is restricted"}, 401, {"X-Error-Code": "GatedRepo"})
        if self.repo:
            if self.repo not in hub.commits or (hub.private[self.repo] and not known):
                return self.missing("RepoNotFound")
            if revision not in hub.commits[self.repo]:
                return self.missing("RevisionNotFound")
            self.sha, self.files = hub.commits[self.repo][revision]
        return getattr(self, route)(hub)

    do_HEAD = do_POST = do_PUT = do_GET

    def create(self, hub):
        asked = json.loads(self.body)
        repo = f"{asked['organization']}/{asked['name']}"
        status = 409 if repo in hub.commits else 200
        if status == 200:
            private = asked.get("private") or asked.get("visibility") == "private"
            hub.add(repo, {".gitattributes": b"*.safetensors filter=lfs"}, private)
        self.reply({"url": f"{hub.url}/{repo}"}, status)

    def validate(self, hub):
        assert ModelCard(json.loads(self.body)["content"]).data.pipeline_tag
        self.reply({"errors": [], "warnings": []})

    def preupload(self, hub):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
        files = [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]
        self.reply({"files": files})

    def batch(self, hub):
        objects = json.loads(self.body)["objects"]
        for item in objects:
            item["actions"] = {"upload": {"href": f"{hub.url}/storage/{item['oid']}"}}
        self.reply({"transfer": "basic", "objects": objects})

    def store(self, hub):
        hub.blobs[oid(self.body)] = self.body
        self.reply({})

    def commit(self, hub):
        files = {}
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = hub.blobs[value["oid"]]
        sha = hub.add(self.repo, files)
        self.reply({"commitOid": sha, "commitUrl": f"{hub.url}/{self.repo}/commit/{sha}"})

    def info(self, hub):
        about = {"id": self.repo, "sha": self.sha, "private": hub.private[self.repo]}
        self.reply(about | {"siblings": [{"rfilename": name} for name in self.files]})

    def tree(self, hub):
        files = self.files.items()
        self.reply([{"type": "file", "path": n, "size": len(c), "oid": oid(c)} for n, c in files])

    def resolve(self, hub):
        if (content := self.files.get(self.named["name"])) is None:
            return self.missing("EntryNotFound")
        headers = {"ETag": f'"{oid(content)}"', "X-Repo-Commit": self.sha}
        sent = b"" if self.named["name"] == hub.breaking else content
        return self.reply(sent, 200, headers | {"Content-Length": len(content)})

    def missing(self, code):
        self.reply({"error": code}, 404, {"X-Error-Code": code})

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        kind = {} if isinstance(content, bytes) else {"Content-Type": "application/json"}
        for name, value in {"Content-Length": len(body), **kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Points the real client at a new, empty hub. A request for any other address is not sent."""

    def stay_on_loopback(request):
        if not str(request.url).startswith(f"{server.url}/"):
            pytest.fail(f"a request for {request.url}")

    with Hub() as server:
        settings = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_TOKEN_PATH": str(tmp_path / "no token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_XET": True,  # this hub takes large files by Git LFS
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it keeps its first endpoint
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
        hooks = get_session().event_hooks
        monkeypatch.setitem(hooks, "request", [stay_on_loopback, *hooks["request"]])
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def model_with(run, tmp_path):
    """`model_with(**about)`: a copy of the run's model, with those entries in its `about`."""

    def copy(**about):
        folder = shutil.copytree(run.model, tmp_path / "model", dirs_exist_ok=True)
        description = json.loads((folder / "model.json").read_text())
        description["about"] |= about
        (folder / "model.json").write_text(json.dumps(description))
        return folder

    return copy
