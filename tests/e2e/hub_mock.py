"""A stand-in for the Hugging Face hub and its file store, and a user with a cache of their own.

huggingface_hub downloads from the same mock, which holds it to the real API.
"""

import hashlib
import json
import os
import random
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest
from huggingface_hub import constants

TINY = Path(__file__).resolve().parents[1] / "data" / "tiny" / "qwen3"
REPO = "acme/tiny"
TOKEN = "hf_madeUpForTheTests"
EXPIRED_TOKEN = "hf_madeUpAndExpired"
PATIENCE = 60  # seconds; guards against hangs only


def noise(seed, size=50_000):
    return random.Random(seed).randbytes(size)


def ggufs(*names):
    return {name: noise(name) for name in names}


def tiny_model():
    """The files of a safetensors model that Bough runs."""
    names = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    return {name: (TINY / name).read_bytes() for name in names}


def sharded_model():
    shards = ggufs("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
    weight_map = {f"tensor{i}": list(shards)[i % 2] for i in range(5)}
    files = tiny_model() | shards
    del files["model.safetensors"]
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode()}


def git_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def is_lfs(name):
    return name.endswith((".gguf", ".safetensors", ".onnx", ".bin"))


def blob_name(name, data):
    return hashlib.sha256(data).hexdigest() if is_lfs(name) else git_id(data)


def tree_entry(name, data):
    entry = {"type": "file", "path": name, "size": len(data), "oid": git_id(data)}
    if is_lfs(name):
        sha = blob_name(name, data)
        entry["oid"] = git_id(f"pointer to {sha}".encode())
        entry["lfs"] = {"oid": sha, "size": len(data), "pointerSize": 134}
        entry["xetHash"] = sha[::-1]
    return entry


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@dataclass
class Request:
    server: str  # "hub" or "store"
    path: str
    headers: Message


@dataclass
class Fault:
    """Spoils the next `times` replies whose path holds `words`. A redirect is never spoilt."""

    words: str
    times: int = 1
    status: int | None = None
    headers: dict | None = None
    body: bytes | None = None
    cut_at: int | None = None  # hang up after this many bytes of the body
    hold_at: int | None = None  # go silent there, until the hub's `release` is set
    ignore_range: bool = False


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except OSError:  # the client hung up
            self.close_connection = True

    def reply(self, status, body=b"", headers=None, ranged=False):
        hub = self.server.hub
        fault = Fault("") if status == 302 else hub.take_fault(self.path)
        headers = (headers or {}) | (fault.headers or {})
        if fault.status:
            status, body, ranged = fault.status, b"not this time", False
        if fault.body is not None:
            body = fault.body
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if ranged and wanted and not fault.ignore_range:
            start, last = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
            headers["Content-Range"] = f"bytes {start}-{last}/{len(body)}"
            status, body = 206, body[start : last + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        if fault.hold_at is not None:
            self.wfile.write(body[: fault.hold_at])
            hub.release.wait(PATIENCE)
            body = body[fault.hold_at :]
        self.wfile.write(body[: fault.cut_at])
        self.close_connection = fault.cut_at is not None

    def send_tree(self, files, url):
        hub = self.server.hub
        folders = sorted({name.rpartition("/")[0] for name in files} - {""})
        entries = [{"type": "directory", "path": f, "size": 0, "oid": "0" * 40} for f in folders]
        entries += [tree_entry(*item) | hub.overrides.get(item[0], {}) for item in files.items()]
        start = int(parse_qs(url.query).get("cursor", ["0"])[0])
        end = start + hub.page_size
        link = f'<{hub.pages_at or hub.url}{url.path}?recursive=true&cursor={end}>; rel="next"'
        headers = {"Link": link} if end < len(entries) else {}
        self.reply(200, json.dumps(entries[start:end]).encode(), headers)

    def send_file(self, repo, commit, name):
        hub = self.server.hub
        data = hub.commits[commit].get(name)
        if data is None:
            return self.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        etag, headers = f'"{blob_name(name, data)}"', {"X-Repo-Commit": commit}
        if is_lfs(name) and self.server.role == "hub":
            location = f"{hub.store_url}/{repo}/resolve/{commit}/{quote(name)}?signature=1"
            headers |= {"Location": location, "X-Linked-Etag": etag, "X-Linked-Size": len(data)}
            return self.reply(302, headers=headers)
        return self.reply(200, data, headers | {"ETag": etag}, ranged=True)

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.requests.append(Request(self.server.role, unquote(url.path), self.headers))
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(\w+)/(\w+)/?(.*)", url.path)
        repo, action, revision, name = route.groups() if route else [""] * 4
        if repo in hub.renamed:
            return self.reply(302, headers={"Location": self.path.replace(repo, hub.renamed[repo])})
        if self.headers["Authorization"] == f"Bearer {EXPIRED_TOKEN}":
            return self.reply(401, headers={"X-Error-Message": "Invalid credentials"})
        allowed = self.server.role == "store" or self.headers["Authorization"] == f"Bearer {TOKEN}"
        if repo not in hub.heads or (hub.private and not allowed):
            return self.reply(404 if allowed else 401, headers={"X-Error-Code": "RepoNotFound"})
        commit = hub.heads[repo] if revision == "main" else revision
        if action == "revision":
            return self.reply(200, json.dumps({"id": repo, "sha": commit}).encode())
        if action == "tree":
            return self.send_tree(hub.commits[commit], url)
        return self.send_file(repo, commit, unquote(name))

    do_HEAD = do_GET


class Hub:
    def __init__(self):
        self.heads, self.commits, self.renamed = {}, {}, {}
        self.overrides = {}  # file name -> members to change in its tree entry
        self.requests, self.faults, self.servers = [], [], []
        self.page_size, self.pages_at, self.private = 3, None, False
        self.release = threading.Event()
        self.url, self.store_url = self.listen("hub"), self.listen("store")

    def listen(self, role, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        self.release.set()
        while self.servers:
            server = self.servers.pop()
            server.shutdown()
            server.server_close()

    def publish(self, files, repo=REPO):
        commit = git_id(f"{repo} {len(self.commits)}".encode())
        self.heads[repo], self.commits[commit] = commit, files
        return commit

    def spoil(self, words, **how):
        self.faults.append(Fault(words, **how))

    def take_fault(self, path):
        for fault in self.faults:
            if fault.times and fault.words in path:
                fault.times -= 1
                return fault
        return Fault("")

    def fetched(self):
        """The names of the files asked for, in order."""
        paths = [r.path for r in self.requests if r.server == "hub" and "/resolve/" in r.path]
        return [path.split("/", 5)[5] for path in paths]

    def ranges(self):
        return [r.headers["Range"] for r in self.requests if r.server == "store"]


class User:
    """Runs Bough in an empty folder, with a home of its own and the mock as its hub."""

    def __init__(self, bough, drivers, hub, root):
        self.programs = {"resolve": [drivers / "resolve"]}
        self.bough, self.home, self.work = bough, root / "home", root / "work"
        self.work.mkdir()
        self.cache = self.home / ".cache" / "huggingface" / "hub"
        self.folder = self.cache / "models--acme--tiny"
        self.env = {k: v for k, v in os.environ.items() if re.match("PATH$|VK_|.*SAN_OPTIONS", k)}
        self.env |= {"HOME": str(self.home), "HF_ENDPOINT": hub.url}
        self.started = []

    def start(self, command, *arguments, stderr=subprocess.PIPE, **env):
        process = subprocess.Popen(
            [*self.programs.get(command, [self.bough, command]), *map(str, arguments)],
            env=self.env | {name: str(value) for name, value in env.items()},
            cwd=self.work,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
        self.started.append(process)
        return process

    def run(self, *arguments, **env):
        """Returns the standard output of a command that must succeed."""
        process = self.start(*arguments, **env)
        out, self.said = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, self.said
        return out

    def fails(self, *arguments, **env):
        """Returns the message of a command that must fail."""
        process = self.start(*arguments, **env)
        out, said = process.communicate(timeout=PATIENCE)
        self.said, message = said, said[said.rfind("\nbough: ") + 1 :].strip()
        assert (process.returncode, out, message[:7]) == (1, "", "bough: "), said
        assert TOKEN not in said
        return message

    def pull(self, name=REPO, **env):
        return Path(self.run("pull", name, **env).strip())

    def resolve(self, name=REPO, *machine, **env):
        return json.loads(self.run("resolve", name, *machine, **env))

    def listed(self):
        """The models that `list` shows, without its line for the prompt cache."""
        lines = self.run("list").splitlines()
        return dict(line.split(None, 1) for line in lines if not line.startswith("--prompts"))

    def blobs(self):
        return {path.name: path.stat().st_size for path in self.folder.glob("blobs/*")}

    def start_held_pull(self, hub, name=REPO, held="gguf", **options):
        """Starts a pull, and returns once it has 20,000 bytes of the held file and is waiting."""
        hub.spoil(held, hold_at=20_000)
        process = self.start("pull", name, **options)
        wait_until(lambda: self.partial_sizes() == [20_000])
        return process

    def partial_sizes(self):
        try:
            return [path.stat().st_size for path in self.folder.glob("blobs/*.incomplete")]
        except FileNotFoundError:  # renamed meanwhile
            return []

    def kill_a_pull(self, hub, name=REPO, held="gguf"):
        process = self.start_held_pull(hub, name, held)
        process.kill()
        process.communicate()


@pytest.fixture(name="hub")
def hub_fixture():
    hub = Hub()
    yield hub
    hub.close()


@pytest.fixture(name="user")
def user_fixture(bough, drivers, hub, tmp_path):
    user = User(bough, drivers, hub, tmp_path)
    yield user
    for process in user.started:
        if process.poll() is None:
            process.kill()
            process.communicate()


@pytest.fixture(name="library")
def library_fixture(hub, user, monkeypatch):
    """Arguments that aim huggingface_hub at the mock and the user's cache."""
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    file_url = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", file_url)
    return {"repo_id": REPO, "endpoint": hub.url, "cache_dir": user.cache, "token": False}


def contents(cache):
    """Each file, with a link's target, a tree's meaning, or else the bytes."""

    def read(path):
        if path.is_symlink():
            return os.readlink(path)
        if path.name == "CACHEDIR.TAG":
            return path.read_text().splitlines()[0]
        return json.loads(path.read_text()) if path.parent.name == "trees" else path.read_bytes()

    return {str(p.relative_to(cache)): read(p) for p in cache.rglob("*") if not p.is_dir()}
