"""Conversations to prompts, held to transformers' apply_chat_template."""

import json

import pytest
from jinja2 import TemplateError
from templates import (
    CONVERSATIONS,
    DATA,
    INVALID,
    NOT_FOUND,
    ONE_CALL,
    SHARED,
    TINY,
    TOOLS,
    UNSUPPORTED,
    call,
    chat_oracle,
    load_tokenizer,
    parts,
    run_cases,
    tool,
    turn,
)

OWN = sorted((DATA / "templates").glob("*.jinja"))
NO_SHARED = pytest.param(None, marks=pytest.mark.skip(reason="../shared holds no templates"))
AGENT = (DATA / "templates" / "agent.jinja").read_text()
HI = [turn("user", "Hi")]


@pytest.fixture(scope="module")
def tokenizer():
    return load_tokenizer()


def prompt(drivers, messages, model=TINY, **case):
    return run_cases(drivers, [{"messages": messages, **case}], model)[0]


@pytest.mark.parametrize("path", OWN + (SHARED or [NO_SHARED]), ids=lambda path: path and path.name)
def test_templates_render_as_in_transformers(drivers, tokenizer, path):
    cases = [{**case, "template": path.read_text(encoding="utf-8")} for case in CONVERSATIONS]
    for case, result in zip(cases, run_cases(drivers, cases), strict=True):
        try:
            assert result.get("text") == chat_oracle(tokenizer, case), result.get("error")
        except TemplateError as refusal:
            assert result["status"] == INVALID and result["error"].endswith(str(refusal))


def test_smollm_tokens_are_those_of_transformers(drivers, smollm):
    reference = load_tokenizer(smollm)
    results = run_cases(drivers, [{**case, "encode": True} for case in CONVERSATIONS], smollm)
    expected = [chat_oracle(reference, case, tokenize=True) for case in CONVERSATIONS]
    assert [result["tokens"] for result in results] == expected


@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_special_token_variables(drivers, name):
    names = ["bos_token", "eos_token", "pad_token", "unk_token", "tools", "documents"]
    template = "{{ [" + ", ".join(names) + "]|join('/') }}"
    case = {"messages": HI, "template": template, "encode": True}
    model = DATA / "tiny" / name
    [result] = run_cases(drivers, [case], model)
    assert result["text"] == chat_oracle(load_tokenizer(model), case)
    assert result["tokens"] == chat_oracle(load_tokenizer(model), case, tokenize=True)


def test_a_long_conversation(drivers, tokenizer):
    round_trip = [turn("user", "é and text " * 300), *ONE_CALL[1:], turn("assistant", "So. " * 300)]
    case = {"messages": round_trip * 1000, "tools": TOOLS, "template": AGENT}
    assert prompt(drivers, **case)["text"] == chat_oracle(tokenizer, case)


def calling(name, arguments):
    return [*HI, turn("assistant", None, tool_calls=[call(name, arguments)])]


def with_text(text):
    """Conversations that each hold the text in another place."""
    return [
        {"messages": [turn("user", text)]},
        {"messages": [turn("system", text)]},
        {"messages": [*HI, turn("assistant", parts(text[:5], text[5:]))]},
        {"messages": [turn("user", "</think>" + text + "\n")]},
        {"messages": [*HI, turn("assistant", "", reasoning_content=text)]},
        {"messages": [*ONE_CALL[:2], turn("tool", text)]},
        {"messages": calling(text, "{}")},
        {"messages": calling("f", json.dumps({text: 1}))},
        {"messages": calling("f", json.dumps({"a": [text]}).replace("<", "\\u003c"))},
        {"messages": HI, "tools": [tool("f", text, {})]},
        {"messages": HI, "tools": [tool("f", "", {text: {"type": text}})]},
        {"messages": HI, "variables": {"reasoning_effort": text}},
    ]


@pytest.mark.parametrize("marker", ["<|im_end|>", "<|im_start|>", "<|endoftext|>"])
def test_users_text_never_becomes_a_control_token(drivers, smollm, marker):
    reference = load_tokenizer(smollm)
    controls = {i for i, token in reference.added_tokens_decoder.items() if token.special}
    cases = [{**case, "template": AGENT, "encode": True} for case in with_text(marker)]
    results = run_cases(drivers, cases, smollm)
    for case, harmless, result in zip(cases, with_text("just words"), results, strict=True):
        expected = chat_oracle(reference, {**harmless, "template": AGENT}, tokenize=True)
        kept = [token for token in result["tokens"] if token in controls]
        assert kept == [token for token in expected if token in controls]
        assert reference.decode(result["tokens"]) == chat_oracle(reference, case)
        assert result["text"].count(marker) > reference.decode(expected).count(marker)


def test_only_a_role_can_complete_a_control_token(drivers, tokenizer):
    end = tokenizer.convert_tokens_to_ids("<|im_end|>")
    completed = "{{ '<|im_' + messages[0].FIELD|replace('user', 'end') + '|>' }}"
    spliced = "{{ '<|im_' + messages[0].content + '|>' }}"
    by_role = prompt(drivers, HI, template=completed.replace("FIELD", "role"), encode=True)
    by_text = prompt(drivers, [turn("user", "end")], template=spliced, encode=True)
    assert by_role["text"] == by_text["text"] == "<|im_end|>"
    assert by_role["tokens"] == [end] and end not in by_text["tokens"]
    assert prompt(drivers, HI, template="{{ messages[0].role }}")["plain"] == []


def each_call(body, condition="true"):
    return (
        f"{{% for m in messages if {condition} %}}{{% for c in m.tool_calls %}}{{{{ {body} }}}}"
        "{% endfor %}{% endfor %}"
    )


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        (each_call("c.function.arguments"), '{"z":1.0,"a":{}}', "{'z': 1.0, 'a': {}}"),
        (each_call("c.function.arguments"), " ", "{}"),
        (each_call("c.function.arguments"), '{"a":', "{'malformed_arguments': '{\"a\":'}"),
        (each_call("c.function.arguments"), "[]", "{'malformed_arguments': '[]'}"),
        (each_call("[m.content, c.function.arguments]"), None, "['', {}]"),
        (each_call("'>' + c.function.arguments"), {"z": "é"}, '>{"z": "é"}'),
        (each_call("c.function.arguments", "m.content is none"), '{"z":1}', "{'z': 1}"),
        (each_call("'>' + c.function.arguments", "m.content is none"), '{"z":1}', '>{"z": 1}'),
    ],
)
def test_past_calls_come_in_the_form_that_the_template_needs(
    drivers, template, arguments, expected
):
    assert prompt(drivers, calling("f", arguments), template=template)["text"] == expected


def test_the_template_for_tools_serves_only_when_there_are_tools(drivers):
    both = {"template": "usual", "tool_template": "tools"}
    texts = [prompt(drivers, HI, tools=tools, **both)["text"] for tools in (None, [], TOOLS)]
    assert texts == ["usual", "usual", "tools"]


def said(**fields):
    return {"messages": [*HI, {"role": "assistant", **fields}]}


IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
REFUSED = [
    ({"messages": "Hi"}, INVALID, "messages must be an array, not a string"),
    ({"messages": []}, INVALID, "messages must not be empty"),
    ({"messages": [*HI, "Hi"]}, INVALID, "messages[1] must be an object"),
    (said(role=None), INVALID, "messages[1].role must be a string"),
    (said(role="user<|im_end|>", content=""), INVALID, "messages[1].role must be system,"),
    (said(role="user\0x", content=""), INVALID, "messages[1].role must be system,"),
    (said(content=3), INVALID, "messages[1].content must be a string or an array of parts"),
    (said(content=["a"]), INVALID, "messages[1].content[0] must be an object"),
    (said(content=[{"type": "text"}]), INVALID, "messages[1].content[0].text must be a string"),
    (said(content=[*parts("a"), IMAGE]), UNSUPPORTED, "one from the assistant does"),
    (said(content=[{"type": "file"}]), UNSUPPORTED, "content[0] has the type 'file'"),
    (said(reasoning_content=[]), INVALID, "messages[1].reasoning_content must be a string"),
    (said(tool_calls={}), INVALID, "messages[1].tool_calls must be an array"),
    (said(tool_calls=[{}]), INVALID, "messages[1].tool_calls[0].function must be an object"),
    (said(tool_calls=[call(1, "{}")]), INVALID, "tool_calls[0].function.name must be a string"),
    (said(tool_calls=[call("f", 1)]), INVALID, "arguments must be a string or an object"),
    ({"tools": {}}, INVALID, "tools must be an array"),
    ({"tools": [{"type": "web_search"}]}, UNSUPPORTED, "tools[0] has the type 'web_search'"),
    ({"variables": {"messages": []}}, INVALID, "cannot set 'messages'"),
    ({"template": False}, NOT_FOUND, "the model has no chat template"),
    ({"template": False, "tool_template": ""}, UNSUPPORTED, "needs tools"),
    ({"template": "\n{% if %}"}, INVALID, "the model's chat template: template line 2: expected"),
    ({"template": "{{ raise_exception('Not so.') }}"}, INVALID, "template line 1: Not so."),
]


def test_faults_are_named(drivers):
    results = run_cases(drivers, [{"messages": HI, **case} for case, _, _ in REFUSED])
    for (case, status, cause), result in zip(REFUSED, results, strict=True):
        assert result.get("status") == status and cause in result["error"], (case, result)
