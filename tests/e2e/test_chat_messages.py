"""Every role and part of Chat Completions' messages is rendered, or stood in for."""

import typing

import pytest
from histories import function_call, result
from image_files import ask, encoded, image_part, picture, saved, user_turn
from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionMessageParam
from scripted import CHAT, ScriptedServer
from serving import HELLO, Server, error_of
from templates import parts, turn
from tower_files import VISION

FIRST, SECOND = saved(picture(1)), saved(picture(2))
CALLED = turn("assistant", None, tool_calls=[function_call("c", "run", {"input": "ls"})])


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("messages")) as running:
        yield running


def prompt(server, *messages):
    return server.post("/apply-template", messages=messages)["prompt"]


def names_in(union, member):
    hints = (typing.get_type_hints(each)[member] for each in typing.get_args(union))
    return {name for hint in hints for name in literals(hint)}


def literals(hint):
    return [hint] if isinstance(hint, str) else sum(map(literals, typing.get_args(hint)), [])


def test_every_role_of_the_sdk_is_rendered(server):
    roles = names_in(ChatCompletionMessageParam, "role")
    assert "function" in roles
    for role in roles:
        assert "Some words." in prompt(server, turn(role, "Some words.", name="f"), *HELLO)
        prompt(server, *HELLO, turn(role, None))


SHOWN_AS = [
    ({"type": "text", "text": "Words."}, "Words."),
    (image_part(FIRST), "An image was left out"),
    ({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}, "cannot hear"),
    ({"type": "file", "file": {"filename": "a.txt", "file_data": encoded(b"Tide.")}}, "Tide."),
    ({"type": "file", "file": {"file_id": "file-1"}}, "left out"),
    ({"type": "refusal", "refusal": "No."}, "No."),
    ({"type": "hologram", "depth": 3}, "hologram"),
    ("A bare string.", "A bare string."),
]


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_every_part_of_the_sdk_is_rendered_or_stood_in_for(server, role):
    tried = {part["type"] for part, _ in SHOWN_AS if isinstance(part, dict)}
    assert names_in(ChatCompletionContentPartParam, "type") <= tried
    for part, words in SHOWN_AS:
        assert words in prompt(server, *HELLO, CALLED, turn(role, [part]), *HELLO)


def test_old_and_custom_calls_are_calls(server):
    expected = prompt(server, *HELLO, CALLED, result("c", "a.txt"))
    old = turn("assistant", None, function_call=CALLED["tool_calls"][0]["function"])
    assert prompt(server, *HELLO, old, turn("function", "a.txt", name="run")) == expected
    custom = {"id": "c", "type": "custom", "custom": {"name": "run", "input": "ls"}}
    called = turn("assistant", None, tool_calls=[custom])
    assert prompt(server, *HELLO, called, result("c", "a.txt")) == expected


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"content": None, "refusal": "No."}, {"content": "No."}),
        ({"audio": {"id": "a", "transcript": "Yes."}}, {"content": "Yes."}),
        (
            {"audio": {"id": "a"}},
            {"content": "[A spoken reply was left out: only its id was sent.]"},
        ),
        (
            {"content": [{"type": "thinking", "thinking": "Hm."}, *parts("Ye", "s.")]},
            {"content": "Yes.", "reasoning_content": "Hm."},
        ),
        ({"content": "Yes.", "reasoning": {"effort": "low"}}, {"content": "Yes."}),
    ],
)
def test_what_else_an_assistant_may_have_said(server, sent, meant):
    role = {"role": "assistant"}
    assert prompt(server, *HELLO, role | sent) == prompt(server, *HELLO, role | meant)


def test_without_vision_only_an_image_in_the_newest_question_is_refused(server):
    answered = [*HELLO, CALLED, result("c", [image_part(FIRST)])]
    assert prompt(server, *answered, user_turn(FIRST)).count("cannot see images") == 2
    for newest in (user_turn(FIRST), turn("user", "What?", images=[encoded(FIRST)])):
        for after in ([], [turn("system", "Hurry.")], [turn("assistant", "It is")]):
            body = {"messages": [*answered, turn("assistant", "Done."), newest, *after]}
            assert error_of(server.request("POST", CHAT, body), 400)["code"] == "unsupported"


def test_images_stay_with_their_messages(bough):
    calls = turn("assistant", None, tool_calls=[function_call(each, "look", {}) for each in "ab"])
    first, second = result("a", [image_part(FIRST)]), result("b", [image_part(SECOND)])
    swapped = [first | {"tool_call_id": "b"}, second | {"tool_call_id": "a"}]
    with Server(bough, VISION / "muse", "-c", 1000) as server:

        def reply(*messages):
            return ask(server, messages, max_tokens=2)[0]

        ordered = reply(*HELLO, calls, first, second)
        assert reply(*HELLO, calls, second, first) == ordered != reply(*HELLO, calls, *swapped)
        bare = turn("user", "What?", images=[encoded(FIRST)])
        assert reply(bare) == reply(user_turn(FIRST, "What?"))
