"""A mix of requests to every API, and what must be the same in their answers every time."""

import http.client
import json
import random

from scripted import CHAT, MESSAGES, RESPONSES, TAGGED, TAGS, make_model
from serving import copy_model
from templates import DATA, call, turn

PLACE = {
    "type": "object",
    "properties": {"city": {"type": "string", "pattern": "^[a-z]{2,5}$"}, "days": {"enum": [1, 2]}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
# The fields of other servers that take memory to read.
BORROWED = [
    {
        "logit_bias": [[5, 2], ["so on", -1], [6, False]],
        "allowed_token_ids": list(range(5, 90)),
        "stop_token_ids": [7, 8],
        "options": {"stop": ["yy"], "unheard_of": 1},
        "stop": ["zz"],
        "cache_salt": "salt",
        "unheard_of": 1,
    },
    {
        "logit_bias": {"5": 1, "QZ": False},
        "guided_json": '{"type": "object"}',
        "structured_outputs": {"json": json.dumps(PLACE)},
        "enable_thinking": False,
        "user": "someone",
    },
]
FUNCTION = {"name": "f", "parameters": PLACE, "strict": True}
# These depend on the moment, the cache or the drafts, and not on the request alone.
PASSING = {"id", "item_id", "call_id", "created", "created_at", "timings", "prompt_tokens_details"}
PASSING |= {"input_tokens_details", "cache_read_input_tokens"}


def chat_model(folder, source):
    """A tiny model with the markers and the template of a reasoning one."""
    template = TAGGED.read_text(encoding="utf-8")
    marked = make_model(folder / "marked", template, 4096, TAGS)
    model = copy_model(DATA / source, folder / "model", template=template)
    (model / "tokenizer.json").write_bytes((marked / "tokenizer.json").read_bytes())
    return model


def requests(seed):
    """Their prompts share a start, and repeat themselves so that prompt lookup has drafts."""
    dice = random.Random(seed)
    text = "the same start " * 12 + f"then {dice.random()} " * dice.randint(1, 6)
    asked = [turn("user", text)]
    called = [
        *asked,
        turn("assistant", "", tool_calls=[call("f", '{"days": 1}')]),
        turn("tool", "2"),
    ]
    format_ = {"type": "json_schema", "name": "place", "schema": PLACE}
    bodies = [
        ("/v1/completions", {"prompt": text, "logprobs": 2, "stop": ["zz"]}),
        ("/v1/completions", {"prompt": text, "json_schema": PLACE, "priority": 1}),
        (CHAT, {"messages": asked, "logprobs": True, "thinking_budget_tokens": 5}),
        (
            CHAT,
            {"messages": called, "tools": [{"function": FUNCTION}], "tool_choice": "required"}
            | {"chat_template_kwargs": {"enable_thinking": False}},
        ),
        (RESPONSES, {"input": text, "text": {"format": format_}, "reasoning": {"effort": "none"}}),
        (
            MESSAGES,
            {"messages": asked, "tools": [{"name": "f", "input_schema": PLACE}]}
            | {"tool_choice": {"type": "tool", "name": "f"}},
        ),
        ("/v1/completions", {"prompt": text} | BORROWED[seed % 2]),
        (CHAT, {"messages": asked} | BORROWED[1 - seed % 2]),
    ]
    for i, (path, body) in enumerate(bodies):
        length = 110 if "tools" in body else dice.randint(20, 40)
        sampling = {"temperature": dice.choice([0, 0.8]), "seed": seed, "max_tokens": length}
        yield path, body | sampling | {"stream": (seed + i) % 2 == 0}
    yield "/tokenize", {"content": text, "with_pieces": True}
    yield "/v1/messages/count_tokens", {"messages": asked, "cache_salt": "salt"}


def lasting(value):
    if isinstance(value, dict):
        if "cache_read_input_tokens" in value:
            value["input_tokens"] += value["cache_read_input_tokens"]
        return {key: lasting(item) for key, item in value.items() if key not in PASSING}
    return [lasting(item) for item in value] if isinstance(value, list) else value


def is_error(event):
    return bool(event.get("error")) or event.get("type") == "response.failed"


def answer(server, path, body):
    """The answer's lasting part; None if the server said that it failed, or hung up."""
    connection = None
    try:
        connection = server.begin("POST", path, body)
        response = connection.getresponse()
        text = response.read().decode()
    except (ConnectionError, http.client.HTTPException):
        return None
    finally:
        if connection:
            connection.close()
    if response.status != 200:
        assert response.status == 503 and json.loads(text)["error"]["message"], text
        return None
    if not body.get("stream"):
        return lasting(json.loads(text))
    lines = [line.removeprefix("data: ") for line in text.split("\n") if line.startswith("data: {")]
    events = [lasting(json.loads(line)) for line in lines]
    if is_error(events[-1]):
        return None
    # Those that only keep a connection alive come with time, and are numbered like the rest.
    kept = (e for e in events if e.get("type") not in ("ping", "response.in_progress"))
    return [event | {"sequence_number": 0} for event in kept]
