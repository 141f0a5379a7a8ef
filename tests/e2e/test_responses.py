"""OpenAI's Responses API, through its SDK, with the model's tokens scripted."""

import json
import re
from functools import partial

import openai
import pytest
from scripted import (
    ASKS_WEATHER,
    CHAT,
    RESPONSES,
    WEATHER,
    WEATHER_CALLS,
    ScriptedServer,
    xml_call,
)
from serving import HELLO, error_of
from templates import turn

CONTEXT = 1024
TOOL = {"type": "function", "name": "weather", "parameters": WEATHER, "strict": False}
UNCACHED = {"extra_body": {"cache_prompt": False}}


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("responses"), context=CONTEXT) as running:
        yield running


def check_stream(events):
    """Events are numbered, items do not overlap, and deltas join up to them. Gives the response."""
    assert [event.sequence_number for event in events] == list(range(len(events)))
    created, _, *middle, last = events
    assert (created.type, last.type) == ("response.created", f"response.{last.response.status}")
    indexes = [event.output_index for event in middle]
    assert indexes == sorted(indexes)
    for index, item in enumerate(last.response.output):
        first, *inner, done = (event for event in middle if event.output_index == index)
        assert (first.type, done.item) == ("response.output_item.added", item)
        assert {event.item_id for event in inner} == {first.item.id} == {item.id}
        field = {"function_call": "arguments", "custom_tool_call": "input"}.get(item.type)
        text = getattr(item, field) if field else item.content[0].text
        assert "".join(event.delta for event in inner if event.type.endswith(".delta")) == text
    return last.response


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, server):
    def ask(items=HELLO, **fields):
        reply = server.client.responses.create(
            model="m", input=items, stream=request.param, **fields
        )
        return check_stream(list(reply)) if request.param else reply

    return ask


def assert_goes_back(server, ask, said, output, kinds, **fields):
    """Sends the items back as Codex does, and compares the prompt with what had been generated."""
    generated = server.prompt_tokens() + server.encode(said)
    items = [item.model_dump(exclude={"id", "status"}) for item in output]
    calls = [item for item in items if "call_id" in item]
    assert [item["type"] for item in calls] == kinds
    outputs = ["Wet.", [{"type": "input_text", "text": "Dry."}]]
    items += [
        {"type": item["type"] + "_output", "call_id": item["call_id"], "output": result}
        for item, result in zip(calls, outputs, strict=True)
    ]
    server.say("\n</think>\n\nRain and sun.")
    assert ask([*HELLO, *items], **fields, **UNCACHED).output_text == "Rain and sun."
    tokens = server.prompt_tokens()
    assert tokens[: len(generated)] == generated
    rest = server.tokenizer.decode(tokens[len(generated) :])
    assert rest.index("<tool_response>\nWet.\n") < rest.index("<tool_response>\nDry.\n")


@pytest.mark.parametrize("summary", [None, "auto"])
def test_a_tool_round_trip(server, ask, summary):
    fields = {"tools": [TOOL], "instructions": "Be brief.", "reasoning": {"summary": summary}}
    server.say(ASKS_WEATHER)
    first = ask(**fields, **UNCACHED)
    thought, _, *calls = first.output
    assert (first.status, first.output_text) == ("completed", "Looking.")
    assert [part.text for part in thought.content + thought.summary] == ["Two cities."] * (
        2 if summary else 1
    )
    assert [json.loads(each.arguments) for each in calls] == WEATHER_CALLS
    usage, counts = first.usage, (len(server.prompt_tokens()), len(server.encode(ASKS_WEATHER)) + 1)
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (*counts, sum(counts))
    assert usage.output_tokens_details.reasoning_tokens == len(
        server.encode("Two cities.\n</think>")
    )
    assert_goes_back(server, ask, ASKS_WEATHER, first.output, ["function_call"] * 2, **fields)


def test_namespaces_and_custom_tools(server, ask):
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    tools = [
        {"type": "namespace", "name": "mcp__sky", "description": "The sky.", "tools": [TOOL]},
        {"type": "custom", "name": "apply_patch", "description": "Edits.", "format": grammar},
        {"type": "web_search"},
    ]
    patch = '*** Begin "Patch"\n+    x\n'
    said = "\n</think>\n\n" + xml_call("mcp__sky.weather", days=2)
    said += "\n" + xml_call("apply_patch", input=patch)
    server.say(said)
    nested, custom = output = ask(tools=tools, **UNCACHED).output
    assert (nested.namespace, nested.name, nested.arguments) == (
        "mcp__sky",
        "weather",
        '{"days": 2}',
    )
    assert (custom.namespace, custom.name, custom.input) == (None, "apply_patch", patch)
    prompt = server.tokenizer.decode(server.prompt_tokens())
    assert '"mcp__sky.weather", "description": "The sky."' in prompt
    assert "start: PATCH" in prompt and "web_" not in prompt
    assert_goes_back(server, ask, said, output, ["function_call", "custom_tool_call"], tools=tools)


def test_the_sdks_stream_helper(server):
    server.say(ASKS_WEATHER)
    with server.client.responses.stream(model="m", input="Hello", tools=[TOOL]) as events:
        kinds = [item.type for item in events.get_final_response().output]
    assert kinds == ["reasoning", "message", "function_call", "function_call"]


def test_the_opening_of_codex_is_the_same_conversation_as_in_chat(server):
    def message(role, *texts):
        content = [{"type": "input_text", "text": text} for text in texts]
        return {"type": "message", "role": role, "content": content}

    items = [message("developer", "B.", "C."), message("user", "One"), message("user", "Two")]
    extras = {"store": False, "reasoning": None, "include": ["reasoning.encrypted_content"]}
    extras |= {"prompt_cache_key": "k", "client_metadata": {}, "tool_choice": "auto", "tools": []}
    same = [turn("system", "A.\n\nB.\nC."), turn("user", "One"), turn("user", "Two")]
    assert server.prompt(RESPONSES, instructions="A.", input=items, **extras) == server.prompt(
        CHAT, messages=same
    )


@pytest.mark.parametrize(
    ("fields", "same"),
    [
        ({"store": True}, {}),
        ({"text": {"verbosity": "low"}}, {}),
        ({"reasoning": {"effort": "disabled"}}, {"reasoning": {"effort": "none"}}),
    ],
)
def test_settings_that_clients_send_unasked_are_taken(server, fields, same):
    prompts = [server.prompt(RESPONSES, input=HELLO, **each) for each in (fields, same)]
    assert prompts[0] == prompts[1]
    assert server.post(RESPONSES, input=HELLO, **fields)["store"] is False


@pytest.mark.parametrize("stream", [False, True])
def test_a_compaction_uses_the_cache_and_its_summary_comes_back(server, stream):
    def compact(said, **fields):
        server.say(said)
        items = [*history, {"type": "compaction_trigger"}]
        reply = create(input=items, stream=stream, **fields)
        if not stream:
            return reply
        *events, last = reply
        assert [e.item for e in events if e.type.endswith(".done")] == last.response.output
        return last.response

    create = partial(server.client.responses.create, model="m", tools=[TOOL])
    server.say("Hm.\n</think>\n\nRain.")
    before = create(input=HELLO)
    history = [*HELLO, turn("assistant", "Rain.")]
    reply = compact(" It rains.\n\n" + xml_call("weather", city="Oslo"))
    [item] = reply.output
    assert (reply.status, item.type) == ("completed", "compaction")
    assert reply.usage.input_tokens_details.cached_tokens >= before.usage.input_tokens - 2
    prompt = server.prompt(RESPONSES, input=[*HELLO, item.model_dump()])
    assert re.search(r"so far:]\s+It rains.<\|im_end", prompt) and "Oslo" not in prompt

    shape = {"format": {"type": "json_schema", "name": "a", "schema": {"type": "object"}}}
    for fields in ({"text": shape}, {"tool_choice": "required"}):
        assert compact(" It pours.", **fields).output[0].encrypted_content.endswith(" It pours.")

    cut = compact(" It rains and rains.", max_output_tokens=3)
    assert cut.status == "completed" and "cut off" in cut.output[0].encrypted_content
    failed = compact(xml_call("weather", city="Oslo"))
    assert (failed.status, failed.output, failed.error.code) == ("failed", [], "server_error")


def test_a_cut_off_reply_is_incomplete(server, ask):
    server.say("One two three")
    reply = ask("Hello", max_output_tokens=3, reasoning={"effort": "none"})
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [(item.type, item.status) for item in reply.output] == [("message", "incomplete")]


def test_an_overflow_fails_a_stream_with_the_code_that_codex_knows(server):
    text = "The code word is plum. " + "filler " * CONTEXT
    *_, last = server.typed_events(RESPONSES, input=text)
    assert (last["type"], last["response"]["output"]) == ("response.failed", [])
    assert last["response"]["error"]["code"] == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as raised:
        server.client.responses.create(model="m", input=text)
    assert raised.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"input": None}, "'input' must be"),
        ({"input": [1]}, "input[0]: 'role' is required"),
        ({"input": [{"role": "user"}]}, "'content' is required"),
        ({"input": [turn("user", 1)]}, "'content' must be a string or an array"),
        ({"input": [{"type": "function_call", "call_id": "c"}]}, "'name' is required"),
        ({"instructions": []}, "'instructions' must be a string"),
        ({"tools": [{"type": "namespace", "name": "n", "tools": [{}]}]}, "tools[0]: tools[0]"),
        ({"tool_choice": {"type": "web_search"}}, "'tool_choice': 'type' must be"),
        ({"max_output_tokens": 0}, "'max_output_tokens' must be"),
        ({"previous_response_id": "resp_1"}, "'previous_response_id' is not supported"),
        ({"truncation": "auto"}, "'truncation' is not supported"),
        ({"include": ["message.output_text.logprobs"]}, "'include' cannot"),
    ],
)
def test_faults_are_named_before_a_stream_starts(server, fields, cause):
    response = server.request("POST", RESPONSES, {"input": "Hello", "stream": True} | fields)
    assert cause in error_of(response, 400)["message"]
