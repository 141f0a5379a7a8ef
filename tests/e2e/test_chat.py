"""Reasoning and tools in Chat Completions, with the model's tokens scripted."""

import json

import pytest
from scripted import (
    ASKS_WEATHER,
    CHANNELS,
    CHAT,
    MESSAGES,
    RESPONSES,
    WEATHER,
    WEATHER_CALLS,
    ScriptedServer,
    meaning,
    xml_call,
)
from serving import HELLO, error_of
from templates import DATA, call, parts, turn

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]
ASKED = turn("assistant", None, tool_calls=[call("weather", '{"days":1,"city":"Oslo"}')])
ROUND_TRIP = [*HELLO, ASKED, turn("tool", "Rain."), turn("tool", "Snow.")]


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("chat")) as running:
        yield running


def prompt(server, messages=HELLO, **fields):
    return server.post("/apply-template", messages=messages, **fields)["prompt"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_round_trip_through_the_sdk(server, stream):
    def ask(messages):
        request = {"model": "m", "messages": messages, "tools": TOOLS}
        if not stream:
            return server.client.chat.completions.create(**request)
        with server.client.chat.completions.stream(
            **request, stream_options={"include_usage": True}
        ) as events:
            return events.get_final_completion()

    server.say(ASKS_WEATHER, "Fine.\n</think>\n\nRain and sun.")
    first = ask(HELLO)
    message = first.choices[0].message
    assert (message.reasoning_content, message.content) == ("Two cities.", "Looking.")
    assert [json.loads(each.function.arguments) for each in message.tool_calls] == WEATHER_CALLS
    assert first.choices[0].finish_reason == "tool_calls"
    assert first.usage.completion_tokens == len(server.encode(ASKS_WEATHER)) + 1
    thought = len(server.encode("Two cities.\n</think>"))
    assert first.usage.completion_tokens_details.reasoning_tokens == thought
    answers = [turn("tool", "Wet.", tool_call_id=each.id) for each in message.tool_calls]
    history = [*HELLO, message.model_dump(), *answers]
    assert ask(history).choices[0].message.content == "Rain and sun."
    assert prompt(server, history, tools=TOOLS).startswith(
        prompt(server, tools=TOOLS) + ASKS_WEATHER
    )


def test_a_cut_off_call_is_length_and_may_come_back(server):
    cut = server.encode("</think><tool_call>\n<function=weather>\n<parameter=city>\nSan Francis")
    choice = server.chat(cut, messages=HELLO, tools=TOOLS, max_tokens=len(cut))
    assert choice["finish_reason"] == "length"
    assert meaning(choice["message"])[2] == [("weather", '{"city": "San Francis')]
    assert "San Francis" in prompt(server, [*HELLO, choice["message"], turn("tool", "?")])


def test_without_parallel_calls_the_reply_ends_after_one(server):
    choice = server.chat(ASKS_WEATHER, messages=HELLO, tools=TOOLS, parallel_tool_calls=False)
    assert meaning(choice["message"])[2] == [("weather", json.dumps(WEATHER_CALLS[0]))]
    assert choice["finish_reason"] == "tool_calls"


@pytest.mark.parametrize("fields", [{}, {"tools": TOOLS, "tool_choice": "none"}])
def test_without_tools_a_call_is_text(server, fields):
    choice = server.chat("</think>" + xml_call("weather"), messages=HELLO, **fields)
    assert meaning(choice["message"]) == ("", xml_call("weather"), [])
    assert "weather" not in prompt(server, **fields)


def test_a_marker_that_the_model_spells_out_is_only_text(server):
    reply = server.spell("</think>") + server.encode("</think>") + server.spell(xml_call("weather"))
    choice = server.chat(reply, messages=HELLO, tools=TOOLS)
    assert meaning(choice["message"]) == ("</think>", xml_call("weather"), [])


def test_stop_strings_apply_to_the_answer_alone(server):
    said = "Oslo END\n</think>\n\n" + xml_call("weather", city="Oslo") + " So ENOUGH, Oslo"
    fields = {"messages": HELLO, "tools": TOOLS, "stop": ["Oslo", "NO", "ENOUGH", "END"]}
    choice = server.chat(server.encode(said) + server.spell(" and on" * 50), **fields)
    assert meaning(choice["message"]) == ("Oslo END", " So ", [("weather", '{"city": "Oslo"}')])
    server.say(server.encode("</think>") + server.spell("abENDc" * 50))
    reply = server.post(CHAT, messages=HELLO, stop="END")
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["completion_tokens"]) == (
        "stop",
        6,
    )
    assert meaning(server.chat("</think>an EN", **fields)["message"])[1] == "an EN"


def test_reasoning_can_stay_in_the_content(server):
    choice = server.chat("Hm.\n</think>\n\nYes.", messages=HELLO, reasoning_format="none")
    assert meaning(choice["message"]) == ("", "<think>\nHm.\n</think>\n\nYes.", [])


@pytest.mark.parametrize(
    ("fields", "effort", "thinks"),
    [
        ({}, "xhigh", True),
        ({"reasoning_effort": "minimal"}, "low", True),
        ({"reasoning_effort": "high"}, "xhigh", True),
        ({"reasoning": {"effort": "medium"}}, "medium", True),
        ({"reasoning_effort": "none"}, "low", False),
        ({"reasoning": {"enabled": False}}, "xhigh", False),
        ({"thinking": {"type": "disabled"}}, "xhigh", False),
        ({"thinking_budget_tokens": 0}, "xhigh", False),
        ({"reasoning_effort": "low", "enable_thinking": False}, "low", False),
        (
            {"enable_thinking": False, "chat_template_kwargs": {"enable_thinking": True}},
            "xhigh",
            True,
        ),
    ],
)
def test_the_ways_to_ask_for_thinking(server, fields, effort, thinks):
    text = prompt(server, **fields)
    assert f"Effort: {effort}<" in text and text.endswith("<think>\n") == thinks


def test_earlier_reasoning_is_kept_on_request(server):
    history = [*HELLO, turn("assistant", "Hi.", reasoning_content="Old."), *HELLO]
    assert "Old." not in prompt(server, history)
    generated = prompt(server) + "Old.\n</think>\n\nHi."
    kept = {"preserve_thinking": True}
    for fields in (kept, {"chat_template_kwargs": kept}, {"reasoning": {"context": "all_turns"}}):
        assert prompt(server, history, **fields).startswith(generated)


def test_the_billing_line_is_dropped_from_a_forwarded_request(server):
    system = parts("x-anthropic-billing-header: cc_version=2; cch=1f;", "Be brief.")
    assert prompt(server, [turn("system", system), *HELLO]) == prompt(
        server, [turn("system", "Be brief."), *HELLO]
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"reasoning_effort": "huge"}, "'reasoning_effort' must be"),
        ({"reasoning": {"effort": 1}}, "'reasoning': 'effort' must be"),
        ({"thinking": True}, "'thinking' must be an object"),
        ({"enable_thinking": "no"}, "'enable_thinking' must be true or false"),
        ({"thinking_budget_tokens": -2}, "'thinking_budget_tokens' must be"),
        ({"reasoning_format": "xml"}, "'reasoning_format' must be"),
        ({"add_generation_prompt": False}, "'add_generation_prompt' is not supported"),
        ({"parallel_tool_calls": 1}, "'parallel_tool_calls' must be"),
        ({"tool_choice": "weather"}, "'tool_choice' must be"),
        ({"tool_choice": {"function": {"name": "weather"}}}, "'type' is required"),
        ({"tool_choice": {"type": "function", "function": {"name": "x"}}}, "'x' is not one of"),
        ({"tool_choice": "required", "tools": []}, "there are no tools"),
        ({"tools": [{"function": {"name": "a>b"}}]}, "the tool name 'a>b'"),
        ({"response_format": {"type": "json_schema"}}, "'schema' is required"),
    ],
)
def test_bad_settings_are_refused_by_name(server, fields, cause):
    response = server.request("POST", CHAT, {"messages": HELLO, "tools": TOOLS} | fields)
    assert cause in error_of(response, 400)["message"]


@pytest.mark.slow
def test_each_dialect_keeps_a_stream_alive_while_no_pass_ends(server):
    signs = {
        CHAT: (b": keep-alive\n", 1),
        MESSAGES: (b"event: ping\n", 1),
        RESPONSES: (b"event: response.in_progress\n", 2),
    }
    body = {"messages": HELLO, "input": "Hello", "stream": True}
    server.say()
    with server.held():
        streams = {path: server.begin("POST", path, body).getresponse() for path in signs}
        for path, (sign, count) in signs.items():
            for _ in range(count):
                assert sign in iter(streams[path].readline, b"")
    # Benchmarks time the prompt by the first chunk, so it waits for a token.
    assert b'"role":"assistant"' in streams[CHAT].readline() + streams[CHAT].readline()
    ends = [stream.read() for stream in streams.values()]
    for end, words in zip(ends, (b"[DONE]", b"message_stop", b"response.completed"), strict=True):
        assert words in end


def test_a_template_without_tools_is_given_them_as_text(drivers, tmp_path):
    template = DATA / "templates" / "instructions.jinja"
    with ScriptedServer(drivers, tmp_path, template, tags=[]) as server:
        body = '{"name": "weather", "arguments": {"days": 1, "city": "Oslo"}}'
        said = f"<tool_call>\n{body}\n</tool_call>"
        choice = server.chat(said, messages=HELLO, tools=TOOLS)
        assert meaning(choice["message"]) == ("", "", [("weather", '{"days": 1, "city": "Oslo"}')])
        first = prompt(server, tools=TOOLS)
        assert json.dumps(TOOLS[0]["function"]) in first
        answers = "\n\n".join(
            f"The function returned this result:\n<result>\n{text}\n</result>"
            for text in ("Rain.", "Snow.")
        )
        later = prompt(server, [*ROUND_TRIP, turn("system", "Hurry.")], tools=TOOLS)
        assert later == f"{first} {said}<|im_end|>[INST] {answers}\n\nHurry. [/INST]"


def test_a_model_that_opens_its_own_reasoning_and_one_that_always_thinks(drivers, tmp_path):
    template = "{{ messages[0].content }}{{ '<think>\n' if always }}{# </think> #}"
    with ScriptedServer(drivers, tmp_path, template, tags=[]) as server:
        choice = server.chat("<think>\nHm.\n</think>\n\nYes.", messages=[turn("user", "<think>")])
        assert meaning(choice["message"]) == ("Hm.", "Yes.", [])
        as_json = {"messages": HELLO, "response_format": {"type": "json_object"}}
        for thought in ("", "<think>\nHm.\n</think>\n\n"):
            choice = server.chat(thought + '{"a": 1} and more', **as_json)
            assert meaning(choice["message"]) == ("Hm." * bool(thought), '{"a": 1}', [])
        budget = server.request("POST", CHAT, {"messages": HELLO, "thinking_budget_tokens": 9})
        assert "budget" in error_of(budget, 400)["message"]
        fields = {"chat_template_kwargs": {"always": True}, "enable_thinking": False}
        assert prompt(server, **fields) == "Hello<think>\n\n</think>\n\n"


def test_channels_keep_text_beside_calls_and_take_bare_tools(drivers, tmp_path):
    said = (
        " to=user<|message|>Wait.<|eom|><|start|>assistant to=f<|message|>"
        '<atem:function_calls>\n<atem:invoke name="f">\n</atem:invoke>\n</atem:function_calls>'
    )
    fields = {"tools": [{"type": "function", "function": {"name": "f"}}], "reasoning_effort": "low"}
    with ScriptedServer(drivers, tmp_path, CHANNELS) as server:
        message = server.chat(said, messages=HELLO, **fields)["message"]
        assert meaning(message) == ("", "Wait.", [("f", "{}")])
        later = prompt(server, [*HELLO, message, turn("tool", "")], **fields)
        assert later.startswith(prompt(server, **fields) + said) and "Effort: low" in later


def test_channels_cannot_reason_when_thinking_is_off(drivers, tmp_path):
    with ScriptedServer(drivers, tmp_path, CHANNELS) as server:
        fields = {"messages": HELLO, "tools": TOOLS, "enable_thinking": False, "max_tokens": 40}
        assert meaning(server.chat(" to=user<|message|>Hi.", **fields)["message"])[1] == "Hi."
        choice = server.chat(" to=self<|message|>Hm.<|eom|>", **fields, seed=1)
        assert "reasoning_content" not in choice["message"]
