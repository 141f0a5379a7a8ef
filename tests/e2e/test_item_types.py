"""Every type of item and block that the SDKs know, and some that they do not, in a history."""

import json
from collections.abc import Iterable
from types import UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin

import pytest
from anthropic.types import MessageParam
from anthropic.types.beta import BetaMessageParam
from openai.types.responses import ResponseInputItemParam
from scripted import MESSAGES, RESPONSES, ScriptedServer, history_of, with_result
from serving import HELLO
from templates import parts, turn
from typing_extensions import get_type_hints, is_typeddict

LATER = [turn("assistant", "So."), turn("user", "And?")]
TOOL = {"type": "function", "name": "read", "parameters": {"type": "object"}}
PLAIN = {bool: False, int: 1, float: 1.5, object: {"a": 1}}


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("items"), context=65536) as running:
        yield running


def samples(kind, seen):
    """Values of a type, which between them take each branch of each of its unions.

    An object comes with only its required members, and then with each other one in turn."""
    origin, arguments = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        return objects(kind, seen)
    if origin in (Required, Annotated):
        return samples(arguments[0], seen)
    if origin in (Union, UnionType):
        return [value for each in arguments for value in samples(each, seen)]
    if origin is Literal:
        return list(arguments[:4])
    if origin is dict:
        return [{"a": 1}]
    if isinstance(origin, type) and issubclass(origin, Iterable) and arguments[0] is not bytes:
        return [[value] for value in samples(arguments[0], seen)]
    return ["word"] if kind is str else [PLAIN[kind]] if kind in PLAIN else []


def objects(kind, seen):
    if kind in seen:
        return seen[kind]
    seen[kind] = []
    hints = get_type_hints(kind, include_extras=True)
    choices = {name: samples(hint, seen) for name, hint in hints.items() if name != "cache_control"}
    least = {name: choices[name][0] for name in hints if get_origin(hints[name]) is Required}
    seen[kind] = [least]
    others = (least | {name: value} for name, values in choices.items() for value in values)
    return [least, *(other for other in others if other != least)]


def by_type(values):
    groups = {}
    for value in {json.dumps(each): each for each in values}.values():
        groups.setdefault(value.get("type"), []).append(value)
    return groups


def test_every_item_of_responses_reaches_the_prompt(server):
    def prompt(*items):
        fields = {"tools": [TOOL], "preserve_thinking": True, "max_output_tokens": 1}
        return server.prompt(RESPONSES, input=[*HELLO, *items, *LATER], **fields)

    groups, without = by_type(samples(ResponseInputItemParam, {})), prompt()
    assert [kind for kind, items in groups.items() if prompt(*items) == without] == []
    assert len(groups) > 35


@pytest.mark.parametrize("union", [MessageParam, BetaMessageParam], ids=["stable", "beta"])
def test_every_block_of_messages_reaches_the_prompt(server, union):
    def length(*messages):
        body = {"tools": [{"name": "read", "input_schema": {}}], "preserve_thinking": True}
        return server.post(f"{MESSAGES}/count_tokens", messages=[*HELLO, *messages, *LATER], **body)

    messages = samples(union, {})
    assert length(*(each for each in messages if not isinstance(each.get("content"), list)))
    groups = by_type(
        each["content"][0] for each in messages if isinstance(each.get("content"), list)
    )
    assert len(groups) > 12
    for role in ("user", "assistant", "system"):
        without = length(turn(role, parts("a")))
        for kind, blocks in groups.items():
            is_silent = length(turn(role, [*parts("a"), *blocks])) == without
            assert is_silent == (kind in ("redacted_thinking", "fallback")), (role, kind)


def test_only_encoded_files_are_left_out_of_an_item(server):
    def prompt(output):
        call = {"type": "mcp_call", "id": "m", "name": "read", "output": output}
        return server.prompt(RESPONSES, input=[*HELLO, call, *LATER])

    for text in ("潮は九時に満ちる。" * 30, "[" + "1.5," * 200 + "2]", "data: high tide"):
        assert text in prompt(text)
    assert '"output":"(data left out)"' in prompt("data:image/png;base64,QUJD")


def test_a_hosted_search_leaves_its_query_and_results_but_no_ciphertext(server):
    action = {"type": "search", "query": "tides"}
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action}
    drawn = {"type": "image_generation_call", "id": "ig_1", "result": "QUJD" * 1000}
    prompt = server.prompt(RESPONSES, input=[*HELLO, search, drawn, *LATER])
    assert (
        '<|im_start|>assistant\n[web_search_call {"status":"completed","action":{"type":"search",'
        '"query":"tides"}}]\n[image_generation_call {"result":"(data left out)"}]\nSo.<|im_end|>'
    ) in prompt

    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "tides"}}
    page = {"type": "web_search_result", "title": "Tables", "encrypted_content": "SECRET"}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [page]}
    said = turn("assistant", [*parts("Looking."), use, found, *parts("At ", "nine.")])
    prompt = server.prompt(MESSAGES, messages=[*HELLO, said, *HELLO])
    assert "Looking.\n[server_tool_use " in prompt and "}]\nAt nine.<|im_end|>" in prompt
    assert "tides" in prompt and "Tables" in prompt and "SECRET" not in prompt


def test_a_call_of_a_built_in_tool_is_a_call_with_its_result(server):
    action = {"type": "exec", "command": ["ls"]}
    body = with_result(RESPONSES, "a.txt")
    _, call, result = history_of(body)
    call |= {"name": "local_shell", "arguments": json.dumps({"action": action})}
    built_in = {"type": "local_shell_call", "id": "ls_1", "call_id": "c", "action": action}
    for output in (result, {"type": "local_shell_call_output", "id": "c", "output": "a.txt"}):
        items = [turn("user", "Read it."), built_in, output]
        assert server.prompt(RESPONSES, input=items) == server.prompt(RESPONSES, **body)


def test_the_items_that_only_codex_sends(server):
    content = [{"type": "input_text", "text": "Low at six."}, {"type": "encrypted_content"}]
    told = {"type": "agent_message", "author": "/root/a", "recipient": "/root", "content": content}
    compacted = {"type": "context_compaction", "encrypted_content": "SECRET"}
    prompt = server.prompt(RESPONSES, input=[compacted, turn("assistant", "So."), told])
    assert "user\n[A message from the agent /root/a:]\nLow at six.\n[A text was left out" in prompt
    assert prompt.count("another server encrypted it") == 2 and "SECRET" not in prompt


@pytest.mark.parametrize("path", [RESPONSES, MESSAGES])
def test_a_type_of_the_future_is_shown_by_its_members(server, path):
    novel, line = {"type": "hologram", "depth": 3}, '[hologram {"depth":3}]'
    body = with_result(path, [novel])
    history_of(body).extend([turn("assistant", [novel]), turn("user", [novel])])
    history_of(body).append(novel if path == RESPONSES else turn("system", [novel]))
    assert server.prompt(path, **body).count(line) == 4


def test_a_summary_replaces_what_came_before_it(server):
    summary = {"type": "compaction", "content": "We spoke of tides."}
    failed = turn("assistant", [{"type": "compaction", "content": None}, *parts("Well.")])
    history = [*HELLO, turn("assistant", [*parts("Old."), summary, *parts("So.")]), *HELLO]
    same = [turn("user", "[A summary of the conversation so far:]\nWe spoke of tides.")]
    same += [turn("assistant", "So."), *HELLO, turn("assistant", "Well."), *HELLO]
    assert server.prompt(MESSAGES, system="A.", messages=[*history, failed, *HELLO]) == (
        server.prompt(MESSAGES, system="A.", messages=same)
    )


def test_settings_in_a_history_are_obeyed(server):
    thinking, low = {"thinking": {"type": "adaptive"}}, {"effort": "low"}
    messages = [*HELLO, {"role": "system", "output_config": low}]
    assert server.prompt(MESSAGES, messages=messages, **thinking) == server.prompt(
        MESSAGES, messages=HELLO, output_config=low, **thinking
    )
    items = [*HELLO, {"type": "configuration_update", "reasoning": low}]
    assert server.prompt(RESPONSES, input=items, reasoning={"effort": "high"}) == server.prompt(
        RESPONSES, input=HELLO, reasoning=low
    )
    fleeting = [*HELLO, turn("system", "Hurry.", clear_at="next_user_message")]
    assert "Hurry." in server.prompt(MESSAGES, messages=fleeting)
    assert "Hurry." not in server.prompt(MESSAGES, messages=fleeting + LATER)
