"""A request for each chat API that uses as many of its features as it can."""

from scripted import CHAT, MESSAGES, RESPONSES, WEATHER
from templates import call, parts, turn

FUNCTION = {"name": "f", "description": "F.", "parameters": WEATHER, "strict": True}
FORMAT = {"type": "json_schema", "schema": {"$ref": "#/$defs/a", "$defs": {"a": {"const": 1}}}}
ASKED = turn("assistant", "So.", reasoning_content="Hm.", tool_calls=[call("f", "{}")])
USE = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": 1}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": parts("b"), "is_error": False}
CUSTOM = {"type": "custom", "name": "c", "format": {"syntax": "lark", "definition": "x"}}
LATE = {"name": "late", "input_schema": {}}
CHANGES = [
    {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": LATE}},
    {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "f"}},
    {"type": "document", "title": "t", "source": {"type": "base64", "data": "YQ=="}},
]
UPDATE = {"remove": [{"type": "namespace", "name": "n"}], "add": [{"definition": CUSTOM}]}
REQUESTS = {
    CHAT: {
        "messages": [turn("user", parts("a")), ASKED, turn("tool", "b"), turn("system", "c")],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": {"tools": [{"name": "f"}]}},
        "response_format": {"type": "json_schema", "json_schema": FORMAT},
    },
    RESPONSES: {
        "input": [
            turn("user", [{"type": "input_text", "text": "a"}]),
            {"type": "reasoning", "content": [{"text": "Hm."}], "summary": []},
            {"type": "custom_tool_call", "call_id": "t", "name": "c", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "t", "output": "b"},
            {"type": "configuration_update", "tools": UPDATE},
            {"type": "shell_call_output", "call_id": "t", "output": [{"stdout": "c"}]},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [CUSTOM]}],
        "reasoning": {"effort": "low", "summary": "auto"},
        "text": {"format": FORMAT},
    },
    MESSAGES: {
        "system": parts("s"),
        "messages": [
            turn("assistant", [{"type": "compaction", "content": "a"}]),
            turn("system", CHANGES),
            turn("assistant", [{"type": "thinking", "thinking": "", "signature": "bough1:"}, USE]),
            turn("user", [RESULT]),
            turn("assistant", parts("Well")),
        ],
        "tools": [{"name": "f", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "auto"},
        "thinking": {"type": "enabled", "budget_tokens": 1, "display": "omitted"},
    },
}
