"""Nothing that one caller sees depends on another caller's text."""

import json
import random

import pytest
from caching import PAGE, message, serve_with_cache
from serving import Server, error_of

SECRET = message(random.Random(1), 150)


def complete(server, prompt, key=None, **fields):
    body = {"prompt": prompt, "max_tokens": 1, "temperature": 0, "ignore_eos": True} | fields
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    response = server.request("POST", "/v1/completions", body, headers)
    assert response.status == 200, response.data
    return json.loads(response.data)["timings"]


def cached(server, key=None, **fields):
    return complete(server, SECRET, key, **fields)["cache_n"]


CALLERS = [
    {},
    {"cache_salt": "a"},
    {"cache_salt": "b"},
    {"cache_salt": "a\0b"},
    {"cache_salt": 'a"user"b'},
    {"cache_salt": "a", "user": "b"},
    {"user": "a"},
    {"safety_identifier": "b"},
    {"user": "a", "safety_identifier": "b"},
]


@pytest.mark.parametrize("name", ["tiny/llama", "families/qwen35"])
def test_each_caller_finds_only_its_own_prompts(bough, data, name):
    with Server(bough, data / name, "--cache-disk", 0) as server:
        assert [cached(server, **caller) for caller in CALLERS] == [0] * len(CALLERS)
        assert all(cached(server, **caller) >= 146 for caller in CALLERS)
        assert cached(server, safety_identifier="a") >= 146
        # A key that the server does not check is whatever the client's form asked for.
        assert cached(server, "any", user=None, cache_salt="") >= 146


def test_keys_keep_callers_apart_on_disk_too(bough, data, tmp_path):
    model, folder = data / "tiny/llama", tmp_path / "prompts"
    with serve_with_cache(bough, folder, model, key="one,two/") as server:
        assert [cached(server, key) for key in ("one", "two/", "one")] == [0, 0, 149]
        for wrong in ("one,two/", "two", "on"):
            response = server.request("GET", "/v1/models", headers={"x-api-key": wrong})
            assert error_of(response, 401)["code"] == "invalid_api_key"
    with serve_with_cache(bough, folder, model, key="three,one") as server:
        assert cached(server, "three") == cached(server, "one", user="x") == 0
        # Of two headers, the one that holds a key counts.
        headers = {"Authorization": "Bearer two/", "x-api-key": "one"}
        body = {"prompt": SECRET, "max_tokens": 1}
        reply = json.loads(server.request("POST", "/v1/completions", body, headers).data)
        assert reply["timings"]["cache_n"] == 2 * PAGE


def test_every_api_is_scoped_but_not_by_claude_codes_user_id(bough, data):
    text = "The quick brown fox jumps over the lazy dog. " * 3
    turns = [{"role": "user", "content": text}]
    with Server(bough, data / "tiny/qwen3", "--cache-disk", 0) as server:

        def chat(**fields):
            reply = server.post("/v1/chat/completions", messages=turns, max_tokens=1, **fields)
            return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

        def responses(**fields):
            reply = server.post("/v1/responses", input=text, max_output_tokens=1, **fields)
            return reply["usage"]["input_tokens_details"]["cached_tokens"]

        def messages(**fields):
            reply = server.post("/v1/messages", messages=turns, max_tokens=1, **fields)
            return reply["usage"]["cache_read_input_tokens"]

        for api in (chat, responses, messages):
            assert api(cache_salt=api.__name__) == 0 < api(cache_salt=api.__name__)
        assert messages(metadata={"user_id": "1"}) == 0 < messages(metadata={"user_id": "2"})
        response = server.request("POST", "/v1/completions", {"prompt": "a", "cache_salt": 1})
        assert "'cache_salt' must be a string" in error_of(response, 400)["message"]
        response = server.request("POST", "/v1/completions", {"prompt": "a", "user": "u" * 4097})
        assert "'user' is longer than 4096 bytes" in error_of(response, 400)["message"]
        body = {"messages": turns, "cache_salt": 1}
        response = server.request("POST", "/v1/messages/count_tokens", body)
        assert response.status == 400 and b"'cache_salt' must be a string" in response.data


def test_a_reply_is_not_drafted_from_another_callers(bough, data):
    """A reply that never repeats a token can be drafted only from an earlier one."""
    fields = {"max_tokens": 120, "repeat_penalty": 100, "repeat_last_n": -1, "presence_penalty": 2}
    with Server(bough, data / "tiny/llama", "--cache-disk", 0) as server:
        accepted = [
            complete(server, [5, 6], cache_salt=salt, **fields).get("draft_n_accepted", 0)
            for salt in "aab"
        ]
    assert accepted[1] > 40 and accepted[0] < 10 and accepted[2] < 10
