"""What the tests of chat templates share: the driver, the oracle and sample conversations."""

import copy
import json
import subprocess
from pathlib import Path

from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

INVALID, UNSUPPORTED, NOT_FOUND = 1, 2, 3
DATA = Path(__file__).resolve().parents[1] / "data"
TINY = DATA / "tiny" / "qwen2"
SHARED = sorted((DATA.parents[2] / "shared" / "reference" / "data").glob("*.jinja"))
# What the lines of tests/data/templates/snippets.txt may use.
VARIABLES = {
    "n": 5,
    "s": "Héllo wörld 😀",
    "l": [3, 1, 2],
    "d": {"b": 2, "a": 1},
    "big": 2**64 - 1,
    "schema": {"items": "kept", "pop": "kept"},
    "people": [
        {"name": "bo", "age": 30, "tags": ["x"]},
        {"name": "Cy", "age": 20, "tags": []},
        {"name": "Al", "age": 30, "tags": ["y", "z"]},
    ],
}


def run_cases(drivers, cases, model=TINY):
    """The results of tests/drivers/template.c, which describes both."""
    lines = "".join(json.dumps(case) + "\n" for case in cases).encode()
    done = subprocess.run(
        [drivers / "template", model], input=lines, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()
    results = [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]
    assert len(results) == len(cases)
    return results


def render(drivers, template, **variables):
    return run_cases(drivers, [{"template": template, "variables": variables}])[0]


def oracle(template, variables):
    """What transformers renders, or None if it fails."""
    try:
        return _compile_jinja_template(template).render(**copy.deepcopy(variables))
    except Exception:
        return None


def load_tokenizer(model=TINY):
    return AutoTokenizer.from_pretrained(model)


def as_transformers_takes(messages):
    """OpenAI's messages in the form that docs/reference/models.md promises to templates."""
    messages = copy.deepcopy(messages)
    for message in messages:
        message["role"] = message["role"].replace("developer", "system")
        content = message.get("content") or ""
        is_text = isinstance(content, str)
        between = "" if message["role"] == "assistant" else "\n"
        message["content"] = content if is_text else between.join(part["text"] for part in content)
        for function in (call["function"] for call in message.get("tool_calls") or []):
            if isinstance(function["arguments"], str):
                function["arguments"] = json.loads(function["arguments"])
        if not message.get("tool_calls"):
            message.pop("tool_calls", None)
    return messages


def chat_oracle(tokenizer, case, tokenize=False):
    return tokenizer.apply_chat_template(
        as_transformers_takes(case["messages"]),
        tools=case.get("tools") or None,
        chat_template=case.get("template"),
        tokenize=tokenize,
        return_dict=False,
        **{"add_generation_prompt": True, **case.get("variables", {})},
    )


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def call(name, arguments, number=0):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def tool(name, description, properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool(
        "weather",
        'Today\'s "weather" <b>à</b> 東京.\nSecond line.',
        {
            "city": {"type": "string", "description": "Where.", "enum": ["Oslo", "Zürich"]},
            "days": {"type": "integer", "description": "How long.", "default": 3, "minimum": 0.5},
        },
    ),
    tool(
        "edit",
        "Edits files.",
        {
            "lines": {"type": "array", "description": "New text.", "items": {"type": "string"}},
            "options": {
                "type": "object",
                "description": "More.",
                "properties": {"force": {"type": "boolean", "description": "Anyway."}},
            },
            "size": {"type": "number", "description": "Bytes.", "maximum": 2**64 - 1},
        },
    ),
]
WEATHER = call("weather", '{"days":2,"city":"Z\\u00fcrich"}')
EDIT = call("edit", {"lines": ["    x = 1\n", "it's"], "options": {"force": True, "by": None}}, 1)
CHAT = [
    turn("system", "Be brief.\n"),
    turn("user", "  Hej 😀\u00a0"),
    turn("assistant", "<think>\nWell.\n</think>\n\nHello!"),
    turn("user", parts("Two ", "parts")),
]
ONE_CALL = [
    turn("user", "Weather?"),
    turn("assistant", None, tool_calls=[WEATHER]),
    turn("tool", '{"sky": "clear"}', tool_call_id=WEATHER["id"], name="weather"),
]
TWO_CALLS = [
    turn("developer", "Use tools."),
    turn("user", "Both, please."),
    turn("assistant", "On it.", reasoning_content="\nTwo calls.\n", tool_calls=[WEATHER, EDIT]),
    turn("tool", parts("clear"), tool_call_id=WEATHER["id"]),
    turn("tool", "", tool_call_id=EDIT["id"]),
]
CONVERSATIONS = [
    {"messages": [turn("user", "Hi")]},
    {"messages": [turn("user", "")], "tools": []},
    {"messages": [turn("user", "Hi")], "tools": TOOLS, "variables": {"enable_thinking": True}},
    {"messages": CHAT},
    {"messages": CHAT[1:], "variables": {"enable_thinking": False, "reasoning_effort": "low"}},
    {"messages": CHAT[:3], "variables": {"add_generation_prompt": False}},
    {"messages": CHAT + CHAT},
    {"messages": ONE_CALL, "tools": TOOLS},
    {"messages": [*ONE_CALL, turn("assistant", "Clear.", tool_calls=[]), turn("user", "Thanks")]},
    {"messages": TWO_CALLS, "tools": TOOLS},
    {
        "messages": [*TWO_CALLS, turn("assistant", "Done.", reasoning="So."), turn("user", "More")],
        "tools": TOOLS,
        "variables": {"preserve_thinking": True},
    },
]
