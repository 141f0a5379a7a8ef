"""The syntaxes of syntaxes.py through the three chat APIs, with the model's tokens scripted.
tests/unit/test_parser.c has their slips, under every split."""

import json
import random

import pytest
from scripted import CHAT, MESSAGES, RESPONSES, meaning
from syntaxes import SYNTAXES
from templates import as_transformers_takes, call, oracle, tool, turn

FILE = {"text": {"type": "string"}, "line": {"type": "integer"}, "tags": {"type": "array"}}
FILE |= {"mode": {"enum": ["add", 2, [3]]}, "note": {"type": ["string", "integer"]}}
WAIT = {"type": "function", "function": {"name": "wait"}}
TOOLS = [tool("write", "Writes.", FILE), WAIT]
STRICT = [each | {"function": each["function"] | {"strict": True}} for each in TOOLS]
CALLS = [
    ("write", {"text": '  x = "1" 🦜\n', "line": 3, "tags": ["a", {"b": 1.5}], "mode": "add"}),
    ("write", {"text": "42", "mode": [3], "note": "7"}),
    ("wait", {}),
]
QUESTION = [turn("system", "Be brief."), turn("user", "Go on.")]


@pytest.fixture(scope="module", params=SYNTAXES)
def server(request, drivers, tmp_path_factory):
    syntax = SYNTAXES[request.param]
    with syntax.serve(drivers, tmp_path_factory.mktemp("syntax")) as running:
        running.syntax = syntax
        yield running


def read(server, reply, **fields):
    """The text and the calls that Chat Completions makes of a reply, streamed and whole."""
    fields = {"messages": QUESTION, "tools": TOOLS, "enable_thinking": False, "seed": 1} | fields
    _, text, calls = meaning(server.chat(reply, **fields)["message"])
    return text, [(name, json.loads(arguments)) for name, arguments in calls]


def test_props_names_the_syntax(server):
    capabilities = json.loads(server.request("GET", "/props").data)["chat_template_caps"]
    assert (capabilities["tool_syntax"], capabilities["native_tools"]) == (server.syntax.name, True)
    assert capabilities["supports_tools"] and capabilities["supports_tool_calls"]


def test_the_tools_and_a_call_are_shown_as_the_template_shows_them(server):
    asked = call(*CALLS[0]) | {"id": "c00000000"}
    history = [QUESTION[1], turn("assistant", "", tool_calls=[asked])]
    history.append(turn("tool", "Done.", tool_call_id=asked["id"]))
    prompt = server.post("/apply-template", messages=history, tools=TOOLS)["prompt"]
    assert server.syntax.reply(CALLS[:1]) in prompt and prompt.count("Writes.") == 1
    if server.syntax.file in ("llama3", "mistral", "dsml"):  # those that need no help with this
        variables = {"messages": as_transformers_takes(history), "tools": TOOLS}
        end = {"eos_token": "<|im_end|>", "add_generation_prompt": True}
        assert prompt == oracle(server.template, variables | end)


def chat_step(server, history):
    """Adds a reply and its results to the history. Gives the calls, and the cached tokens."""
    reply = server.post(CHAT, messages=history, tools=TOOLS, enable_thinking=False)
    message = reply["choices"][0]["message"]
    history += [message]
    history += [turn("tool", "Done.", tool_call_id=c["id"]) for c in message.get("tool_calls", [])]
    calls = [(name, json.loads(arguments)) for name, arguments in meaning(message)[2]]
    usage = reply["usage"]
    return calls, usage["prompt_tokens_details"]["cached_tokens"], usage["total_tokens"]


def responses_step(server, history):
    tools = [{"type": "function"} | each["function"] for each in TOOLS]
    events = server.typed_events(RESPONSES, input=history, tools=tools, enable_thinking=False)
    output, usage = (events[-1]["response"][key] for key in ("output", "usage"))
    made = [item for item in output if "call_id" in item]
    history += output
    history += [
        {"type": "function_call_output", "call_id": each["call_id"], "output": "Done."}
        for each in made
    ]
    calls = [(each["name"], json.loads(each["arguments"])) for each in made]
    return calls, usage["input_tokens_details"]["cached_tokens"], usage["total_tokens"]


def messages_step(server, history):
    tools = [{"name": "write", "input_schema": TOOLS[0]["function"]["parameters"]}]
    tools.append({"name": "wait", "input_schema": {"type": "object"}})
    reply = server.post(MESSAGES, messages=history, tools=tools, max_tokens=999)
    made = [block for block in reply["content"] if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": b["id"], "content": "Done."} for b in made]
    history += [turn("assistant", reply["content"]), turn("user", results)]
    usage = reply["usage"]
    cached = usage["cache_read_input_tokens"]
    total = usage["input_tokens"] + cached + usage["output_tokens"]
    return [(block["name"], block["input"]) for block in made], cached, total


@pytest.mark.parametrize("step", [chat_step, responses_step, messages_step])
@pytest.mark.parametrize("text", ["", "On it"])
def test_calls_come_out_and_the_follow_up_reuses_all_before_it(server, step, text):
    history = [QUESTION[0], turn("user", step.__name__ + text)]
    server.say(server.syntax.reply(CALLS, text), "Fine.")
    calls, _, total = step(server, history)
    assert repr(calls) == repr(CALLS)
    assert step(server, history)[1] == total - 1  # the last token never entered a pass


def test_random_calls_come_back_as_they_were_written(server):
    rng = random.Random(server.syntax.name)
    pieces = ['"', "\\", "\n", " ", "{", "}", "]", ";", "```", "</", ">", "é", "7", "null", "name"]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(7)))

    for _ in range(6):
        calls = [
            ("write", {"text": text(), "tags": [text(), {text(): None}], "note": text()})
            for _ in range(rng.randint(1, 3))
        ]
        said = rng.choice(["", "So."])
        assert read(server, server.syntax.reply(calls, said)) == (said, calls)


def test_no_text_of_a_request_becomes_a_marker(server):
    markers = server.tokenizer.get_added_tokens_decoder()

    def markers_with(text):
        asked = turn("assistant", text, tool_calls=[call("write", {"text": text})])
        messages = [turn("system", text), turn("user", text), asked]
        messages.append(turn("tool", text, tool_call_id="call00000"))
        prompt = server.prompt(CHAT, messages=messages, tools=[tool("write", text, FILE)])
        assert prompt.count(text) == 6
        return [token for token in server.prompt_tokens() if token in markers]

    harmless = [marker.content for marker in markers.values() if "think>" not in marker.content]
    assert markers_with(f"a{''.join(harmless)}z") == markers_with("harmless")


def test_a_marker_that_the_model_only_quotes_is_text(server):
    quoted = "Write " + " or ".join([*server.syntax.tags, *server.syntax.controls]) + "[{}]."
    assert read(server, server.spell(quoted)) == (quoted, [])


# ---- Constraints. Where one forbids the scripted token, the model has no other wish. ----


def in_name_order(server, calls):
    """A grammar needs a call's name before its arguments."""
    if server.syntax.name != "granite-3.1":
        return server.syntax.reply(calls)
    return SYNTAXES["granite"].reply(calls).replace("<|tool_call|>", "<tool_call>")


@pytest.mark.parametrize("fields", [{"tool_choice": "required"}, {"tools": STRICT}])
def test_a_constraint_lets_the_models_own_spelling_through(server, fields):
    assert read(server, in_name_order(server, CALLS), **fields) == ("", CALLS)


def test_strict_tools_leave_an_answer_free(server):
    answer = '{"name": "Bo", "age": 3} is <no> [call] 🦜.'
    assert read(server, answer, tools=STRICT) == (answer, [])


def test_a_strict_call_cannot_break_its_schema(server):
    pick = tool("pick", "Picks.", {"side": {"enum": ["left", "right"]}})
    pick["function"]["strict"] = True
    reply = in_name_order(server, [("pick", {"side": "up"})])
    _, calls = read(server, reply, tools=[pick], parallel_tool_calls=False, max_tokens=400)
    assert [arguments["side"] in ("left", "right") for _, arguments in calls] == [True]


@pytest.mark.parametrize("wish", [CALLS[:1], None])
def test_the_named_tool_is_called_whatever_the_model_wants(server, wish):
    reply = server.syntax.reply(wish) if wish else "I would rather talk."
    assert read(server, reply, tool_choice=WAIT) == ("", [("wait", {})])


def test_the_reply_can_end_before_a_second_call(server):
    assert read(server, server.syntax.reply(CALLS), parallel_tool_calls=False) == ("", CALLS[:1])


# ---- What only one syntax has ----


def test_llama_may_mark_a_call_and_end_it_as_a_message(drivers, tmp_path):
    syntax = SYNTAXES["llama3"]
    with syntax.serve(drivers, tmp_path) as server:
        reply = f"<|python_tag|>{syntax.reply(CALLS[:1])}<|eom_id|>Not read."
        for fields in ({}, {"tool_choice": "required"}):
            assert read(server, reply, **fields) == ("", CALLS[:1])


def test_granite_reasons_if_asked_and_its_answer_loses_its_tags(drivers, tmp_path):
    with SYNTAXES["granite"].serve(drivers, tmp_path) as server:
        reply, history = "<think>Hm.</think><response>Yes.</response>", QUESTION[1:]
        assert "Use <think>" not in server.prompt(CHAT, messages=history)
        message = server.chat(reply, messages=history, reasoning_effort="low")["message"]
        assert meaning(message) == ("Hm.", "Yes.", [])
        prompt = server.prompt(CHAT, messages=[*history, message, *history], enable_thinking=True)
        assert "Use <think>" in prompt and f"<|end_of_role|>{reply}<|im_end|>" in prompt


def test_a_continued_answer_of_granite_loses_its_closing_tag(drivers, tmp_path):
    with SYNTAXES["granite"].serve(drivers, tmp_path) as server:
        begun = turn("assistant", "It is", reasoning_content="Hm.")
        fields = {"messages": [QUESTION[1], begun], "continue_final_message": True}
        assert server.prompt(CHAT, **fields).endswith("<think>Hm.</think><response>It is")
        assert meaning(server.chat(" so.</response>", **fields)["message"]) == ("", " so.", [])


def test_a_call_with_no_marker_is_constrained_after_reasoning_too(drivers, tmp_path):
    pick = tool("pick", "Picks.", {"side": {"enum": ["left", "right"]}})
    pick["function"]["strict"] = True
    fields = {"tools": [pick], "enable_thinking": True, "parallel_tool_calls": False}
    with SYNTAXES["granite"].serve(drivers, tmp_path) as server:
        for opening in ("<think>Hm.</think>", "<think>Hm.</think>\n<response>"):
            reply = opening + json.dumps([{"name": "pick", "arguments": {"side": "up"}}])
            _, calls = read(server, reply, **fields, max_tokens=400)
            assert [arguments["side"] in ("left", "right") for _, arguments in calls] == [True]


def test_mistral_reasons_between_its_own_markers(drivers, tmp_path):
    syntax = SYNTAXES["mistral"]
    with syntax.serve(drivers, tmp_path) as server:
        reply = "[THINK]Why not.[/THINK]" + syntax.reply(CALLS[2:])
        fields = {"messages": QUESTION, "tools": TOOLS, "tool_choice": "required", "seed": 1}
        message = server.chat(reply, **fields)["message"]
        assert meaning(message) == ("Why not.", "", [("wait", "{}")])
        history = [*QUESTION, message, turn("tool", "Done.")]
        assert f"[/INST]{reply}<|im_end|>" in server.prompt(CHAT, messages=history, tools=TOOLS)
        short = server.chat("[THINK]" + "#" * 30, **fields, thinking_budget_tokens=5, max_tokens=9)
        assert meaning(short["message"])[0] == "#" * 5
