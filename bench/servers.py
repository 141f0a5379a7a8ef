#!/usr/bin/env python3
"""Sends the conversations in bench/workloads to running servers in turn, and prints a Markdown
table of their decoding speeds.

Each server needs OpenAI's chat completions and llama-server's `timings`. The first is the baseline:
the ratio to it is taken within each round, and reported as a median with its range. A server that
drafts from its earlier replies knows the answer from the second round on: to time such a one, give
--rounds 1 and restart it between runs.
"""

import argparse
import json
import re
import sys
import urllib.error
import urllib.request
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

WORKLOADS = Path(__file__).resolve().parent / "workloads"
# A stretch of text that at once comes again, for some 24 tokens or more.
LOOP = re.compile(r"(.{80,}?)\1", re.DOTALL)


@dataclass
class Reply:
    text: str
    tokens: int
    speed: float  # tokens a second
    drafted: int
    accepted: int


def read_messages(name: str) -> list[dict[str, str]]:
    """Each message stands under a line such as "=== user"."""
    parts = re.split(r"^=== (\w+)\n", (WORKLOADS / f"{name}.txt").read_text("utf-8"), flags=re.M)
    pairs = zip(parts[1::2], parts[2::2], strict=True)
    return [{"role": role, "content": text.removesuffix("\n")} for role, text in pairs]


def ask(url: str, messages: list[dict[str, str]], options: argparse.Namespace) -> Reply:
    body = {
        "model": options.model,
        "messages": messages,
        "temperature": options.temperature,
        "max_tokens": options.max_tokens,
        "seed": 1,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    address = url.rstrip("/").removesuffix("/v1") + "/v1/chat/completions"
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(address, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            answer = json.load(response)
    except urllib.error.HTTPError as error:
        sys.exit(f"{address}: {error}: {error.read()[:1000].decode(errors='replace')}")
    except (OSError, ValueError) as error:
        sys.exit(f"{address}: {error}")
    timings = answer.get("timings")
    if not timings:
        sys.exit(f"{address}: the reply has no timings")
    # The first token comes out of prefill, which some servers' own rate overlooks.
    tokens, seconds = timings["predicted_n"], timings["predicted_ms"] / 1e3
    if tokens < 2 or seconds <= 0:
        sys.exit(f"{address}: the reply is too short to time")
    text = answer["choices"][0]["message"]["content"] or ""
    drafts = timings.get("draft_n", 0), timings.get("draft_n_accepted", 0)
    return Reply(text, tokens, (tokens - 1) / seconds, *drafts)


def with_range(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def table_row(replies: list[Reply], baseline: list[Reply]) -> list[str]:
    pairs = list(zip(replies, baseline, strict=True))
    ratio = with_range([own.speed / base.speed for own, base in pairs])
    drafted = sum(reply.drafted for reply in replies)
    return [
        f"{median(reply.tokens for reply in replies):g}",
        with_range([reply.speed for reply in replies]),
        f"{sum(reply.accepted for reply in replies) / drafted:.0%}" if drafted else "-",
        "not counted: the reply loops" if any(LOOP.search(r.text) for r in replies) else ratio,
        "yes" if all(own.text == base.text for own, base in pairs) else "no",
    ]


def main() -> None:
    names = sorted(path.stem for path in WORKLOADS.glob("*.txt"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--server", nargs=2, action="append", required=True, metavar=("NAME", "URL")
    )
    parser.add_argument("--workload", nargs="+", choices=names, default=names)
    parser.add_argument("--model", default="any", help="for servers that need its name")
    parser.add_argument("--temperature", type=float, default=0, help="default 0")
    parser.add_argument("--max-tokens", type=int, default=128, help="default 128")
    parser.add_argument("--rounds", type=int, default=1, help="default 1")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    for _, url in options.server:  # so that no timed reply pays for first touches
        warm_up = argparse.Namespace(**vars(options) | {"max_tokens": 8})
        ask(url, [{"role": "user", "content": "Introduce yourself."}], warm_up)
    print("| Workload | Server | Tokens | Tokens/s | Accepted | Against the first | Same text |")
    print("|---" * 7 + "|")
    for workload in options.workload:
        replies: dict[int, list[Reply]] = defaultdict(list)
        for _ in range(options.rounds):
            for index, (_, url) in enumerate(options.server):
                replies[index].append(ask(url, read_messages(workload), options))
        for index, (name, _) in enumerate(options.server):
            cells = [workload, name, *table_row(replies[index], replies[0])]
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
