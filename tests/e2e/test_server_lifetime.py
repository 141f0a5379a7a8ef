"""Starting, stopping, queueing and disconnects. Nothing here is timed: the slow requests would
take hours, so a test can only end if they are really stopped."""

import json
import os
import signal
import socket
import subprocess

import pytest
from serving import HELLO, PATIENCE, Server, copy_model, error_of

COMPLETIONS = "/v1/completions"
CONTEXT = 1 << 18
ENDLESS_REPLY = {"prompt": "a", "max_tokens": -1, "ignore_eos": True}
ENDLESS_PREFILL = {"prompt": [1] * (CONTEXT - 1)}
STREAM = {"stream": True}
SHORT_REQUESTS = {
    COMPLETIONS: {"prompt": "Hello, you", "max_tokens": 1},
    "/v1/chat/completions": {"messages": HELLO, "max_tokens": 1},
    "/v1/responses": {"input": HELLO, "max_output_tokens": 1},
    "/v1/messages": {"messages": HELLO, "max_tokens": 1},
}


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    return copy_model(data / "tiny" / "qwen2", tmp_path_factory.mktemp("long") / "m", CONTEXT)


def one_at_a_time(bough, folder):
    return Server(bough, folder, "-c", CONTEXT, "-np", 1)


@pytest.fixture(scope="module")
def server(bough, folder):
    with one_at_a_time(bough, folder) as running:
        yield running


def open_stream(server, body, path=COMPLETIONS):
    """A stream that the engine has accepted. Closing it disconnects."""
    response = server.begin("POST", path, body | STREAM, {"Connection": "close"})
    return response.getresponse()


def assert_free(server):
    assert server.post(COMPLETIONS, prompt="a", max_tokens=1)["usage"]["completion_tokens"] == 1


@pytest.mark.parametrize("body", [ENDLESS_REPLY, ENDLESS_PREFILL], ids=["reply", "prefill"])
def test_a_disconnect_stops_a_stream(server, body):
    start = len(server.log)
    with open_stream(server, body) as stream:
        assert stream.status == 200
    server.wait_for("reply abandoned", start)
    assert_free(server)


def occupy_unstreamed(server, body):
    """Sends an unstreamed request, and returns its connection once it holds the only slot: a small
    request behind it then gets nothing but a keep-alive."""
    connection = server.begin("POST", COMPLETIONS, body)
    while True:
        with open_stream(server, {"prompt": "a", "max_tokens": 1}) as probe:
            if probe.readline() == b": keep-alive\n":
                return connection


@pytest.mark.slow
def test_keep_alives_and_progress_run_on_a_clock_and_a_disconnect_stops_an_unstreamed_prefill(
    server,
):
    start = len(server.log)
    connection = occupy_unstreamed(server, ENDLESS_PREFILL)
    server.wait_for(rf"POST {COMPLETIONS} prefill: [1-9]\d* of {CONTEXT - 1} ", start)
    connection.close()
    server.wait_for(f"prompt {CONTEXT - 1} tokens, reply abandoned after 0", start)
    assert_free(server)


@pytest.mark.parametrize("path", SHORT_REQUESTS)
def test_an_urgent_request_overtakes_an_endless_one(server, path):
    short = SHORT_REQUESTS[path]
    endless = {name: CONTEXT if name.startswith("max_") else short[name] for name in short}
    for slow, urgent in (({}, {"priority": -1}), ({"service_tier": "flex"}, {})):
        start = len(server.log)
        with open_stream(server, endless | slow | {"ignore_eos": True}, path) as stream:
            assert stream.status == 200
            server.post(path, **short, **urgent)
        server.wait_for("reply abandoned", start)


@pytest.mark.parametrize("path", SHORT_REQUESTS)
def test_cache_prompt_false_reads_nothing_from_the_cache(server, path):
    def cached(**fields):
        usage = server.post(path, **SHORT_REQUESTS[path], **fields)["usage"]
        details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
        return details["cached_tokens"] if details else usage["cache_read_input_tokens"]

    cached()
    assert cached(cache_prompt=False) == 0 < cached()


def test_a_full_queue_says_when_to_retry(server):
    streams = [open_stream(server, ENDLESS_REPLY)]
    while streams[-1].status == 200:
        streams.append(open_stream(server, ENDLESS_REPLY))
    refused = streams[-1]
    refused.data = refused.read()
    assert error_of(refused, 429)["code"] == "queue_full"
    for path, body in SHORT_REQUESTS.items():
        for streamed in (False, True):
            refused = server.request("POST", path, body | {"stream": streamed})
            assert refused.status == 429 and int(refused.headers["Retry-After"]) > 0
            assert "queue is full" in json.loads(refused.data)["error"]["message"]
    assert server.request("GET", "/health").status == 200
    start = len(server.log)
    for stream in streams:
        stream.close()
    server.wait_for("reply abandoned", start)
    assert_free(server)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_ends_every_request_cleanly(bough, folder, how):
    with one_at_a_time(bough, folder) as server:
        stream = open_stream(server, ENDLESS_REPLY)
        assert stream.readline().startswith(b"data: ")
        waiting = server.begin("POST", COMPLETIONS, ENDLESS_REPLY)
        unfinished = server.begin("POST", COMPLETIONS, "{", {"Content-Length": "100"})
        idle = server.begin("GET", "/health")
        assert idle.getresponse().status == 200
        server.process.send_signal(how)
        last = stream.read().split(b"data: ")[-1]
        assert json.loads(last)["error"]["message"] == "the server is shutting down"
        assert waiting.getresponse().status == 503
        assert server.process.wait(PATIENCE) == 0
        for connection in (waiting, unfinished, idle):
            connection.close()


def test_the_start_and_each_request_are_logged(server):
    for words in ("model    m (qwen2", "device   cpu", "1 thread", f"context  {CONTEXT} tokens"):
        assert words in server.log
    assert f"ready at http://127.0.0.1:{server.port} " in server.log
    assert "warning" not in server.log
    server.post(COMPLETIONS, prompt=[1] * 7, max_tokens=3, ignore_eos=True)
    server.wait_for(r"POST /v1/completions 200 in \S+ s; prompt 7 tokens at \S+, reply 3 at")


def test_health_is_503_while_the_model_loads(bough, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        endpoint = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "HOME": str(tmp_path)}
        server = Server(bough, "owner/model", wait=False, env=env | {"PATH": os.defpath})
        try:
            for method, path in (("GET", "/health"), ("POST", COMPLETIONS)):
                response = server.request(method, path)
                assert error_of(response, 503)["code"] == "model_loading"
        finally:
            assert server.stop() == -signal.SIGTERM


def test_a_repeated_api_key_adds_to_the_keys(bough, folder):
    with Server(bough, folder, "-c", 64, "--api-key", "one,two", key="three") as server:
        for key, status in {"one": 200, "two": 200, "three": 200, "four": 401}.items():
            assert server.request("GET", "/props", None, {"x-api-key": key}).status == status


def failure_to_start(bough, *options):
    command = [bough, "serve", "-m", "/no/such/model", "--port", "0", *map(str, options)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1 and "Sanitizer" not in result.stderr
    return result.stderr


def test_faults_in_the_options_come_before_the_load(bough, server):
    assert "already in use" in failure_to_start(bough, "--port", server.port)
    assert "http://localhost:3000" in failure_to_start(bough, "--allow-origin", "app.example")
    assert "--allow-host takes" in failure_to_start(bough, "--allow-host", "http://box.lan")
    for key in ("", "two words", "é", "k" * 1025):
        assert "an API key must be" in failure_to_start(bough, "--api-key", key)
    assert "/no/such/model" in failure_to_start(bough)
