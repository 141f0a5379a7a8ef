"""Stop strings that hold a control token, with the model's tokens scripted."""

import pytest
from scripted import ScriptedServer, meaning
from serving import HELLO

TOOLS = [{"type": "function", "function": {"name": "f"}}]


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("stops")) as running:
        yield running


@pytest.mark.parametrize(
    ("reply", "stop", "text"),
    [
        ("a<|im_start|>b", "<|im_start|>", "a"),
        ("a<|im_start|>b", "<|im_start|>x", "ab"),
        ("a \n<|im_start|>user b", "\n<|im_start|>user", "a "),
        ("a <fun<|im_start|>b", "<|im_start|>", "a <fun"),
    ],
)
def test_a_chat_stops_where_a_completion_does(server, reply, stop, text):
    choice = server.chat(reply, messages=HELLO, tools=TOOLS, enable_thinking=False, stop=[stop])
    assert meaning(choice["message"]) == ("", text, [])
    server.say(reply)
    [completion] = server.post("/v1/completions", prompt="Hi", stop=[stop])["choices"]
    assert completion["text"] == text


def test_the_reasoning_is_not_stopped(server):
    choice = server.chat("a<|im_start|>b\n</think>\n\nc", messages=HELLO, stop=["<|im_start|>"])
    assert meaning(choice["message"]) == ("ab", "c", [])
