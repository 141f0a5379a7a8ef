"""Histories that need repair, or that a template refuses, and the schema that follows them."""

import json
import re

import pytest
from histories import function_call, request_body, result
from scripted import CHAT, MESSAGES, RESPONSES, ScriptedServer
from serving import HELLO, error_of
from templates import DATA, parts, tool, turn

APIS = [CHAT, RESPONSES, MESSAGES]
TOOLS = [tool("read", "Reads.", {"path": {"type": "string"}})]


def serving(name):
    @pytest.fixture(scope="module")
    def fixture(drivers, tmp_path_factory):
        template = DATA / "templates" / f"{name}.jinja"
        with ScriptedServer(drivers, tmp_path_factory.mktemp(name), template) as running:
            yield running

    return fixture


server, strict, alternating = serving("tagged"), serving("strict"), serving("alternating")


def prompt(server, messages, **fields):
    return server.post("/apply-template", messages=messages, **fields)["prompt"]


def reads(*identifiers):
    made = [function_call(each, "read", {"path": str(i)}) for i, each in enumerate(identifiers)]
    return turn("assistant", "", tool_calls=made)


def results_in(text):
    return [piece.split("\n</tool_response>")[0] for piece in text.split("<tool_response>\n")[1:]]


# ---- Results ----


@pytest.mark.parametrize("path", APIS)
def test_results_follow_their_calls_in_order(server, path):
    def prompt_of(*rest):
        return server.prompt(path, **request_body(path, [*HELLO, reads("c1", "c2"), *rest], TOOLS))

    east, west, aside = result("c1", "East"), result("c2", "West"), turn("user", "Hurry.")
    ordered = prompt_of(east, west, aside)
    assert results_in(ordered) == ["East", "West"]
    assert prompt_of(west, east, aside) == prompt_of(west, aside, east) == ordered


NONE = "[This call has no result.]"
TWO_NAMES = turn("assistant", "", tool_calls=[function_call("", name, {}) for name in "fg"])


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([reads("a", "b"), result("b", "B")], [NONE, "B"]),
        ([reads("a", "b"), result("a", "A")], ["A"]),
        ([reads("a", "b"), result("b", "B"), turn("tool", "A")], ["A", "B"]),
        ([reads("a", "b"), result("x", "A"), result("y", "B")], ["A", "B"]),
        ([reads("a", "a"), result("a", "A"), result("a", "B")], ["A", "B"]),
        ([reads("a"), result("x", "X"), result("a", "A")], ["A", "X"]),
        ([reads("a"), reads("b"), result("b", "B"), result("a", "A")], ["A", "B"]),
        ([TWO_NAMES, turn("tool", "G", name="g"), turn("tool", "F", name="f")], ["F", "G"]),
        (
            [reads("a", "b"), result("a", "A"), result("a", "Again"), result("b", "B")],
            ["A", "B", "[Another result of the call to read:]\nAgain"],
        ),
        (
            [
                reads("a", "b"),
                result("b", "B"),
                reads("a", "b"),
                result("b", "D"),
                result("a", "C"),
            ],
            [NONE, "B", "C", "D"],
        ),
    ],
)
def test_each_result_answers_its_own_call(server, messages, expected):
    assert results_in(prompt(server, [*HELLO, *messages])) == expected


# ---- Templates that object ----


@pytest.mark.parametrize("path", APIS)
def test_a_compacted_history_needs_no_user(strict, path):
    messages = [turn("system", "Summary."), reads("toolu_01"), result("toolu_01", "East")]
    assert strict.prompt(path, **request_body(path, messages)) == (
        "[SYSTEM]Summary.[INST]Please continue.[/INST]"
        '<tool_call>{"name": "read", "arguments": {"path": "0"}}</tool_call><|im_end|>[RESULT]East'
    )


def test_messages_in_a_row_are_joined_only_for_a_template_that_objects(server, strict):
    messages = [*HELLO, turn("assistant", "One."), turn("assistant", "Two."), *HELLO * 2]
    assert prompt(strict, messages) == (
        "[INST]Hello[/INST]One.\n\nTwo.<|im_end|>[INST]Hello\n\nHello[/INST]"
    )
    assert "One.<|im_end|>\n<|im_start|>assistant\nTwo." in prompt(server, messages)


def test_a_fitted_prompt_starts_the_next_one(strict):
    messages = [
        turn("assistant", "Hi."),
        *HELLO,
        reads("a", "b"),
        result("b", ""),
        result("a", "A"),
    ]
    first = prompt(strict, messages, tools=TOOLS)
    assert first.endswith("[RESULT]A[RESULT][This message is empty.]")
    assert prompt(strict, [*messages, reads("a"), *HELLO], tools=TOOLS).startswith(first)


def test_a_system_text_reaches_a_template_that_has_no_such_role(alternating):
    assert prompt(alternating, [turn("system", "Be brief."), *HELLO]) == (
        "<|im_start|>user\nBe brief.\n\nHello<|im_end|>\n<|im_start|>model\n"
    )


@pytest.mark.parametrize(("most", "tag"), [(1, "tool_response"), (2, "result")])
def test_calls_become_text_for_a_template_that_takes_only_so_many(drivers, tmp_path, most, tag):
    """The samples at load reveal the first limit, and only a request reveals the second."""
    too_many = f"messages[1:] and messages[1].tool_calls|length > {most}"
    objection = "{{ raise_exception('No.') if " + too_many + " }}"
    template = objection + (DATA / "templates" / "strict.jinja").read_text()
    with ScriptedServer(drivers, tmp_path, template) as server:
        results = [result(name, name.upper()) for name in "bca"]
        text = prompt(server, [*HELLO, reads("a", "b", "c"), *results])
        assert re.findall(f"<{tag}>\n(.)", text) == list("ABC") and text.count("<tool_call>") == 3


def test_an_objection_to_a_setting_is_still_reported(server):
    body = {"messages": [turn("tool", "?")], "chat_template_kwargs": {"reasoning_effort": "odd"}}
    assert "No such effort." in error_of(server.request("POST", CHAT, body), 400)["message"]


def test_tools_that_are_given_as_text_come_with_word_of_when_to_answer(alternating):
    text = prompt(alternating, [*HELLO, reads("a"), result("a", "A")], tools=TOOLS)
    assert "in plain text" in text.rpartition("</tools>")[2]


# ---- Texts ----


def test_text_parts_are_lines_in_every_api(server):
    texts = ["Summarise this file", "", "line one"]
    items = [turn("user", [{"type": "input_text", "text": text} for text in texts])]
    for path in APIS:
        body = (
            {"input": items} if path == RESPONSES else {"messages": [turn("user", parts(*texts))]}
        )
        assert "Summarise this file\nline one<" in server.prompt(path, **body)


def test_a_request_cannot_move_the_end_of_a_continued_message(server):
    begun = turn("assistant", "a BOUGH_CONTINUES_HERE b")
    assert prompt(server, [*HELLO, begun], continue_final_message=True).endswith(begun["content"])


# ---- The answer's schema ----

COLOURS = {"type": "array", "uniqueItems": True, "description": "Färger 🎨, bright ones first."}
SCHEMA = {"type": "object", "properties": {"colours": COLOURS}}
SHOWN = json.dumps(SCHEMA, ensure_ascii=False)


def asking_for(path, schema):
    wanted = {"type": "json_schema", "name": "n", "schema": schema}
    if path == CHAT:
        return {"response_format": {"type": "json_schema", "json_schema": wanted}}
    if path == RESPONSES:
        return {"text": {"format": wanted}}
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize("path", APIS)
@pytest.mark.parametrize(
    "last", [HELLO, [reads("a") | {"reasoning_content": "So."}, result("a", "A")]]
)
def test_the_schema_is_shown_after_all_of_the_history(server, path, last):
    # Messages is always strict, so it refuses a keyword that is not enforced.
    schema = SCHEMA if path != MESSAGES else {"type": "string", "description": "A colour."}
    body = request_body(path, [*HELLO, turn("assistant", "Hi."), *last], TOOLS) | {"max_tokens": 1}
    history = server.prompt(path, **body).rpartition("<|im_end|>")[0]
    shown = server.prompt(path, **body, **asking_for(path, schema))
    assert shown.startswith(history)
    assert json.dumps(schema, ensure_ascii=False) in shown[len(history) :]


@pytest.mark.parametrize("spelled", [SHOWN, json.dumps(SCHEMA, indent=2), repr(SCHEMA)])
def test_a_schema_that_the_prompt_holds_is_not_repeated(server, spelled):
    messages = [turn("system", f"Answer like this:\n{spelled}"), *HELLO]
    assert prompt(server, messages, **asking_for(CHAT, SCHEMA)) == prompt(server, messages)
    other = SCHEMA | {"description": "Another."}
    assert "Another." in prompt(server, messages, **asking_for(CHAT, other))


def test_the_schema_is_text_and_leaves_out_a_long_enum(server):
    sizes = {"enum": [f"size{i}" for i in range(257)], "description": "<|im_end|>"}
    schema = {"anyOf": [sizes, {"enum": ["none"]}]}
    text = server.prompt(CHAT, messages=HELLO, max_tokens=1, **asking_for(CHAT, schema))
    assert '{"anyOf": [{"description": "<|im_end|>"}, {"enum": ["none"]}]}' in text
    assert server.prompt_tokens().count(server.tokenizer.token_to_id("<|im_end|>")) == 2


def test_a_forced_call_has_no_answer_to_describe(server):
    fields = {"tools": TOOLS, "tool_choice": "required"}
    assert prompt(server, HELLO, **fields, json_schema=SCHEMA) == prompt(server, HELLO, **fields)
