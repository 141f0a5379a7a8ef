"""Schemas with thousands of alternatives: each gives a valid reply, or a 400 before it starts."""

import json
import random

import pytest
from matching import Matcher, check_reply, validator
from schemas import INTEGER, closed
from scripted import CHAT, TAGGED
from serving import HELLO, Server, copy_model, error_of


def words(count):
    rng = random.Random(1)
    return [f"{''.join(rng.choices('abcdefghijklmnopqrstuvwxyz', k=6))}{i}" for i in range(count)]


@pytest.fixture(scope="module")
def server(release, smollm):
    """A real vocabulary, since the cost of a mask grows with it."""
    with Server(release, smollm, "-c", 256, "--cache-disk", 0) as running:
        yield running


def ask(server, schema, **fields):
    body = {"prompt": "Pick one:", "json_schema": schema, "max_tokens": 200} | fields
    return server.request("POST", "/v1/completions", body)


WIDE = {
    "an enum": lambda: {"enum": words(15_000)},
    "an enum with a long common start": lambda: {"enum": [f"a/b/c/{w}" for w in words(100_000)]},
    "constants": lambda: {"anyOf": [{"const": word} for word in words(15_000)]},
    "optional properties": lambda: {
        "properties": {word: {"type": "boolean"} for word in words(15_000)},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    },
    "tagged objects": lambda: {
        "anyOf": [closed(["kind"], kind={"const": word}) for word in words(3000)]
    },
    "lengths": lambda: {"anyOf": [{"type": "string", "maxLength": 1 + i % 9} for i in range(9000)]},
    "patterns": lambda: {
        "anyOf": [{"type": "string", "pattern": f"^[a-z ]{{1,8}}{i}$"} for i in range(1500)]
    },
}


@pytest.mark.parametrize("name", WIDE)
def test_a_wide_schema_gives_a_valid_reply(server, name):
    """The white space before a property's value opens every alternative again at each byte."""
    schema = closed(["pick"], pick=WIDE[name]())
    response = ask(server, schema, seed=1, temperature=2, top_p=0.99)
    assert response.status == 200, response.data
    [choice] = json.loads(response.data)["choices"]
    assert choice["finish_reason"] == "stop"
    validator(schema).validate(json.loads(choice["text"]))


def test_a_schema_too_wide_to_follow_is_refused_before_a_stream_starts(server):
    schema = {"properties": dict.fromkeys(words(60_000), True), "additionalProperties": False}
    assert "too many" in error_of(ask(server, schema, stream=True), 400)["message"]


def test_many_strict_tools_are_as_wide_as_one(release, data, tmp_path):
    """The template lists only the first, so that the prompt fits."""
    template = "{% set tools = (tools or [])[:1] %}" + TAGGED.read_text()
    model = copy_model(data / "tiny" / "qwen3", tmp_path / "model", 4096, template)
    schema = closed([], **dict.fromkeys(words(30), INTEGER)) | {"maxProperties": 1}
    functions = [{"name": name, "parameters": schema, "strict": True} for name in words(1000)]
    tools = [{"type": "function", "function": function} for function in functions]
    with Server(release, model, "--cache-disk", 0) as server:
        once = {"tool_choice": "required", "parallel_tool_calls": False, "enable_thinking": False}
        reply = server.post(CHAT, messages=HELLO, tools=tools, seed=1, temperature=2, **once)
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert call["function"]["name"] in words(1000)
    check_reply(schema, call["function"]["arguments"])


@pytest.mark.parametrize("bare", [False, True])
def test_shared_prefixes_allow_exactly_the_listed_values(drivers, data, bare):
    rng = random.Random(1)
    texts = {"".join(rng.choices("abé", k=rng.randrange(6))) for _ in range(300)}
    texts |= {"a" * count + end for count in range(90) for end in ("", "b")}
    listed = [*rng.choices(sorted(texts), k=400), 1, 12, 120, True]
    values = [*sorted(texts), 1, 12, 120, 2, 121, True, False]
    spelled = [
        v if bare and isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values
    ]
    grammar = ["json", {"enum": listed}]
    if bare:
        grammar = ["parameters", closed(["p"], p={"enum": listed})]
        spelled = [f"<parameter=p>\n{text}\n</parameter>\n" for text in spelled]
    with Matcher(drivers, data / "tiny" / "llama") as matcher:
        assert matcher.accepts(grammar, spelled) == [value in listed for value in values]
