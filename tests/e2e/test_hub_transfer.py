"""Downloads over a poor network, from a hub that misbehaves, and with a token."""

import fcntl
import os
import pty
import re
import select
import ssl
import subprocess
import termios
from email.utils import formatdate

import pytest
from hub_mock import (
    EXPIRED_TOKEN,
    PATIENCE,
    REPO,
    TOKEN,
    blob_name,
    ggufs,
    hub_fixture,  # noqa: F401
    noise,
    sharded_model,
    tiny_model,
    user_fixture,  # noqa: F401
    wait_until,
)
from huggingface_hub.utils import WeakFileLock

NAME = "m-Q4_K_M.gguf"
DATA = noise(NAME)
BLOB = blob_name(NAME, DATA)
AT_ONCE = {"Retry-After": 0}


@pytest.fixture(autouse=True)
def published(hub):
    hub.publish({NAME: DATA})


def test_a_dropped_connection_resumes_for_as_long_as_it_advances(hub, user):
    hub.spoil(NAME, cut_at=5_000, times=9, headers=AT_ONCE)
    assert user.pull().read_bytes() == DATA
    assert hub.ranges() == [None] + [f"bytes={5_000 * i}-" for i in range(1, 10)]


def test_a_cut_reply_of_the_api_is_asked_for_again(hub, user):
    hub.spoil("/tree/", cut_at=30)
    assert user.pull().read_bytes() == DATA


def test_a_killed_pull_resumes(hub, user):
    user.kill_a_pull(hub)
    assert user.blobs() == {f"{BLOB}.incomplete": 20_000}
    assert "not complete" in user.fails("resolve", REPO, HF_HUB_OFFLINE="1")
    assert user.pull().read_bytes() == DATA
    assert hub.ranges() == [None, "bytes=20000-"]
    assert user.blobs() == {BLOB: len(DATA)}


def test_a_stalled_connection_is_replaced(hub, user):
    hub.spoil(NAME, hold_at=20_000)
    assert user.pull(HF_HUB_DOWNLOAD_TIMEOUT="1").read_bytes() == DATA
    assert "bytes=20000-" in hub.ranges()


@pytest.mark.parametrize(
    ("partial", "ranges"),
    [
        (b"x" * 100, ["bytes=100-", None]),
        (DATA, []),
        (DATA[::-1], [None]),
        (DATA + b"x", [None]),
    ],
    ids=["wrong", "whole", "whole but wrong", "too long"],
)
def test_a_partial_file_is_kept_only_if_it_is_right(hub, user, partial, ranges):
    (user.folder / "blobs").mkdir(parents=True)
    (user.folder / "blobs" / f"{BLOB}.incomplete").write_bytes(partial)
    assert user.pull().read_bytes() == DATA
    assert hub.ranges() == ranges


@pytest.mark.parametrize(
    "fault",
    [
        {"ignore_range": True},
        {"status": 416},
        {"status": 206, "headers": {"Content-Range": "bytes 7-19/50000"}},
    ],
)
def test_a_server_that_cannot_resume(hub, user, fault):
    hub.spoil(NAME, cut_at=20_000)
    hub.spoil(NAME, **fault)
    assert user.pull().read_bytes() == DATA


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_file_that_fails_its_checksum_gets_no_name(hub, user, name):
    files = tiny_model()
    hub.publish(files)
    hub.spoil(name, body=files[name][::-1], times=3)
    assert f"{name}: the download failed its checksum" in user.fails("pull", REPO)
    assert not list(user.folder.glob(f"snapshots/*/{name}"))
    assert not list(user.folder.glob(f"blobs/{blob_name(name, files[name])}*"))
    assert (user.pull() / name).read_bytes() == files[name]


def test_a_body_of_the_wrong_length(hub, user):
    hub.spoil(NAME, body=DATA + b"more")
    assert "more than the 50000 bytes" in user.fails("pull", REPO)
    hub.spoil(NAME, body=b"short", ignore_range=True, times=99, headers=AT_ONCE)
    assert "only 5 of 50000 bytes" in user.fails("pull", REPO)


@pytest.mark.parametrize(
    ("words", "status", "headers"),
    [
        ("/revision/", 503, {}),
        ("/tree/", 429, {"Retry-After": formatdate(0, usegmt=True)}),
        (NAME, 429, {"RateLimit": '"resolvers";r=0;t=0'}),
        (NAME, 403, {}),  # from the file store: an expired link
    ],
)
def test_a_passing_refusal_is_retried(hub, user, words, status, headers):
    hub.spoil(words, status=status, headers=headers, times=2)
    assert user.pull().read_bytes() == DATA


@pytest.mark.parametrize(
    ("status", "headers", "tries", "words"),
    [
        (401, {}, 1, "set HF_TOKEN"),
        (403, {"X-Error-Code": "GatedRepo"}, 1, "accept its terms"),
        (404, {"X-Error-Message": "No \x1b[2Jrepository"}, 1, "HTTP 404: No ?[2Jrepository"),
        (429, AT_ONCE, 7, "too many requests"),
        (429, {"Retry-After": 3600}, 1, "try again in 3600 seconds"),
        (429, {"RateLimit": '"api";r=0;t=255'}, 1, "try again in 255 seconds"),
        (500, AT_ONCE, 7, "HTTP 500"),
        (200, {}, 1, "the reply is not the hub's"),
        (307, {"Location": f"/api/models/{REPO}/revision/main"}, 11, "more than 10 redirects"),
        (307, {"Location": "file:///no/such/file"}, 1, "not http(s)"),
    ],
)
def test_a_lasting_refusal_is_explained(hub, user, status, headers, tries, words):
    hub.spoil("/revision/", status=status, headers=headers, times=99)
    assert words in user.fails("pull", REPO)
    assert len(hub.requests) == tries
    assert not user.cache.exists()


def test_no_network(hub, user):
    assert "HF_HUB_OFFLINE" in user.fails("pull", REPO, HF_HUB_OFFLINE="TRUE")
    assert "HF_ENDPOINT" in user.fails("pull", REPO, HF_ENDPOINT="127.0.0.1")
    assert not hub.requests
    hub.close()
    endpoint = hub.url.replace("//", "//me:secret@")
    message = user.fails("pull", REPO, HF_ENDPOINT=endpoint)
    assert f"cannot reach {hub.url}" in message and "secret" not in message


def test_a_disk_that_is_too_small_is_noticed_first(hub, user):
    hub.overrides[NAME] = {"size": 10**14}
    assert "needs 100 TB" in user.fails("pull", REPO)
    assert not hub.fetched()


def test_a_failed_write_keeps_what_came_before(hub, user):
    limited = 'trap \'\' XFSZ; ulimit -f 20; exec "$0" pull "$1"'
    user.programs["limited"] = ["bash", "-c", limited, user.bough]
    assert "cannot write" in user.fails("limited", REPO)
    (kept,) = user.partial_sizes()
    assert user.pull().read_bytes() == DATA
    assert hub.ranges() == [None, f"bytes={kept}-"]


@pytest.mark.parametrize("source", ["HF_TOKEN", "HF_TOKEN_PATH", "file"])
def test_the_token_goes_to_the_hub_alone(hub, user, source):
    hub.publish(ggufs(NAME, "a", "b", "c"))
    hub.private, hub.pages_at, hub.renamed["acme/old-name"] = True, hub.store_url, REPO
    path = user.cache.parent / ("token" if source == "file" else "elsewhere")
    path.parent.mkdir(parents=True)
    path.write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    env = {source: TOKEN if source == "HF_TOKEN" else path}
    assert user.pull("acme/old-name", HF_ENDPOINT=hub.url + "/", **env).read_bytes() == DATA
    sent = {(r.server, r.headers["Authorization"]) for r in hub.requests}
    assert sent == {("hub", f"Bearer {TOKEN}"), ("store", None)}
    assert "set HF_TOKEN" in user.fails("pull", REPO, HF_HUB_DISABLE_IMPLICIT_TOKEN="1", **env)


def test_a_public_repository_is_fetched_without_an_expired_token(hub, user):
    assert user.pull(HF_TOKEN=EXPIRED_TOKEN).read_bytes() == DATA
    assert "rejected the token" in user.said and EXPIRED_TOKEN not in user.said
    first, *later = (request.headers["Authorization"] for request in hub.requests)
    assert first == f"Bearer {EXPIRED_TOKEN}" and set(later) == {None}


def test_an_expired_token_is_blamed_for_a_private_repository(hub, user):
    hub.private = True
    assert "may have expired" in user.fails("pull", REPO, HF_TOKEN=EXPIRED_TOKEN)
    assert len(hub.requests) == 2


def test_the_token_is_never_printed(hub, user):
    assert "odd character" in user.fails("pull", REPO, HF_TOKEN=f"{TOKEN}\r\nX-Extra: 1")
    assert not hub.requests
    hub.spoil(
        "/revision/", status=401, headers={"X-Error-Message": f"{TOKEN} has expired"}, times=2
    )
    assert "token in use" in user.fails("pull", REPO, HF_TOKEN=TOKEN)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"path": "../../../out.gguf"}, "unsafe name"),
        ({"path": "a/../../../../out.gguf"}, "unsafe name"),
        ({"path": "/out.gguf"}, "unsafe name"),
        ({"path": "a\0.gguf"}, "unsafe name"),
        ({"path": "a" * 2000 + ".gguf"}, "unsafe name"),
        ({"path": "\x1b[2J.gguf"}, "no GGUF model"),
        ({"path": "\x9b2J.gguf"}, "no GGUF model"),
        ({"lfs": {"oid": "../../" + "a" * 58}}, "bad checksum"),
        ({"lfs": None, "oid": "../../" + "a" * 34}, "bad checksum"),
        ({"lfs": {"oid": "*" * 64}}, "gated"),
        ({"size": -1}, "bad size"),
    ],
)
def test_a_bad_listing_writes_nothing(hub, user, change, words):
    hub.overrides[NAME] = change
    assert words in user.fails("pull", REPO)
    assert not user.home.exists()


def test_a_bad_commit_id_or_shard_name_is_refused(hub, user):
    hub.heads[REPO] = "../../" + "a" * 34
    assert "no valid commit id" in user.fails("pull", REPO)
    assert not user.home.exists()
    index = b'{"weight_map": {"a": "../../../out.safetensors"}}'
    hub.publish(sharded_model() | {"model.safetensors.index.json": index})
    assert "'../../../out.safetensors', which is missing" in user.fails("pull", REPO)
    assert hub.fetched() == ["config.json", "model.safetensors.index.json"]


def test_endless_pages_are_refused(hub, user):
    link = f'</api/models/{REPO}/tree/main>; rel="next"'
    hub.spoil("/tree/", headers={"Link": link}, body=b"[]", times=9999)
    assert "more than 1000 pages" in user.fails("pull", REPO)


def read_terminal_until(terminal, pattern, seen=b""):
    while not re.search(pattern, seen):
        assert select.select([terminal], [], [], PATIENCE)[0], seen
        seen += os.read(terminal, 4096)
    return seen


@pytest.fixture
def terminal():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 70))
    yield ours, theirs
    os.close(ours)
    os.close(theirs)


def test_two_pulls_at_once_fetch_a_file_once(hub, user, terminal):
    first = user.start_held_pull(hub)
    second = user.start("pull", REPO, stderr=terminal[1])
    read_terminal_until(terminal[0], rb"40% of 50.0 kB")
    hub.release.set()
    paths = {process.communicate(timeout=PATIENCE)[0] for process in (first, second)}
    assert (first.returncode, second.returncode, len(paths)) == (0, 0, 1)
    assert hub.ranges() == [None]
    assert user.blobs() == {BLOB: len(DATA)}


def test_the_lock_is_huggingface_hubs(hub, user, terminal):
    lock = user.cache / ".locks" / user.folder.name / f"{BLOB}.lock"
    lock.parent.mkdir(parents=True)
    with WeakFileLock(lock):
        hub.spoil(NAME, hold_at=20_000)
        process = user.start("pull", REPO, stderr=terminal[1])
        read_terminal_until(terminal[0], rb"0% of 50.0 kB")
        assert not hub.fetched()
    wait_until(hub.fetched)
    with lock.open() as held, pytest.raises(BlockingIOError):
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    hub.release.set()
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 0


def test_progress_is_a_bar_on_a_terminal(hub, user, terminal):
    process = user.start_held_pull(hub, stderr=terminal[1])
    bar = rb"\rm-Q4_K_M.gguf \[#+-+\] 40% of 50.0 kB, [\d.]+ k?B/s, \w+ left"
    seen = read_terminal_until(terminal[0], bar)
    hub.release.set()
    seen = read_terminal_until(terminal[0], rb"downloaded m-Q4_K_M.gguf \(50.0 kB\)\r\n", seen)
    process.communicate(timeout=PATIENCE)
    assert max(map(len, seen.replace(b"\x1b[K", b"").split(b"\r"))) < 70


def test_progress_is_plain_lines_elsewhere(hub, user):
    hub.publish({NAME: bytes(12_000_000)})
    user.pull()
    lines = user.said.split("\n")
    assert lines[0] == f"downloading {NAME}: 0% of 12.0 MB"
    assert lines[-2:] == [f"downloaded {NAME} (12.0 MB)", ""]
    assert "\x1b" not in user.said
    user.pull()
    assert user.said == ""


def test_a_certificate_must_be_trusted(hub, user, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "2"]
    request += ["-subj", "/CN=mock", "-addext", "subjectAltName=IP:127.0.0.1"]
    request += ["-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    user.env["HF_ENDPOINT"] = hub.listen("hub", tls)
    assert "cannot trust" in user.fails("pull", REPO)
    assert not hub.requests
    for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        assert user.pull(**{variable: certificate}).read_bytes() == DATA


def test_a_proxy_is_used(hub, user):
    """The mock serves absolute URLs too, so its store can stand in as the proxy."""
    assert user.pull(http_proxy=hub.store_url).read_bytes() == DATA
    assert {(r.server, r.headers["Host"]) for r in hub.requests} == {("store", hub.url[7:])}
    hub.requests.clear()
    user.pull(http_proxy=hub.store_url, no_proxy="127.0.0.1")
    assert {r.server for r in hub.requests} == {"hub"}
