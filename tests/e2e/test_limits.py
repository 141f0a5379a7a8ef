"""The server as users build it: past a limit it refuses under a cap on memory and processor time,
and below one its work grows no faster than the request. The other tests have each limit's edge."""

import json
import re
import resource
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from image_files import image_block, input_image, picture, saved
from scripted import CHAT, MESSAGES, RESPONSES
from serving import HELLO, Server, error_of
from templates import call, parts, tool, turn
from tower_files import VISION
from traffic import chat_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="takes /proc and Valgrind")
MIB = 1 << 20


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return chat_model(tmp_path_factory.mktemp("limits"), "tiny/qwen3")


def peak_memory(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) * 1024


def capped(release, model, seconds):
    """The system ends it past so much processor time."""
    server = Server(release, model, "--ctx", 64, "--cache-disk", 0)
    resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (seconds, seconds))
    return server


def with_schema(schema):
    wanted = {"type": "json_schema", "json_schema": {"schema": schema, "strict": True}}
    return CHAT, {"messages": HELLO, "response_format": wanted}


def names(count, start=""):
    return [f"{start}{i:06}" for i in range(count)]


def functions(count):
    return [{"function": {"name": name}} for name in names(count)]


def twice_over(keyword, values):
    return {"allOf": [{keyword: values}, {keyword: values[::-1]}]}


# ---- Past a limit ----

REFUSED = {
    "patterns that explode": (
        lambda: with_schema({"anyOf": [{"pattern": f"a.{{40}}{i}"} for i in range(99)]}),
        "too complex",
    ),
    "many patterns": (
        lambda: with_schema({"anyOf": [{"pattern": f"a.{{12}}{i}"} for i in range(999)]}),
        "too complex",
    ),
    "alternatives multiplied out": (
        lambda: with_schema(
            {"allOf": [{"anyOf": [{"minimum": i / 7}, {"maximum": 99 + i / 7}]} for i in range(17)]}
        ),
        "too complex",
    ),
    "objects of nulls": (
        lambda: with_schema(twice_over("enum", [dict.fromkeys(names(200_000))])),
        "too large",
    ),
    "lists of nulls": (
        lambda: with_schema(twice_over("enum", [None] * 200_000 + [0] + [1] * 200_000)),
        "too complex",
    ),
    "long values that start alike": (
        lambda: with_schema(twice_over("enum", names(3000, "a" * 5000))),
        "too complex",
    ),
    "long names that start alike": (
        lambda: with_schema({"required": names(5000, "a" * 5000)}),
        "too complex",
    ),
    "a long name in many alternatives": (
        lambda: with_schema(
            {"type": "object", "required": ["a" * 9 * MIB, "b"]}
            | {"oneOf": [{"properties": {"b": {"const": i}}} for i in range(999)]}
        ),
        "too complex",
    ),
    "many tools": (lambda: (CHAT, {"messages": HELLO, "tools": functions(2049)}), "limit is 2048"),
    "many allowed tools": (
        lambda: (
            CHAT,
            {"messages": HELLO, "tools": functions(100_000)}
            | {"tool_choice": {"type": "allowed_tools", "tools": functions(100_000)}},
        ),
        "limit is 2048",
    ),
    "a long name": (
        lambda: (CHAT, {"messages": HELLO, "tools": [tool("a" * 257, "", {})]}),
        "longer than 256",
    ),
    "a long namespace for many tools": (
        lambda: (
            RESPONSES,
            {
                "input": "a",
                "tools": [
                    {"type": "namespace", "name": "a" * MIB}
                    | {"tools": [{"type": "function", "name": "f"}] * 100_000}
                ],
            },
        ),
        "longer than 256",
    ),
    "one long word": (lambda: ("/v1/completions", {"prompt": "a" * 31 * MIB}), "context"),
    "many messages": (lambda: (CHAT, {"messages": HELLO * 300_000}), ""),
    "many values": (lambda: (CHAT, {"messages": [0] * 2 * MIB}), "more than 1048576 values"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_are_cheap(release, model, name):
    request, cause = REFUSED[name]
    with capped(release, model, seconds=15) as server:
        assert cause in error_of(server.request("POST", *request()), 400)["message"]
        assert peak_memory(server) < 1024 * MIB


def test_a_prompt_with_images_that_is_too_long_to_count(release):
    text, file = "\x7f" * (1 << 24), saved(picture())
    said = [input_image(file), {"type": "input_text", "text": text}]
    shown = [image_block(file), *parts(text)]

    def post(path, **body):
        return server.request("POST", path, json.dumps(body, ensure_ascii=False)).data

    with capped(release, VISION / "muse", seconds=60) as server:
        failed = post(RESPONSES, input=[turn("user", said)], stream=True)
        assert b"response.failed" in failed and b"context_length_exceeded" in failed
        refusal = json.loads(post(MESSAGES, messages=[turn("user", shown)]))["error"]["message"]
        assert refusal.startswith("prompt is too long") and "-1 maximum" not in refusal


def test_large_requests_are_parsed_one_at_a_time(release, model):
    body = json.dumps({"tokens": [], "unused": [{}] * 100_000})
    with capped(release, model, seconds=30) as server:
        assert server.request("POST", "/detokenize", body).status == 200
        one = peak_memory(server)
        with ThreadPoolExecutor(12) as pool:
            answers = pool.map(lambda _: server.request("POST", "/detokenize", body), range(12))
            assert {answer.status for answer in answers} == {200}
        assert peak_memory(server) < 2 * one


def test_bodies_past_what_may_be_held_are_refused_and_small_ones_are_not(release, model):
    body = json.dumps({"tokens": [], "unused": " " * 31 * MIB}).encode()
    length = {"Content-Length": str(len(body))}
    with capped(release, model, seconds=30) as server:
        waiting = [server.begin("POST", "/detokenize", body[:-1], length) for _ in range(20)]
        assert server.post("/detokenize", tokens=[]) == {"content": ""}
        assert peak_memory(server) < 640 * MIB
        statuses = []
        for connection in waiting:
            connection.send(body[-1:])
            response = connection.getresponse()
            statuses.append(response.status)
            assert response.status == 200 or b"limit of 512 MiB" in response.read()
            connection.close()
        assert set(statuses) == {200, 429} and statuses.count(200) >= 15
        assert server.request("POST", "/detokenize", body).status == 200


def test_a_request_that_the_system_has_no_memory_for_is_refused(release, model):
    with capped(release, model, seconds=30) as server:
        server.post("/detokenize", tokens=[])
        with open(f"/proc/{server.process.pid}/status") as status:
            data = int(re.search(r"VmData:\s*(\d+)", status.read())[1]) * 1024 + 100 * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (data, data))
        body = {"tokens": [], "unused": [{"a": 1}] * 300_000}
        assert error_of(server.request("POST", "/detokenize", body), 503)["code"] == "out_of_memory"
        assert server.post("/detokenize", tokens=[]) == {"content": ""}


# ---- Below the limits. Each is refused for its length, once all but the model's work is done. ----


def rounds(count):
    used = [turn("assistant", "So.", tool_calls=[call("f", '{"a": 1}')]), turn("tool", "b")]
    return [*HELLO, *used * count]


def tools(count, **more):
    listed = [tool(name, "Does it.", {"a": {"type": "string"}}) for name in names(count)]
    return [entry | {"function": entry["function"] | more} for entry in listed]


def blocks(count):
    use = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": 1}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "b"}
    return [*HELLO, turn("assistant", [use] * count), turn("user", [result] * count)]


def properties(count):
    return {
        "properties": dict.fromkeys(names(count), {"type": "integer"}),
        "required": names(count),
    }


GROWING = {
    "words": lambda n: (CHAT, {"messages": [turn("user", "some words, " * 10 * n)]}),
    "one word": lambda n: ("/v1/completions", {"prompt": "th" * 30 * n}),
    "spaces": lambda n: ("/v1/completions", {"prompt": " " * 100 * n}),
    "parts": lambda n: (CHAT, {"messages": [turn("user", parts(*names(3 * n)))]}),
    "calls": lambda n: (CHAT, {"messages": rounds(n), "tools": tools(1)}),
    "system messages": lambda n: (CHAT, {"messages": [turn("system", "a"), *HELLO] * n}),
    "strict tools": lambda n: (CHAT, {"messages": HELLO, "tools": tools(n // 2, strict=True)}),
    "blocks": lambda n: (MESSAGES, {"messages": blocks(n)}),
    "items": lambda n: (RESPONSES, {"input": HELLO * 2 * n}),
    "properties": lambda n: with_schema(properties(2 * n)),
    "values": lambda n: with_schema({"enum": names(10 * n)}),
}


def test_ten_times_the_request_takes_ten_times_the_instructions(release, model, tmp_path):
    """Callgrind writes out its count as each exchange ends. A heap's logarithm has some room."""
    assert shutil.which("valgrind"), "scripts/test --all installs it"
    counted = tmp_path / "counted"
    counted.write_text(
        f"#!/bin/sh\nexec valgrind -q --tool=callgrind --callgrind-out-file='{tmp_path}/count' "
        f"--dump-before=on_completed '{release}' \"$@\"\n"
    )
    counted.chmod(0o755)
    with Server(counted, model, "--ctx", 2, "--cache-disk", 0, "--max-memory", "99M") as server:
        for make in GROWING.values():
            for size in (100, 1000):
                start = len(server.log)
                assert server.request("POST", *make(size)).status == 400
                server.wait_for(r" 400 in .*(context|too long)", start)
    dumps = (tmp_path / f"count.{i + 1}" for i in range(2 * len(GROWING)))
    counts = [
        int(re.search(r"^totals: (\d+)", dump.read_text(), re.MULTILINE)[1]) for dump in dumps
    ]
    ratios = {name: counts[2 * i + 1] / counts[2 * i] for i, name in enumerate(GROWING)}
    assert max(ratios.values()) < 13, ratios
