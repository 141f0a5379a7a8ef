"""Tools that are found or added in the middle of a conversation, in the shapes that Claude Code and
Codex send. The prompt so far must stay as it is, and the new tool must be callable."""

import json

import pytest
from scripted import MESSAGES, RESPONSES, WEATHER, ScriptedServer, xml_call
from serving import HELLO
from templates import turn

QUERY = {"type": "object", "properties": {"query": {"type": "string"}}}
SEARCH = {"name": "ToolSearch", "input_schema": QUERY}
DEFERRED = {"name": "weather", "description": "Looks up.", "input_schema": WEATHER}
DEFERRED |= {"defer_loading": True}
CLIENT_SEARCH = {"type": "tool_search", "execution": "client", "parameters": QUERY}
FUNCTION = {"type": "function", "name": "weather", "description": "Looks up."}
FUNCTION |= {"parameters": WEATHER, "defer_loading": True}
SKY = {"type": "namespace", "name": "sky", "description": "", "tools": [FUNCTION]}
THOUGHT = "Hm.\n</think>\n\n"


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("search")) as running:
        yield running


def listed(prompt):
    """The names in the template's own list of tools."""
    lines = prompt.partition("<|im_end|>")[0].splitlines()
    return [json.loads(line)["function"]["name"] for line in lines if line.startswith("{")]


def reference(name):
    return {"type": "tool_reference", "name": name}


def test_a_tool_that_claude_code_finds_leaves_the_cache_whole(server):
    fields = {
        "model": "m",
        "max_tokens": 999,
        "thinking": {"type": "adaptive", "display": "updates"},
    }
    placeholder = {"name": "Placeholder", "input_schema": {}, "defer_loading": True}
    create = server.anthropic.beta.messages.create
    server.say(THOUGHT + xml_call("ToolSearch", query="sky"), THOUGHT + xml_call("weather", city=7))
    first = create(messages=HELLO, tools=[placeholder, SEARCH], **fields)
    found = [{"type": "tool_reference", "tool_name": "weather"}] * 2
    result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": found}
    history = [*HELLO, turn("assistant", first.content), turn("user", [result])]
    tools = [SEARCH, placeholder, DEFERRED]
    second = create(messages=history, tools=tools, **fields)
    assert second.content[-1].input == {"city": "7"}  # a string, as the tool's schema says
    before = first.usage.input_tokens + first.usage.cache_read_input_tokens
    assert second.usage.cache_read_input_tokens >= before + first.usage.output_tokens - 1
    prompt = server.tokenizer.decode(server.prompt_tokens())
    assert prompt.count("Looks up.") == 1 and prompt.index("Looks up.") > prompt.index(
        "ToolSearch>"
    )
    assert "Placeholder" not in prompt


@pytest.mark.parametrize("inline", [False, True])
def test_tools_are_added_and_removed_by_system_messages(server, inline):
    tool = {"type": "tool_definition", "definition": DEFERRED} if inline else reference("weather")
    added = [*HELLO, turn("system", [{"type": "tool_addition", "tool": tool}])]
    tools = [SEARCH] if inline else [DEFERRED, SEARCH]
    prompt = server.prompt(MESSAGES, messages=added, tools=tools)
    assert listed(prompt) == ["ToolSearch"] and json.dumps(WEATHER, separators=",:") in prompt
    choice = {"tool_choice": {"type": "tool", "name": "weather"}, "tools": tools}
    server.say(xml_call("weather", city="Oslo"))
    assert server.post(MESSAGES, messages=added, **choice)["content"][0]["name"] == "weather"

    removals = [
        {"type": "tool_removal", "tool": reference(name)} for name in ("weather", "ToolSearch")
    ]
    removed = [*added, turn("assistant", "So."), *HELLO, turn("system", removals)]
    prompt = server.prompt(MESSAGES, messages=removed, tools=tools)
    assert listed(prompt) == ["ToolSearch"] and "ToolSearch is not available" in prompt
    assert server.request("POST", MESSAGES, {"messages": removed} | choice).status == 400


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_that_codex_finds_leaves_the_cache_whole(server, stream):
    def ask(items):
        fields = {"model": "m", "input": items, "tools": [CLIENT_SEARCH]}
        if not stream:
            return server.client.responses.create(**fields)
        *_, done, last = server.client.responses.create(**fields, stream=True)
        assert done.item == last.response.output[-1]
        return last.response

    server.say(
        THOUGHT + xml_call("tool_search", query="rain"), THOUGHT + xml_call("sky.weather", city=7)
    )
    first = ask(HELLO)
    search = first.output[-1]
    assert (search.type, search.execution) == ("tool_search_call", "client")
    assert search.arguments == {"query": "rain"}
    found = {"type": "tool_search_output", "call_id": search.call_id, "tools": [SKY]}
    second = ask([*HELLO, *(item.model_dump() for item in first.output), found])
    call = second.output[-1]
    assert (call.namespace, call.name, json.loads(call.arguments)) == (
        "sky",
        "weather",
        {"city": "7"},
    )
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1
    assert "Looks up." in server.tokenizer.decode(server.prompt_tokens())


def test_tools_that_come_only_as_items(server):
    patch = {"type": "custom", "name": "patch"}
    items = [{"type": "additional_tools", "role": "developer", "tools": [SKY]}, *HELLO]
    assert server.prompt(RESPONSES, input=items) == server.prompt(
        RESPONSES, input=HELLO, tools=[SKY]
    )
    update = {"add": [{"definition": patch}], "remove": [{"type": "namespace", "name": "sky"}]}
    items.append({"type": "configuration_update", "tools": update})
    prompt = server.prompt(RESPONSES, input=items)
    assert listed(prompt) == ["sky.weather"] and "tools of sky are not available" in prompt
    server.say(THOUGHT + xml_call("patch", input="+a"))
    call = server.post(RESPONSES, input=items)["output"][-1]
    assert (call["type"], call["name"], call["input"]) == ("custom_tool_call", "patch", "+a")


def test_deferred_tools_are_listed_if_nothing_could_find_them(server):
    def names(path, *tools):
        return listed(server.prompt(path, messages=HELLO, input=HELLO, tools=tools))

    hosted = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert names(MESSAGES, hosted, SEARCH, DEFERRED) == ["ToolSearch", "weather"]
    assert names(MESSAGES, DEFERRED) == ["weather"]
    assert names(RESPONSES, {"type": "tool_search"}, SKY) == ["sky.weather"]
    assert names(RESPONSES, CLIENT_SEARCH, SKY) == ["tool_search"]
