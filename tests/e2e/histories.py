"""Random conversations, and the same history in the shapes of each API."""

import json
from itertools import count

from scripted import CHAT, MESSAGES, RESPONSES
from templates import parts, turn

EDGES = ["", "", "", " ", "\n", "\n\n", "\t", "\u00a0"]
WORDS = ["tide", "Zürich", "東京 🦜", 'a "b"', "x = {1}", "it's\nso", "<b>", "user", "\\n"]
VALUES = [*WORDS, "", 3, -0.5, True, None, ["a", {"b": 1}], {}]


def random_text(rng):
    return rng.choice(EDGES) + " ".join(rng.sample(WORDS, rng.randint(1, 3))) + rng.choice(EDGES)


def random_content(rng):
    if rng.random() < 0.2:
        return parts(*(random_text(rng) for _ in range(rng.randint(1, 3))))
    return random_text(rng)


def function_call(identifier, name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": text}}


def result(identifier, content, **more):
    return turn("tool", content, tool_call_id=identifier, **more)


def random_answer(rng):
    message = turn("assistant", random_content(rng))
    if rng.random() < 0.5:
        message[rng.choice(["reasoning_content", "reasoning"])] = random_text(rng)
    elif rng.random() < 0.3:
        message["content"] = f"<think>\n{random_text(rng)}\n</think>\n\n{random_text(rng)}"
    return message


def orderly_history(rng, system, calls, text_beside_calls):
    """A history whose results follow their calls in order. A role may speak twice in a row."""
    numbers = count()
    messages = [turn(rng.choice(["system", "developer"]), random_content(rng))] * system
    role = "user" if rng.random() < 0.9 else "assistant"
    for _ in range(rng.randint(1, 6)):
        if role == "user":
            messages.append(turn("user", random_content(rng)))
        elif calls and rng.random() < 0.5:
            made = [
                function_call(
                    f"call{next(numbers):05}",
                    rng.choice(["weather", "edit"]),
                    {key: rng.choice(VALUES) for key in rng.sample("abc", rng.randint(0, 3))},
                )
                for _ in range(rng.randint(1, 3))
            ]
            message = random_answer(rng) | {"tool_calls": made}
            if not text_beside_calls or rng.random() < 0.5:
                message["content"] = None
            messages += [message, *(result(each["id"], random_content(rng)) for each in made)]
            continue
        else:
            messages.append(random_answer(rng))
        if rng.random() < 0.9:
            role = "user" if role == "assistant" else "assistant"
    return messages


def with_results_shuffled(rng, messages):
    shuffled, results = [], []
    for message in [*messages, None]:
        if message and message["role"] == "tool":
            results.append(message)
        else:
            shuffled += [*rng.sample(results, len(results)), message]
            results = []
    return shuffled[:-1]


def unruly_history(rng):
    """Roles in any order, ids that clash or match nothing, broken arguments and empty texts. Gives
    the messages, and the words of theirs that a prompt must not lose."""
    words = []

    def text():
        if rng.random() < 0.2:
            return rng.choice(["", " \n"])
        words.append(f"w{len(words)}w")
        return words[-1]

    def identifier():
        return rng.choice(["call_0", "call_1", "toolu_01A-b", "abcdefghi", ""])

    messages = []
    for _ in range(rng.randint(1, 8)):
        role = rng.choice(["system", "user", "user", "assistant", "assistant", "tool", "tool"])
        message = result(identifier(), text()) if role == "tool" else turn(role, text())
        if role == "assistant" and rng.random() < 0.3:
            message["reasoning_content"] = "So."
        if role == "assistant" and rng.random() < 0.5:
            arguments = [{"city": "Oslo"}, {}, "", '{"city": "Os', "[1]", "null"]
            message["tool_calls"] = [
                function_call(identifier(), rng.choice(["weather", "gone"]), rng.choice(arguments))
                for _ in range(rng.randint(1, 3))
            ]
        messages.append(message)
    return messages, words


# ---- The other APIs, for messages whose content is a string ----


def response_items(message):
    if message["role"] == "tool":
        kind = "function_call_output"
        return [{"type": kind, "call_id": message["tool_call_id"], "output": message["content"]}]
    items = []
    if "reasoning_content" in message:
        thought = {"type": "reasoning_text", "text": message["reasoning_content"]}
        items.append({"type": "reasoning", "summary": [], "content": [thought]})
    items.append(turn(message["role"], message["content"]))
    calls = message.get("tool_calls", [])
    return items + [{"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls]


def tool_use(call):
    text = call["function"]["arguments"]
    given = json.loads(text) if text.endswith("}") else {}
    return {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": given}


def anthropic_message(message):
    if message["role"] == "tool":
        block = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
        return turn("user", [block | {"content": message["content"]}])
    blocks = parts(message["content"]) + [tool_use(each) for each in message.get("tool_calls", [])]
    if "reasoning_content" in message:
        thought = {"type": "thinking", "thinking": message["reasoning_content"], "signature": ""}
        blocks.insert(0, thought)
    return turn(message["role"], blocks)


def request_body(path, messages, tools=()):
    functions = [each["function"] for each in tools]
    if path == RESPONSES:
        items = [item for message in messages for item in response_items(message)]
        return {"input": items, "tools": [{"type": "function", **each} for each in functions]}
    if path == MESSAGES:
        listed = [{"name": each["name"], "input_schema": each["parameters"]} for each in functions]
        return {"messages": [anthropic_message(each) for each in messages], "tools": listed}
    assert path == CHAT
    return {"messages": messages, "tools": list(tools)}
