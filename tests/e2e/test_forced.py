"""Forced calls and JSON output in each API. The model has random weights, so only the constraint
can make its replies valid."""

import json
from typing import Literal

import jsonschema
import pydantic
import pytest
from scripted import CHANNELS, CHAT, TAGGED, TAGS, anthropic_client, make_model
from serving import HELLO, Server, error_of


class Place(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    sky: Literal["clear", "1", "true"]
    windy: bool


class Forecast(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    code: Literal["7", " a\n", "null"]
    days: int = pydantic.Field(ge=1, le=9)
    place: Place | None


SCHEMA = Forecast.model_json_schema()
SCHEMAS = {"one": {"additionalProperties": False}, "two": SCHEMA}
FUNCTIONS = [{"name": name, "parameters": SCHEMAS[name], "strict": True} for name in SCHEMAS]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
BRIEF = {"thinking_budget_tokens": 4, "temperature": 1}
TEMPLATES = {
    "xml": TAGGED.read_text(),
    "json": "{% set tool_call_format = 'json' %}" + TAGGED.read_text(),
    "channels": CHANNELS.read_text(),
    "none": "{% for message in messages %}{{ message.content }}{% endfor %}",
}


def serve(bough, folder, name):
    tags = [] if name == "none" else TAGS
    return Server(bough, make_model(folder / "model", TEMPLATES[name], 4096, tags))


@pytest.fixture(scope="module")
def server(bough, tmp_path_factory):
    with serve(bough, tmp_path_factory.mktemp("forced"), "xml") as running:
        yield running


@pytest.mark.parametrize("name", TEMPLATES)
def test_forced_calls_fit_their_schema_in_every_syntax(bough, tmp_path, name):
    only_two = {"type": "function", "function": {"name": "two"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [only_two]}}
    fields = BRIEF | {"messages": HELLO, "tools": TOOLS, "parallel_tool_calls": False}
    seen = set()
    with serve(bough, tmp_path, name) as server:
        for seed, choice in enumerate(["required", only_two, allowed]):
            [reply] = server.post(CHAT, **fields, tool_choice=choice, seed=seed)["choices"]
            [call] = (each["function"] for each in reply["message"]["tool_calls"])
            assert call["name"] in (["one", "two"] if choice == "required" else ["two"])
            jsonschema.validate(json.loads(call["arguments"]), SCHEMAS[call["name"]])
            seen.add(call["arguments"])
    assert len(seen) > 1


def test_the_sdks_parse_answers(server):
    extra = {"model": "m", "extra_body": BRIEF | {"seed": 1}}
    chat = server.client.chat.completions.parse(messages=HELLO, response_format=Forecast, **extra)
    response = server.client.responses.parse(input="Hello", text_format=Forecast, **extra)
    config = {"format": {"type": "json_schema", "schema": SCHEMA}}
    message = anthropic_client(server).messages.create(
        messages=HELLO, max_tokens=999, output_config=config, **extra
    )
    assert isinstance(chat.choices[0].message.parsed, Forecast)
    assert isinstance(response.output_parsed, Forecast)
    jsonschema.validate(json.loads(message.content[0].text), SCHEMA)


@pytest.mark.parametrize(
    "fields",
    [{"json_schema": SCHEMA}, {"response_format": {"type": "json_object", "schema": SCHEMA}}],
)
def test_llama_servers_spellings_in_both_completions_routes(server, fields):
    fields = fields | BRIEF | {"seed": 3, "max_tokens": 999}
    text = server.post("/v1/completions", prompt="Once", **fields)["choices"][0]["text"]
    content = server.post(CHAT, messages=HELLO, **fields)["choices"][0]["message"]["content"]
    for answer in (text, content):
        jsonschema.validate(json.loads(answer), SCHEMA)


def test_responses_and_messages_force_calls(server):
    extra = {"model": "m", "extra_body": BRIEF | {"seed": 2}}
    nested = [{"type": "function"} | function for function in FUNCTIONS]
    space = {"type": "namespace", "name": "n", "description": "", "tools": nested}
    choice = {"type": "function", "name": "two", "namespace": "n"}
    reply = server.client.responses.create(input="Hi", tools=[space], tool_choice=choice, **extra)
    assert (reply.output[-1].namespace, reply.output[-1].name) == ("n", "two")
    jsonschema.validate(json.loads(reply.output[-1].arguments), SCHEMA)
    tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
    for choice in ({"type": "tool", "name": "two"}, {"type": "any"}):
        choice["disable_parallel_tool_use"] = True
        [block] = (
            anthropic_client(server)
            .messages.create(
                messages=HELLO, max_tokens=999, tools=tools, tool_choice=choice, **extra
            )
            .content
        )
        assert block.name == choice.get("name", block.name)
        jsonschema.validate(block.input, SCHEMAS[block.name])


def test_what_cannot_be_enforced_is_refused(server):
    def refusal(**fields):
        return error_of(server.request("POST", CHAT, {"messages": HELLO} | fields), 400)["message"]

    unique = {"type": "object", "properties": {"a": {"type": "array", "uniqueItems": True}}}
    tool = {"function": {"name": "f", "parameters": unique, "strict": True}}
    wanted = {"type": "json_schema", "json_schema": {"schema": unique, "strict": True}}
    assert "uniqueItems" in refusal(response_format=wanted)
    assert "the tool 'f'" in refusal(tools=[tool]) and "uniqueItems" in refusal(tools=[tool])
    begun = [*HELLO, {"role": "assistant", "content": "{"}]
    as_json = {"response_format": {"type": "json_object"}, "continue_final_message": True}
    assert "cannot be continued" in refusal(messages=begun, **as_json)
    wanted["json_schema"]["strict"] = False
    server.post(CHAT, messages=HELLO, response_format=wanted, max_tokens=1)
