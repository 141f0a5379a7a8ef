#!/usr/bin/env python3
"""Gives 20 tool tasks to a server of the Chat Completions API, and prints how many succeed.

Replies are greedy and without reasoning. A task succeeds if the model makes the calls that it
needs, changes nothing else, and ends with an answer that holds the expected fact. Each group of
five tasks shares its tools, and the groups run at once.
"""

import argparse
import json
import re
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

Json = dict[str, Any]
Call = tuple[str, Json]
MAX_TURNS, MAX_TOKENS = 4, 160
SYSTEM = "Use the tools when you need them. Answer in one short sentence."
TEXT, INTEGER, NUMBER, FLAG = ({"type": t} for t in ("string", "integer", "number", "boolean"))
TEXTS = {"type": "array", "items": TEXT}


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Json
    writes: bool = False


class Task(NamedTuple):
    question: str
    calls: list[tuple[str, Json, Any]]  # the calls that it needs, each with its result
    answer: str = ""  # a pattern that the last reply must hold


def one_of(*choices: str) -> Json:
    return TEXT | {"enum": list(choices)}


def record(**members: Json) -> Json:
    return {"type": "object", "properties": members, "required": list(members)}


TRAVEL = (
    [
        Tool("get_weather", "Gives a city's weather now.", {"city": TEXT}),
        Tool(
            "convert_currency",
            "Converts money between currencies, named by ISO codes.",
            {"amount": NUMBER, "source": TEXT, "target": TEXT},
        ),
        Tool(
            "find_train",
            "Finds the first train on a date (YYYY-MM-DD).",
            {"origin": TEXT, "destination": TEXT, "date": TEXT},
        ),
    ],
    [
        Task(
            "How warm is it in Lisbon?",
            [("get_weather", {"city": "Lisbon"}, {"celsius": 23})],
            "23",
        ),
        Task(
            "What are 80.5 Swiss francs in Japanese yen?",
            [("convert_currency", {"amount": 80.5, "source": "CHF", "target": "JPY"}, 13927)],
            "13,?927",
        ),
        Task(
            "When is the first train from Ghent to Lille on 9 March 2027?",
            [
                (
                    "find_train",
                    {"origin": "Ghent", "destination": "Lille", "date": "2027-03-09"},
                    {"departs": "06:42"},
                )
            ],
            "6:42",
        ),
        Task(
            "Give me the temperatures in Oslo and in Cairo.",
            [
                ("get_weather", {"city": "Oslo"}, {"celsius": 4}),
                ("get_weather", {"city": "Cairo"}, {"celsius": 31}),
            ],
            r"\b4\D.*31|31.*\b4\D",
        ),
        Task("What is the capital of Italy?", [], "Rome"),
    ],
)
SHOP = (
    [
        Tool("find_customer", "Gives the id of the customer with this email.", {"email": TEXT}),
        Tool("list_orders", "Lists a customer's orders.", {"customer_id": INTEGER}),
        Tool(
            "cancel_order",
            "Cancels an order.",
            {"order_id": TEXT, "reason": one_of("late", "damaged", "unwanted"), "refund": FLAG},
            writes=True,
        ),
    ],
    [
        Task(
            "What has customer 512 ordered?",
            [("list_orders", {"customer_id": 512}, [{"id": "A-7", "item": "kettle"}])],
            "kettle",
        ),
        Task(
            "Order B-19 arrived broken. Cancel it and give the money back.",
            [("cancel_order", {"order_id": "B-19", "reason": "damaged", "refund": True}, "done")],
        ),
        Task(
            "What has ines@example.org ordered?",
            [
                ("find_customer", {"email": "ines@example.org"}, {"customer_id": 8841}),
                ("list_orders", {"customer_id": 8841}, [{"id": "C-3", "item": "hammock"}]),
            ],
            "hammock",
        ),
        Task(
            "Customer 77 no longer wants the lamp. Find that order and cancel it, with no refund.",
            [
                (
                    "list_orders",
                    {"customer_id": 77},
                    [{"id": "D-1", "item": "rug"}, {"id": "D-2", "item": "lamp"}],
                ),
                (
                    "cancel_order",
                    {"order_id": "D-2", "reason": "unwanted", "refund": False},
                    "done",
                ),
            ],
        ),
        Task(
            "Is there a customer with the email tom@example.org?",
            [("find_customer", {"email": "tom@example.org"}, {"error": "no such customer"})],
            r"\bno\b|\bnot\b|n't",
        ),
    ],
)
FILES = (
    [
        Tool("read_file", "Gives a file's text.", {"path": TEXT}),
        Tool("write_file", "Writes a file.", {"path": TEXT, "text": TEXT}, writes=True),
        Tool("search", "Lists the files that hold a word.", {"word": TEXT}),
        Tool("run_tests", "Runs the project's tests.", {}),
    ],
    [
        Task(
            "Which port is set in conf/app.toml?",
            [("read_file", {"path": "conf/app.toml"}, 'host = "localhost"\nport = 7413\n')],
            "7413",
        ),
        Task(
            "Run the tests and tell me how many fail.",
            [("run_tests", {}, "41 passed, 6 failed")],
            r"\b6\b|six",
        ),
        Task(
            'Create hello.py with exactly this line: print("Grüße")',
            [("write_file", {"path": "hello.py", "text": 'print("Grüße")'}, "written")],
        ),
        Task(
            "Find the file that mentions MAX_RETRIES, read it, and tell me the value.",
            [
                ("search", {"word": "MAX_RETRIES"}, ["net/limits.py"]),
                ("read_file", {"path": "net/limits.py"}, "TIMEOUT = 30\nMAX_RETRIES = 17\n"),
            ],
            "17",
        ),
        Task(
            "Read a.txt, then write the same text to b.txt.",
            [
                ("read_file", {"path": "a.txt"}, "plum 58"),
                ("write_file", {"path": "b.txt", "text": "plum 58"}, "written"),
            ],
        ),
    ],
)
HOME = (
    [
        Tool("set_timer", "Starts a timer.", {"seconds": INTEGER}, writes=True),
        Tool("add_to_list", "Adds items to the shopping list.", {"items": TEXTS}, writes=True),
        Tool(
            "set_light",
            "Sets a room's light.",
            {"room": TEXT, "state": record(colour=TEXT, percent=INTEGER)},
            writes=True,
        ),
        Tool("read_sensor", "Reads a sensor.", {"kind": one_of("humidity", "noise", "power")}),
    ],
    [
        Task("Set a timer for two and a half minutes.", [("set_timer", {"seconds": 150}, "set")]),
        Task(
            "Put leeks, rice and soap on the shopping list.",
            [("add_to_list", {"items": ["leeks", "rice", "soap"]}, "added")],
        ),
        Task(
            "Make the kitchen light blue, at 40 percent.",
            [("set_light", {"room": "kitchen", "state": {"colour": "blue", "percent": 40}}, "set")],
        ),
        Task(
            "¿Cuánta humedad hay en casa?",
            [("read_sensor", {"kind": "humidity"}, {"percent": 63})],
            "63",
        ),
        Task("Thanks, that is all for today.", []),
    ],
)


def plain(value: Any) -> Any:
    """Letter case and white space around a string do not count."""
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.strip().lower() if isinstance(value, str) else value


def read_call(call: Json) -> Call:
    try:
        arguments = json.loads(call["function"]["arguments"])
    except ValueError:
        arguments = None
    return call["function"]["name"], plain(arguments)


def ask(url: str, tools: list[Tool], messages: list[Json]) -> Any:
    functions = [
        {
            "name": tool.name,
            "description": tool.description,
            "parameters": record(**tool.parameters),
        }
        for tool in tools
    ]
    body = {
        "messages": messages,
        "tools": [{"type": "function", "function": function} for function in functions],
        "temperature": 0,
        "max_tokens": MAX_TOKENS,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    request = urllib.request.Request(
        f"{url}/v1/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]


def fault_in(url: str, tools: list[Tool], task: Task, messages: list[Json]) -> str:
    """Runs a task, and says why it failed; the answer is empty if it succeeded."""
    needed = [(name, plain(arguments)) for name, arguments, _ in task.calls]
    made: list[Call] = []
    for _ in range(MAX_TURNS):
        reply = ask(url, tools, messages)
        messages.append(reply)
        if not reply.get("tool_calls"):
            break
        for call in reply["tool_calls"]:
            made.append(read_call(call))
            known = made[-1] in needed
            result = task.calls[needed.index(made[-1])][2] if known else {"error": "not found"}
            text = result if isinstance(result, str) else json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    else:
        return "it did not stop calling"
    if missing := [call[0] for call in needed if call not in made]:
        return f"it lacks the right call of {missing[0]}"
    writers = {tool.name for tool in tools if tool.writes}
    for i, call in enumerate(made):
        if not needed or (call[0] in writers and (call not in needed or call in made[:i])):
            return f"it should not have called {call[0]}"
    answer = reply.get("content") or ""
    right = answer.strip() and re.search(task.answer, answer, re.I | re.S)
    return "" if right and "<tool_call>" not in answer else "the answer is wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:8000")
    parser.add_argument("--verbose", action="store_true", help="print each conversation")
    options = parser.parse_args()
    url = options.url.rstrip("/").removesuffix("/v1")

    def run(group: tuple[list[Tool], list[Task]]) -> int:
        tools, tasks = group
        successes = 0
        for task in tasks:
            messages = [
                {"role": "system", "content": SYSTEM},
                {"role": "user", "content": task.question},
            ]
            try:
                fault = fault_in(url, tools, task, messages)
            except urllib.error.HTTPError as error:
                fault = f"status {error.code}"
            lines = [f"FAIL {task.question} ({fault})" if fault else f"ok   {task.question}"]
            lines += [f"     {json.dumps(each)}" for each in messages[2:] if options.verbose]
            print("\n".join(lines), flush=True)
            successes += not fault
        return successes

    groups = [TRAVEL, SHOP, FILES, HOME]
    with ThreadPoolExecutor(len(groups)) as pool:
        successes = sum(pool.map(run, groups))
    print(f"{successes} of {sum(len(tasks) for _, tasks in groups)} tasks succeeded")


if __name__ == "__main__":
    main()
