"""Tool calls as models really write them, with the tokens scripted. tests/unit/test_parser.c has
every slip under every split; here the markers are tokens, and replies pass through the server."""

import ast
import json
import random
import re

import pytest
from scripted import MESSAGES, TAGS, ScriptedServer, meaning, xml_call
from serving import HELLO

KINDS = {"pattern": "string", "path": "string", "edits": "array", "options": "object"}
SCHEMA = {"type": "object", "properties": {key: {"type": kind} for key, kind in KINDS.items()}}
TOOLS = [{"type": "function", "function": {"name": "grep", "parameters": SCHEMA}}]
UNCLOSED = xml_call("grep", pattern="tide\n<parameter=path>\nsrc")
UNOPENED = xml_call("grep", path="src").removeprefix("<tool_call>\n")
IN_SRC = {"path": "src"}


def hermes(**arguments):
    return json.dumps({"name": "grep", "arguments": arguments})


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("slips")) as running:
        yield running


def by_character(server, text):
    pieces = re.split(f"({'|'.join(TAGS)})", text)
    return [token for p in pieces for token in (server.encode if p in TAGS else server.spell)(p)]


def read(server, reply, tools=TOOLS, **fields):
    """The content and the calls' arguments, which must be the same streamed and whole."""
    choice = server.chat(reply, messages=HELLO, tools=tools, enable_thinking=False, **fields)
    _, content, calls = meaning(choice["message"])
    assert choice["finish_reason"] == ("tool_calls" if calls else "stop")
    return content, [json.loads(arguments) for _, arguments in calls]


QUOTED = f"Like this:\n{xml_call('grep', path='docs')}\nand no other way."
SLIPS = {
    "an unclosed parameter": (UNCLOSED, [{"pattern": "tide"} | IN_SRC]),
    "a closing tag twice": (xml_call("grep", path="src\n</parameter>"), [IN_SRC]),
    "a raw newline in an array": (
        xml_call("grep", edits='[{"new": "a = 1\nb = 2"}]'),
        [{"edits": [{"new": "a = 1\nb = 2"}]}],
    ),
    "a whole call inside a value": (
        xml_call("grep", pattern=QUOTED, path="src"),
        [{"pattern": QUOTED} | IN_SRC],
    ),
    "no opener": (UNOPENED, [IN_SRC]),
    "no opener before JSON": (f"{hermes(path='src')}\n</tool_call>", [IN_SRC]),
    "two objects in a block": (
        f"<tool_call>{hermes(path='src')}, {hermes(path='docs')}",
        [IN_SRC, {"path": "docs"}],
    ),
    "doubled braces": (f"<tool_call>\n{{{hermes(path='src')}}}\n</tool_call>", [IN_SRC]),
}


@pytest.mark.parametrize("name", SLIPS)
def test_a_slip_is_recovered(server, name):
    reply, calls = SLIPS[name]
    for tokens in (server.encode(f"So.\n{reply}"), by_character(server, f"So.\n{reply}")):
        assert read(server, tokens) == ("So.", calls)


def test_without_its_opener_a_call_needs_the_closing_token_and_an_offered_tool(server):
    for text in (f"```\n{UNOPENED}\n```", UNOPENED.replace("grep", "sed")):
        assert read(server, text) == (text, [])
    assert read(server, server.spell(UNOPENED)) == (UNOPENED, [])


def test_no_recovery_gets_around_a_schema_or_a_list_of_allowed_tools(server):
    strict = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]
    assert read(server, UNOPENED, strict) == (UNOPENED, [])
    other = {"type": "function", "function": {"name": "other"}}
    only = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [other]}}
    assert read(server, UNOPENED, [*TOOLS, other], tool_choice=only) == (UNOPENED, [])
    # The grammar took this for a string. Split off, it would be no array.
    value = "tide\n<parameter=edits>\nnone"
    for fields in ({"tools": strict}, {"tool_choice": "required"}):
        assert read(server, xml_call("grep", pattern=value), **fields) == ("", [{"pattern": value}])


def test_messages_gets_the_repaired_input(server):
    server.say('<tool_call>{"name": "grep", "arguments": {\'edits\': [\'\\d\', None,]}}')
    tools = [{"name": "grep", "input_schema": SCHEMA}]
    [block] = server.post(MESSAGES, messages=HELLO, tools=tools, max_tokens=200)["content"]
    assert block["input"] == {"edits": ["\\d", None]}


def random_value(rng, depth):
    kind = rng.randrange(5 if depth else 3)
    if kind == 0:
        return rng.choice([True, False, None, -7, 2.5, 1e-9, 10**20])
    if kind < 3:
        return "".join(rng.choices("ab '\"\\\n\t\x1b\x80é😀\U000e0001,]}", k=rng.randrange(6)))
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 3:
        return rng.choice([list, tuple])(items)
    return {rng.choice(["a", "it's", "None", 3]): item for item in items}


def as_python_reads(text):
    """What mlx-lm does where the schema wants an array or an object."""
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return json.loads(json.dumps(ast.literal_eval(text)))


def test_arrays_and_objects_are_read_as_python_reads_them(server):
    rng = random.Random(1)
    spellings = [repr, ascii, json.dumps, lambda v: json.dumps(v).replace('"a"', '"a\n\t"')]
    for _ in range(4):
        pairs = [
            {"edits": spell([random_value(rng, 3)]), "options": spell({"a": random_value(rng, 3)})}
            for spell in spellings * 2
        ]
        reply = "\n".join(xml_call("grep", **pair) for pair in pairs)
        expected = [{key: as_python_reads(text) for key, text in pair.items()} for pair in pairs]
        assert read(server, reply) == ("", expected)
