"""Histories that agents send back hit the prefix cache, and each API counts that in its own way."""

import pytest
from scripted import ASKS_WEATHER, CHAT, MESSAGES, RESPONSES, TAGGED, WEATHER, ScriptedServer
from serving import Server, copy_model
from templates import DATA, parts, turn
from tokenizers import Tokenizer

FUNCTION = {"name": "weather", "parameters": WEATHER}
SAID_TOOLS = [{"name": "weather", "input_schema": WEATHER}]


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("cache")) as running:
        yield running


def chat_step(server, history):
    """Adds a reply and its results to the history. Gives (prompt, cached, reply) in tokens."""
    reply = server.post(CHAT, messages=history, tools=[{"type": "function", "function": FUNCTION}])
    message, usage = reply["choices"][0]["message"], reply["usage"]
    history.append(message)
    history += [turn("tool", "Wet.", tool_call_id=each["id"]) for each in message["tool_calls"]]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    return usage["prompt_tokens"], cached, usage["completion_tokens"]


def responses_step(server, history):
    events = server.typed_events(RESPONSES, input=history, tools=[{"type": "function"} | FUNCTION])
    output, usage = (events[-1]["response"][key] for key in ("output", "usage"))
    ids = [item["call_id"] for item in output if "call_id" in item]
    history += output
    history += [{"type": "function_call_output", "call_id": id, "output": "Wet."} for id in ids]
    cached = usage["input_tokens_details"]["cached_tokens"]
    return usage["input_tokens"], cached, usage["output_tokens"]


def messages_step(server, history):
    system = parts(f"x-anthropic-billing-header: cch={len(history)};", "Be brief.")
    fields = {"system": system, "tools": SAID_TOOLS, "thinking": {"type": "adaptive"}}
    with server.anthropic.messages.stream(
        model="m", max_tokens=999, messages=history, **fields
    ) as events:
        reply = events.get_final_message()
    ids = [block.id for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": id, "content": "Wet."} for id in ids]
    history += [turn("assistant", reply.content), turn("user", results)]
    cached = reply.usage.cache_read_input_tokens
    return reply.usage.input_tokens + cached, cached, reply.usage.output_tokens


@pytest.mark.parametrize("step", [chat_step, responses_step, messages_step])
def test_each_step_of_an_agent_reuses_all_that_came_before(server, step):
    history = [turn("user", step.__name__)]
    server.say(*[ASKS_WEATHER] * 3)
    prompt, _, reply = step(server, history)
    for _ in range(2):
        computed = prompt + reply - 1  # the token that ended the turn never entered a pass
        history.append(turn("system", "A reminder."))
        prompt, cached, reply = step(server, history)
        assert cached == computed < prompt


def test_reuse_reaches_the_reasoning_that_a_new_question_drops(server):
    question = [turn("user", "Why " * 100)]
    server.say("Old.\n</think>\n\nSo.", "")
    first = server.post(CHAT, messages=question)
    second = server.post(CHAT, messages=[*question, first["choices"][0]["message"], *question])
    unchanged = first["usage"]["prompt_tokens"] - len(server.encode("<think>\n"))
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] == unchanged


@pytest.fixture(scope="module", params=["qwen35", "muse"])
def hybrid(request, bough, tmp_path_factory):
    """A model with recurrent state, and one with sliding windows."""
    folder = tmp_path_factory.mktemp("hybrid") / "model"
    copy_model(DATA / "families" / request.param, folder, 2048, TAGGED.read_text(encoding="utf-8"))
    with Server(bough, folder, "--cache-disk", "0", "--draft", "off") as running:
        running.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        yield running


def chat_counts(server, history):
    """Gives the prompt's tokens, and how many of them were cached."""
    usage = server.post(CHAT, messages=history, max_tokens=2)["usage"]
    return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]


def responses_counts(server, history):
    usage = server.post(RESPONSES, input=history, max_output_tokens=16)["usage"]
    return usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]


def messages_counts(server, history):
    usage = server.post(MESSAGES, model="m", messages=history, max_tokens=2)["usage"]
    cached = usage["cache_read_input_tokens"]
    return usage["input_tokens"] + cached, cached


@pytest.mark.parametrize("counts", [chat_counts, responses_counts, messages_counts])
def test_an_edited_last_message_resumes_at_its_start(hybrid, counts):
    history = [turn("user", counts.__name__ * 8), turn("assistant", "So it is. " * 10)]
    counts(hybrid, [*history, turn("user", "Why is that? " * 5 + "Say.")])
    edited = "How is that? " * 5 + "Say."
    prompt, cached = counts(hybrid, [*history, turn("user", edited)])
    rest = f"\n<|im_start|>user\n{edited}<|im_end|>\n<|im_start|>assistant\n<think>\n"
    if counts is messages_counts:  # which does not think unless asked
        rest += "\n</think>\n\n"
    assert prompt - cached == len(hybrid.tokenizer.encode(rest, add_special_tokens=False))
