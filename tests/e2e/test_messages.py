"""Anthropic's Messages API, through its SDK, with the model's tokens scripted."""

import json

import anthropic
import pytest
from scripted import ASKS_WEATHER, CHAT, MESSAGES, WEATHER, WEATHER_CALLS, ScriptedServer
from serving import HELLO
from templates import call, parts, turn

CONTEXT = 1024
TOOLS = [{"name": "weather", "description": "Looks.", "input_schema": WEATHER}]
THINKING = {"type": "adaptive"}


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("messages"), context=CONTEXT) as running:
        yield running


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, server):
    def ask(messages=HELLO, **fields):
        fields = {"model": "m", "max_tokens": 32000, "messages": messages} | fields
        if not request.param:
            return server.anthropic.messages.create(**fields)
        with server.anthropic.messages.stream(**fields) as events:
            return events.get_final_message()

    return ask


@pytest.mark.parametrize("display", ["summarized", "omitted", "updates", "titles"])
def test_a_tool_round_trip(server, ask, display):
    fields = {"tools": TOOLS, "thinking": THINKING | {"display": display}, "system": "Be brief."}
    uncached = {"extra_body": {"cache_prompt": False}}
    server.say(ASKS_WEATHER, "\n</think>\n\nRain and sun.")
    first = ask(**fields, **uncached)
    prompt = server.prompt_tokens()
    said = server.encode(ASKS_WEATHER)
    thought, text, *calls = first.content
    assert thought.thinking == ("Two cities." if display == "summarized" else "")
    assert (text.text, [each.input for each in calls]) == ("Looking.", WEATHER_CALLS)
    assert (first.stop_reason, first.usage.output_tokens) == ("tool_use", len(said) + 1)
    counted = server.anthropic.messages.count_tokens(model="m", messages=HELLO, **fields)
    assert counted.input_tokens == first.usage.input_tokens == len(prompt)

    answers = [{"type": "tool_result", "tool_use_id": each.id, "content": "Wet."} for each in calls]
    history = [*HELLO, turn("assistant", first.content), turn("user", answers)]
    second = ask(history, **fields, **uncached)
    assert server.prompt_tokens()[: len(prompt + said)] == prompt + said
    assert ([each.text for each in second.content], second.stop_reason) == (
        ["Rain and sun."],
        "end_turn",
    )


def test_the_ends_of_a_reply(server, ask):
    server.say("one two three", "one two three")
    stopped = ask(stop_sequences=["three", "e t", "never"])
    assert (stopped.content[0].text, stopped.stop_reason) == ("on", "stop_sequence")
    assert stopped.stop_sequence == "e t"
    assert ask(max_tokens=2).stop_reason == "max_tokens"
    cut = server.encode("<tool_call>\n<function=weather>\n<parameter=city>\nSan Francis")
    server.say(cut)
    reply = ask(tools=TOOLS, max_tokens=len(cut))
    assert (reply.stop_reason, reply.content[0].name) == ("max_tokens", "weather")


def test_the_order_of_events(server):
    server.say(ASKS_WEATHER)
    events = server.typed_events(MESSAGES, messages=HELLO, tools=TOOLS, thinking=THINKING)
    steps = [(e.get("index"), e.get("delta", {}).get("type", e["type"])) for e in events]
    deltas = [["thinking_delta", "signature_delta"], ["text_delta"], *[["input_json_delta"]] * 2]
    blocks = [["content_block_start", *kinds, "content_block_stop"] for kinds in deltas]
    assert [
        step for step, before in zip(steps, [None, *steps], strict=False) if step != before
    ] == [
        (None, "message_start"),
        *[(index, kind) for index, block in enumerate(blocks) for kind in block],
        (None, "message_delta"),
        (None, "message_stop"),
    ]


def test_a_request_of_claude_code_is_the_same_conversation_as_in_chat(server):
    used = {"type": "tool_use", "id": "t", "name": "weather", "input": {"days": 1.0, "city": "Å"}}
    failed = {"type": "tool_result", "tool_use_id": "t", "content": parts("No."), "is_error": True}
    messages = [
        turn("user", [*parts("One"), parts("two")[0] | {"cache_control": {"type": "ephemeral"}}]),
        turn("assistant", [{"type": "redacted_thinking", "data": "x"}, used]),
        turn("user", [failed, *parts("Again.")]),
        turn("system", "Hurry."),
    ]
    prompts = {
        server.prompt(
            MESSAGES + "?beta=true",
            system=parts(f"x-anthropic-billing-header: cc_version=2; cch={code};", "A.", "B."),
            messages=messages,
            tools=[*TOOLS, {"type": "web_search_20250305", "name": "web_search"}],
            thinking=THINKING,
            output_config={"effort": "medium"},
            context_management={"edits": []},
            metadata={"user_id": "u"},
        )
        for code in ("00000", "1f2e3")
    }
    same = [turn("system", "A.\nB."), turn("user", "One\ntwo")]
    same += [turn("assistant", None, tool_calls=[call("weather", used["input"])])]
    same += [turn("tool", "Error:\nNo."), turn("user", "Again."), turn("system", "Hurry.")]
    function = {"name": "weather", "description": "Looks.", "parameters": WEATHER}
    tools = [{"type": "function", "function": function}]
    assert prompts == {server.prompt(CHAT, messages=same, tools=tools, reasoning_effort="medium")}


def test_thinking_is_off_unless_asked_for_and_a_last_message_is_continued(server):
    closed = "<think>\n\n</think>\n\n"
    assert server.prompt(MESSAGES, messages=HELLO, output_config={"effort": "low"}).endswith(closed)
    begun = [*HELLO, turn("assistant", "It is")]
    assert server.prompt(MESSAGES, messages=begun, thinking=THINKING).endswith(closed + "It is")


def test_an_overflow_has_the_words_that_make_claude_code_compact(server, ask):
    messages = [turn("user", "The code word is plum. " + "filler " * CONTEXT)]
    count = server.anthropic.messages.count_tokens(model="m", messages=messages).input_tokens
    with pytest.raises(anthropic.BadRequestError) as raised:
        ask(messages)
    message = f"prompt is too long: {count} tokens > {CONTEXT} maximum"
    assert raised.value.body == {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": message},
    }


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": None}, "'messages' is required"),
        ({"messages": [], "system": "a"}, "'messages' must not be empty"),
        ({"messages": [1]}, "messages[0]: 'role' is required"),
        ({"messages": [turn("tool", "a")]}, "messages[0]: 'role' must be"),
        ({"messages": [turn("user", {"a": 1})]}, "'content' must be a string or an array"),
        ({"messages": [turn("user", [{"text": "a"}])]}, "content[0]: 'type' is required"),
        ({"messages": [turn("user", [{"type": "tool_result"}])]}, "'tool_use_id' is required"),
        ({"messages": [turn("assistant", [{"type": "tool_use"}])]}, "'id' is required"),
        ({"system": 1}, "'system' must be"),
        ({"tools": [{"input_schema": {}}]}, "tools[0]: 'name' is required"),
        ({"tool_choice": {"type": "tool", "name": "x"}}, "'x' is not one of"),
        ({"thinking": {"type": "maybe"}}, "'thinking': 'type' must be"),
        ({"stop_sequences": [1]}, "'stop_sequences' must be"),
        ({"mcp_servers": [{}]}, "'mcp_servers' is not supported"),
    ],
)
def test_faults_are_named_in_anthropics_shape(server, fields, cause):
    response = server.request("POST", MESSAGES, {"messages": HELLO} | fields)
    body = json.loads(response.data)
    assert (response.status, body["type"]) == (400, "error")
    assert body["error"]["type"] == "invalid_request_error" and cause in body["error"]["message"]


def test_a_shutdown_is_an_error_event_in_each_dialect(drivers, tmp_path):
    body = {"messages": HELLO, "input": "Hello", "stream": True}
    with ScriptedServer(drivers, tmp_path) as server:
        with server.held():
            paths = (MESSAGES, "/v1/responses")
            streams = [server.begin("POST", path, body).getresponse() for path in paths]
            server.process.terminate()
            ends = [stream.read().decode().split("\n\n")[-2] for stream in streams]
        server.process.wait()
    assert ends[0].startswith('event: error\ndata: {"type":"error","error":{"type":"overloaded_')
    assert ends[1].startswith("event: response.failed\n") and "shutting down" in ends[1]
