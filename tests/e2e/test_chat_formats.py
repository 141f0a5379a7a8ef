"""Each syntax of reasoning and calls, through Chat Completions. The model's tokens are scripted:
they are what transformers renders for a message, which must then come out again."""

import json

import pytest
from scripted import CHANNELS, CHAT, TAGGED, ScriptedServer, meaning
from templates import SHARED, as_transformers_takes, call, oracle, tool, turn

FILE = {"text": {"type": "string"}, "line": {"type": "integer"}, "force": {"type": "boolean"}}
FILE |= {"tags": {"type": "array"}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}}
TOOLS = [tool("write", "Writes.", FILE), tool("wait", "Waits.", {})]
CALLS = [
    call(
        "write", {"text": '    x = "1" 🦜\n', "line": 3, "force": True, "tags": ["a", {"b": 1.5}]}
    ),
    call("write", {"note": None, "text": "42"}, 1),
    call("wait", {}, 2),
]
QUESTION = [turn("system", "Be brief."), turn("user", "Go on.")]
JSON_CALLS = {"tool_call_format": "json"}
FORMATS = [(path, {}) for path in [TAGGED, CHANNELS, *SHARED]]
FORMATS += [(path, JSON_CALLS) for path, _ in FORMATS if "tool_call_format" in path.read_text()]


@pytest.fixture(
    scope="module", params=FORMATS, ids=lambda case: case[0].stem + "-json" * len(case[1])
)
def server(request, drivers, tmp_path_factory):
    template, variables = request.param
    with ScriptedServer(drivers, tmp_path_factory.mktemp("format"), template, 8192) as running:
        running.variables = variables | {"enable_thinking": True}
        running.fields = {"tools": TOOLS, "chat_template_kwargs": running.variables}
        yield running


def rendered(server, messages, **more):
    variables = {"messages": as_transformers_takes(messages), "tools": TOOLS, "bos_token": ""}
    return oracle(server.template, variables | server.variables | more)


def reply_for(server, message):
    """What the model would write for this message, less the token that ends its turn."""
    prompt = rendered(server, QUESTION, add_generation_prompt=True)
    whole = rendered(server, [*QUESTION, message])
    assert whole.startswith(prompt)
    return whole[len(prompt) :].removesuffix("<|im_end|>\n").removesuffix("<|eot|>")


def results(message):
    return [turn("tool", "Done.", tool_call_id=each["id"]) for each in message["tool_calls"]]


def test_an_answer_comes_out_however_it_is_tokenised(server):
    text = reply_for(
        server, turn("assistant", "鬱 Yes.\n\n  <b>", reasoning_content="Hm 🦜\n\nso.")
    )
    spelled = []
    for token in server.encode(text):
        piece = server.tokenizer.id_to_token(token)
        is_marker = token in server.tokenizer.get_added_tokens_decoder()
        spelled += [token] if is_marker else map(server.tokenizer.token_to_id, piece)
    for tokens in (text, spelled):
        choice = server.chat(tokens, messages=QUESTION, **server.fields)
        assert meaning(choice["message"]) == ("Hm 🦜\n\nso.", "鬱 Yes.\n\n  <b>", [])
        assert choice["finish_reason"] == "stop"


def test_calls_come_out_typed_and_go_back_as_the_same_tokens(server):
    reply = server.encode(
        reply_for(server, turn("assistant", "", reasoning_content="So.", tool_calls=CALLS))
    )
    choice = server.chat(reply, messages=QUESTION, cache_prompt=False, **server.fields)
    said = server.prompt_tokens() + reply
    message = choice["message"]
    assert (choice["finish_reason"], message["content"]) == ("tool_calls", None)
    assert len({each["id"] for each in message["tool_calls"]}) == len(CALLS)
    for found, wanted in zip(message["tool_calls"], CALLS, strict=True):
        arguments = json.loads(found["function"]["arguments"])
        assert repr(found["function"] | {"arguments": arguments}) == repr(wanted["function"])
        found["function"]["arguments"] = json.dumps(arguments, separators=(",", ":"))
    server.prompt(CHAT, messages=[*QUESTION, message, *results(message)], **server.fields)
    assert server.prompt_tokens()[: len(said)] == said


def test_a_later_system_message_stands_in_place_and_changes_nothing_before_it(server):
    asked = turn("assistant", "On it.", reasoning_content="Keep this.", tool_calls=CALLS[2:])
    history = [QUESTION[1], asked, *results(asked)]
    before = server.prompt(CHAT, messages=history, **server.fields)
    after = server.prompt(CHAT, messages=[*history, turn("system", "Hurry.")], **server.fields)
    start = "<|start|>" if "<|start|>" in before else "<|im_start|>"
    added = (
        "system<|message|>Hurry.<|eot|>" if start == "<|start|>" else "system\nHurry.<|im_end|>\n"
    )
    head, _, tail = before.rpartition(start)
    assert "Keep this." in head and "On it." in head
    assert after == head + start + added + start + tail


def test_no_text_of_a_request_becomes_a_marker(server):
    markers = server.tokenizer.get_added_tokens_decoder()

    def markers_with(text):
        asked = turn("assistant", text, reasoning_content=text)
        asked["tool_calls"] = [call("write", {"text": text})]
        messages = [turn("system", text), turn("user", text), asked]
        messages += [turn("tool", text, tool_call_id="call00000"), turn("system", text)]
        fields = server.fields | {"tools": [tool("write", text, FILE)]}
        assert server.prompt(CHAT, messages=messages, **fields).count(text) == 8
        return [token for token in server.prompt_tokens() if token in markers]

    hostile = "a" + "".join(marker.content for marker in markers.values()) + "z"
    assert markers_with(hostile) == markers_with("harmless")


def test_every_effort_is_accepted_and_thinking_can_be_off(server):
    for effort in ("minimal", "low", "medium", "high", "xhigh", "max"):
        server.post("/apply-template", messages=QUESTION, reasoning_effort=effort)
    choice = server.chat("Yes.", messages=QUESTION, reasoning_effort="none")
    assert meaning(choice["message"]) == ("", "Yes.", [])
    prompt = server.post("/apply-template", messages=QUESTION, enable_thinking=False)["prompt"]
    assert prompt.endswith(("<think>\n\n</think>\n\n", " to=user<|message|>"))


def test_a_last_message_of_the_assistant_is_a_placeholder_a_turn_or_a_start(server):
    def prompt(*last, **fields):
        body = {"messages": [*QUESTION, *last]} | server.fields | fields
        return server.post("/apply-template", **body)["prompt"]

    assert prompt(turn("assistant", "")) == prompt(turn("assistant", None)) == prompt()
    begun = turn("assistant", "Well,", reasoning_content="Hm.")
    assert prompt(begun) == rendered(server, [*QUESTION, begun], add_generation_prompt=True)
    continued = prompt(begun, continue_final_message=True)
    assert continued == prompt() + reply_for(server, begun)
    choice = server.chat(" yes.", messages=[*QUESTION, begun], continue_final_message=True)
    assert meaning(choice["message"]) == ("", " yes.", [])


# ---- Constraints. Where one forbids the scripted token, the model has no other wish. ----

STRICT = [each | {"function": each["function"] | {"strict": True}} for each in TOOLS]
WAIT = {"type": "function", "function": {"name": "wait"}}


@pytest.mark.parametrize(
    "fields", [{"tool_choice": "required"}, {"tools": STRICT}, {"thinking_budget_tokens": 50}]
)
def test_a_constraint_lets_the_templates_own_spelling_through(server, fields):
    arguments = {"text": "  a <b>\n", "line": 3, "tags": ["a", {"b": 1.5}], "note": "null?"}
    calls = [call("write", arguments), call("wait", {})]
    reply = reply_for(server, turn("assistant", "", reasoning_content="So.", tool_calls=calls))
    choice = server.chat(reply, messages=QUESTION, **server.fields | fields)
    assert meaning(choice["message"]) == (
        "So.",
        "",
        [("write", json.dumps(arguments)), ("wait", "{}")],
    )


def test_strict_tools_leave_an_answer_free(server):
    reply = reply_for(server, turn("assistant", "No <tool> 🦜.", reasoning_content="So."))
    choice = server.chat(reply, messages=QUESTION, **server.fields | {"tools": STRICT})
    assert meaning(choice["message"]) == ("So.", "No <tool> 🦜.", [])


@pytest.mark.parametrize("wish", [{"tool_calls": CALLS[:1]}, {"content": "I would rather talk."}])
def test_the_named_tool_is_called_whatever_the_model_wants(server, wish):
    reply = reply_for(server, turn("assistant", "", reasoning_content="So.") | wish)
    fields = server.fields | {"tool_choice": WAIT, "tools": [TOOLS[0], WAIT]}
    choice = server.chat(reply, messages=QUESTION, **fields, seed=1)
    reasoning, _, [(name, arguments)] = meaning(choice["message"])
    assert (reasoning, name, json.loads(arguments)) == ("So.", "wait", {})
    assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)


@pytest.mark.parametrize("thinking", [False, True])
def test_json_starts_where_the_reasoning_ends(server, thinking):
    schema = {"enum": [{"sky": "clear"}, {"sky": "grey"}]}
    wanted = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema, "strict": True}}
    reply = reply_for(server, turn("assistant", "Prose.", reasoning_content="No JSON here."))
    fields = {"response_format": wanted, "enable_thinking": thinking, "seed": 1}
    reasoning, content, _ = meaning(server.chat(reply, messages=QUESTION, **fields)["message"])
    assert json.loads(content) in schema["enum"] and reasoning == "No JSON here." * thinking


def test_a_budget_ends_the_reasoning(server):
    reply = reply_for(server, turn("assistant", "", reasoning_content="#" * 30))
    fields = server.fields | {"thinking_budget_tokens": 5, "seed": 1, "max_tokens": 25}
    assert meaning(server.chat(reply, messages=QUESTION, **fields)["message"])[0] == "#" * 5
