"""A server whose model says what a test tells it to, behind the real engine, parsers and routes."""

import json
from contextlib import contextmanager

import anthropic
from serving import PATIENCE, Server, copy_model
from templates import DATA
from tokenizers import Tokenizer

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
TAGGED, CHANNELS = (DATA / "templates" / f"{name}.jinja" for name in ("tagged", "channels"))
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
CONTROLS = ["<|start|>", "<|message|>", "<|eom|>", "<|eot|>"]


def make_model(folder, template, context, tags, controls=CONTROLS):
    """The tiny Qwen3, whose last merges give way to markers. As in Qwen, tags are not special."""
    copy_model(DATA / "tiny" / "qwen3", folder, context, template)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    model, added = tokenizer["model"], tokenizer["added_tokens"]
    for marker in [*tags, *controls]:
        number = model["vocab"].pop("".join(model["merges"].pop()))
        model["vocab"][marker] = number
        added.append(added[0] | {"id": number, "content": marker, "special": marker in controls})
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def anthropic_client(server):
    return anthropic.Anthropic(
        base_url=server.url,
        api_key="any",
        max_retries=0,
        timeout=PATIENCE,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


class ScriptedServer(Server):
    """tests/drivers/scripted.c describes the files."""

    def __init__(
        self, drivers, folder, template=TAGGED, context=4096, tags=TAGS, env=None, controls=CONTROLS
    ):
        text = template if isinstance(template, str) else template.read_text(encoding="utf-8")
        self.template = text
        self.folder = make_model(folder / "scripted", text, context, tags, controls)
        self.tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        super().__init__(drivers / "scripted", self.folder, env=env)
        self.anthropic = anthropic_client(self)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def spell(self, text):
        """A token for each character, and so no marker."""
        return [token for character in text for token in self.encode(character)]

    def say(self, *replies):
        """The next replies, as texts or tokens."""
        lines = [self.encode(reply) if isinstance(reply, str) else reply for reply in replies]
        script = "".join(" ".join(map(str, line)) + "\n" for line in lines)
        (self.folder / "script").write_text(script)

    def prompt_tokens(self):
        """Those of the last request, which must have had `cache_prompt` off."""
        return [int(token) for token in (self.folder / "prompt").read_text().split()]

    def prompt(self, path, **body):
        """The text of the prompt that the model is given for this request."""
        self.say("")
        self.post(path, **body, cache_prompt=False)
        return self.tokenizer.decode(self.prompt_tokens(), skip_special_tokens=False)

    def chat(self, reply, **body):
        """The choice that Chat Completions makes of a reply; a stream must make the same."""
        self.say(reply, reply)
        [whole] = self.post(CHAT, **body)["choices"]
        streamed = [chunk["choices"][0] for chunk in self.events(CHAT, **body)]
        assert streamed[-1]["finish_reason"] == whole["finish_reason"]
        assert join_deltas(choice["delta"] for choice in streamed) == meaning(whole["message"])
        return whole

    def typed_events(self, path, **body):
        """The events of a Responses or Messages stream."""
        response = self.request("POST", path, body | {"stream": True})
        assert response.status == 200, response.data
        return [typed_event(event) for event in response.data.decode().split("\n\n")[:-1]]

    @contextmanager
    def held(self):
        (self.folder / "hold").touch()
        try:
            yield
        finally:
            (self.folder / "hold").unlink()


def typed_event(text):
    name, data = text.split("\n")
    event = json.loads(data.removeprefix("data: "))
    assert name == f"event: {event['type']}"
    return event


def meaning(message):
    """A chat message as (reasoning, content, [(name, arguments)])."""
    calls = [call["function"] for call in message.get("tool_calls", [])]
    texts = (message.get(key) or "" for key in ("reasoning_content", "content"))
    return (*texts, [(call["name"], call["arguments"]) for call in calls])


def join_deltas(deltas):
    reasoning, content, calls = "", "", []
    for delta in deltas:
        reasoning += delta.get("reasoning_content", "")
        content += delta.get("content") or ""
        for call in delta.get("tool_calls", []):
            if call["index"] == len(calls):
                assert call["id"] and call["type"] == "function"
                calls.append((call["function"]["name"], ""))
            name, arguments = calls[call["index"]]
            calls[call["index"]] = (name, arguments + call["function"]["arguments"])
    return reasoning, content, calls


def xml_call(name, **values):
    body = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


def with_result(path, content):
    """A request whose history ends with a call of `read` and its result, in that API's shapes."""
    asked = {"role": "user", "content": "Read it."}
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
        result = {"type": "function_call_output", "call_id": "c", "output": content}
        return {"input": [asked, call, result]}
    if path == MESSAGES:
        call = {"content": [{"type": "tool_use", "id": "c", "name": "read", "input": {}}]}
        block = {"type": "tool_result", "tool_use_id": "c", "content": content}
        result = {"role": "user", "content": [block]}
    else:
        call = {"tool_calls": [{"id": "c", "function": {"name": "read", "arguments": "{}"}}]}
        result = {"role": "tool", "tool_call_id": "c", "content": content}
    return {"messages": [asked, {"role": "assistant"} | call, result]}


def history_of(body):
    return body.get("input") or body["messages"]


WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
}
ASKS_WEATHER = "Two cities.\n</think>\n\nLooking.\n\n" + "\n".join(
    [xml_call("weather", city="Oslo", days=2), xml_call("weather", city="東京")]
)
WEATHER_CALLS = [{"city": "Oslo", "days": 2}, {"city": "東京"}]
