"""Real clients at work with the default model. scripts/test-real-models runs this.

Nothing is scripted. Replies are greedy and the date is pinned, so that a run can be repeated."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise, product

import anthropic
import pydantic_ai
import pytest
from agent_runs import Relay, Workplace
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from serving import PATIENCE, Server

SYSTEM = "Call one tool at a time. Once you have the facts, answer in one plain sentence."
QUESTION = "Find the id of the customer Ines Duarte, and then tell me her balance."
MAX_TURNS, MAX_TOKENS = 4, 1200


@pytest.fixture(scope="module")
def server(bough):
    env = os.environ | {"SOURCE_DATE_EPOCH": "1790000000"}
    with Server(bough, None, "--cache-disk", 0, "--ctx", 16384, env=env) as running:
        yield running


# ---- A loop of two tools, of which the second needs the first one's result ----

# The clients ask for one call at a time. Otherwise SmolLM3 makes both at once, and guesses the id.
# Without a system message, its template asks for long reasoning, in which it may lose its way.


@dataclass
class Loop:
    """The tools, and what a client saw."""

    calls: list = field(default_factory=list)
    turns: list = field(default_factory=list)  # the prompt's tokens, and the cached ones
    reasoning: str = ""
    answer: str = ""

    def find_customer(self, name: str) -> str:
        """Gives the id of the customer with this name."""
        self.calls.append(("find_customer", name))
        return json.dumps({"customer_id": 8841})

    def get_balance(self, customer_id: int) -> str:
        """Gives the balance of the customer with this id."""
        self.calls.append(("get_balance", customer_id))
        return json.dumps({"euros": 372} if customer_id == 8841 else {"error": "no such id"})


def describe(tool, schema_key, **types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    return {"name": tool.__name__, "description": tool.__doc__, schema_key: schema}


def tools_with(schema_key):
    return [
        describe(Loop.find_customer, schema_key, name="string"),
        describe(Loop.get_balance, schema_key, customer_id="integer"),
    ]


def with_openai(server, loop, thinks, extra):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    for _ in range(MAX_TURNS):
        reply = server.client.chat.completions.create(
            model="any",
            messages=messages,
            tools=[{"type": "function", "function": tool} for tool in tools_with("parameters")],
            parallel_tool_calls=False,
            max_completion_tokens=MAX_TOKENS,
            extra_body=extra,
            **({"reasoning_effort": "medium"} if thinks else {}),
        )
        message, usage = reply.choices[0].message, reply.usage
        loop.turns.append((usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens))
        loop.reasoning += getattr(message, "reasoning_content", None) or ""
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = getattr(loop, call.function.name)(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def with_anthropic(server, loop, thinks, extra):
    direct = anthropic.DefaultHttpxClient(trust_env=False)
    client = anthropic.Anthropic(
        base_url=server.url, api_key="any", max_retries=0, timeout=PATIENCE, http_client=direct
    )
    messages = [{"role": "user", "content": QUESTION}]
    for _ in range(MAX_TURNS):
        with client.messages.stream(
            model="any",
            messages=messages,
            system=SYSTEM,
            tools=tools_with("input_schema"),
            tool_choice={"type": "auto", "disable_parallel_tool_use": True},
            max_tokens=MAX_TOKENS,
            extra_body=extra,
            **({"thinking": {"type": "adaptive"}} if thinks else {}),
        ) as stream:
            reply = stream.get_final_message()
        cached = reply.usage.cache_read_input_tokens
        loop.turns.append((reply.usage.input_tokens + cached, cached))
        loop.reasoning += "".join(
            each.thinking for each in reply.content if each.type == "thinking"
        )
        if reply.stop_reason != "tool_use":
            return "".join(each.text for each in reply.content if each.type == "text")
        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": getattr(loop, call.name)(**call.input),
            }
            for call in reply.content
            if call.type == "tool_use"
        ]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})


def with_pydantic_ai(server, loop, thinks, extra):
    provider = OpenAIProvider(base_url=f"{server.url}/v1", api_key="any")
    settings = {"max_tokens": MAX_TOKENS, "timeout": PATIENCE, "extra_body": extra}
    settings["parallel_tool_calls"] = False
    agent = pydantic_ai.Agent(
        OpenAIChatModel("any", provider=provider),
        instructions=SYSTEM,
        tools=[loop.find_customer, loop.get_balance],
        model_settings=settings | ({"openai_reasoning_effort": "medium"} if thinks else {}),
    )
    result = agent.run_sync(QUESTION, usage_limits=pydantic_ai.UsageLimits(request_limit=MAX_TURNS))
    for reply in result.all_messages():
        if reply.kind == "response":
            loop.turns.append((reply.usage.input_tokens, reply.usage.cache_read_tokens))
            loop.reasoning += reply.thinking or ""
    return result.output


CASES = list(product([with_openai, with_anthropic, with_pydantic_ai], [False, True]))


@pytest.fixture(scope="module")
def loops(server):
    """All loops run at once, which takes a fraction of the time. Each has a cache of its own."""

    def run(client, thinks):
        loop = Loop()
        extra = {"temperature": 0, "cache_salt": f"{client.__name__} {thinks}"}
        loop.answer = client(server, loop, thinks, extra)
        return loop

    with ThreadPoolExecutor(len(CASES)) as pool:
        return {case: pool.submit(run, *case) for case in CASES}


@pytest.mark.parametrize(("client", "thinks"), CASES)
def test_a_loop_of_two_tools(loops, client, thinks):
    loop = loops[client, thinks].result()
    print(loop)
    assert loop.calls == [("find_customer", "Ines Duarte"), ("get_balance", 8841)]
    assert "372" in loop.answer and "tool_call" not in loop.answer
    assert bool(loop.reasoning.strip()) == thinks
    assert all(cached > before for (before, _), (_, cached) in pairwise(loop.turns))


# ---- aider ----

CODE = "def mean(values):\n    return sum(values) / len(values)\n"
TEST = """from stats import mean, median

assert mean([1, 2, 6]) == 3
assert median([5, 1, 3]) == 3
assert median([4, 1, 3, 2]) == 2.5
"""


class PlainRelay(Relay):
    """Leaves the replies to the model."""

    def forward(self, method, path, headers, data):
        return self.server.request(method, path, data, dict(headers))


def test_aider_makes_a_test_pass(bough, server, tmp_path):
    with PlainRelay(server) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        place = Workplace(bough, relay, tmp_path)
        (place.work / "stats.py").write_text(CODE)
        (place.work / "test_stats.py").write_text(TEST)
        (place.home / ".gitconfig").write_text("[user]\nname = Ines\nemail = ines@example.org\n")
        for words in (["init", "-q"], ["add", "."], ["commit", "-m", "Start"]):
            subprocess.run(["git", *words], cwd=place.work, env=place.env, check=True)
        test = [sys.executable, "-B", "test_stats.py"]
        assert subprocess.run(test, cwd=place.work, capture_output=True).returncode != 0

        start = len(server.log)
        options = ["--no-analytics", "--no-check-update", "--no-show-release-notes", "--no-pretty"]
        options += ["--yes-always", "--no-auto-commits", "--read", "test_stats.py", "stats.py"]
        for message in ("Add median to stats.py, so that the test passes.", "Add docstrings."):
            print(place.run("aider", *options, "--message", message))
            subprocess.run(test, cwd=place.work, check=True)
        relay.shutdown()
    assert '"""' in (place.work / "stats.py").read_text()
    assert (place.work / "test_stats.py").read_text() == TEST
    # aider puts the files after its instructions and examples, so only those can be cached.
    first, *others = re.findall(r"prompt \d+ tokens at .*", server.log[start:])
    print(first, *others, sep="\n")
    assert others and all(int(re.search(r"(\d+) cached", line)[1]) > 400 for line in others)
