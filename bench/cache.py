#!/usr/bin/env python3
"""Times the prefix cache and the scheduler over HTTP, without speculative decoding. Linux only.

It starts its own servers, with a cache folder that it removes. The model needs a chat template.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

Messages = list[dict[str, str]]
WORKLOADS = Path(__file__).resolve().parent / "workloads"


def read_messages(name: str) -> Messages:
    """Each message stands under a line such as "=== user"."""
    parts = re.split(r"^=== (\w+)\n", (WORKLOADS / f"{name}.txt").read_text("utf-8"), flags=re.M)
    pairs = zip(parts[1::2], parts[2::2], strict=True)
    return [{"role": role, "content": text.removesuffix("\n")} for role, text in pairs]


def with_range(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


WORDS = re.findall(r"\S+\s", read_messages("edit")[-1]["content"])


@dataclass
class Reply:
    sent: float
    arrivals: list[float] = field(default_factory=list)  # of each chunk with text
    text: str = ""
    timings: dict[str, float] = field(default_factory=dict)

    @property
    def first_token(self) -> float:
        return self.arrivals[0] - self.sent


@dataclass
class Server:
    url: str
    pid: int

    def open(self, path: str, body: dict[str, Any] | None = None) -> Any:
        data = json.dumps(body).encode() if body else None
        headers = {"Content-Type": "application/json"}
        return urllib.request.urlopen(urllib.request.Request(self.url + path, data, headers))

    def ask(
        self, messages: Messages, tokens: int, until: threading.Event | None = None, **more: Any
    ) -> Reply:
        body = {"messages": messages, "max_tokens": tokens, "stream": True, "ignore_eos": True}
        reply = Reply(time.perf_counter())
        # With logprobs, each token has a chunk even if it is only part of a character.
        with self.open("/v1/chat/completions", body | {"logprobs": True} | more) as response:
            for line in response:
                chunk = json.loads(line[6:]) if line.startswith(b"data: {") else {}
                reply.timings = chunk.get("timings", reply.timings)
                for choice in chunk.get("choices", []):
                    reply.text += choice["delta"].get("content") or ""
                    reply.arrivals += [time.perf_counter()] * bool(choice.get("logprobs"))
                if until and until.is_set():
                    break
        return reply

    def peak_bytes(self) -> int:
        found = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return 1024 * int(found[0])

    def cached_bytes(self) -> float:
        text = self.open("/metrics").read().decode()
        return float(re.findall(r'memory_bytes\{use="cache"\} (\S+)', text)[0])

    def conversation(self, tokens: int, seed: int) -> Messages:
        """Turns of shuffled words, about that long in all."""
        dice = random.Random(seed)
        sample = self.open("/tokenize", {"content": "".join(dice.choices(WORDS, k=5000))})
        words = tokens * 5000 // len(json.load(sample)["tokens"])
        turns = 1 + tokens // 2000 * 2
        return [
            {
                "role": "assistant" if turn % 2 else "user",
                "content": "".join(dice.choices(WORDS, k=words // turns)),
            }
            for turn in range(turns)
        ]


@contextmanager
def serving(options: argparse.Namespace, home: str) -> Iterator[Server]:
    command = [options.bough, "serve", "-m", options.model, "--port", "0", "--draft", "off"]
    environment = os.environ | {"BOUGH_HOME": home}
    with subprocess.Popen(
        command + options.more, env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr
        log = ""
        while not (ready := re.search(r"ready at (\S+)", log)):
            line = process.stderr.readline()
            log += line or sys.exit(log)
        threading.Thread(target=process.stderr.read, daemon=True).start()
        try:
            yield Server(ready[1], process.pid)
        finally:
            process.terminate()
            process.wait()


def row(name: str, value: str) -> None:
    print(f"| {name} | {value} |", flush=True)


def time_batching(server: Server) -> None:
    def speed(count: int) -> float:
        prompts = [[{"role": "user", "content": f"Tell story {i}."}] for i in range(count)]
        with ThreadPoolExecutor(count) as pool:
            replies = list(pool.map(lambda m: server.ask(m, 96, logprobs=False), prompts))
        return 96 * count / (time.perf_counter() - min(reply.sent for reply in replies))

    speed(4)
    ratios = [speed(4) / speed(1) for _ in range(3)]
    row("Tokens/s of four requests at once, over one's", with_range(ratios))


def time_sharing(server: Server, tokens: int) -> None:
    chat, done = [{"role": "user", "content": "Tell a story."}], threading.Event()
    step = median(b - a for a, b in pairwise(server.ask(chat, 48).arrivals))
    document = server.conversation(tokens, 1)
    with ThreadPoolExecutor(2) as pool:
        stream = pool.submit(server.ask, chat, 100_000, done)
        time.sleep(10 * step)
        long_prompt = pool.submit(server.ask, document, 1)
        waits: list[float] = []
        while not long_prompt.done():
            time.sleep(2)
            question = [{"role": "user", "content": f"What is {len(waits)} squared?"}]
            urgent = server.ask(question, 1, priority=-1)
            waits.append((urgent.first_token - urgent.timings["prompt_ms"] / 1e3) / step)
        done.set()
    gaps = [(b - a) / step for a, b in pairwise(stream.result().arrivals)]
    row(f"A stream's pauses during a prefill of {tokens}, in steps", with_range(gaps))
    row("An urgent request's wait to start meanwhile, in steps", with_range(waits))


def time_follow_ups(server: Server, history: Messages) -> None:
    replies = []
    for turn in range(5):
        history += [{"role": "user", "content": f"Now say what step {turn} does, in a sentence."}]
        replies.append(server.ask(history, 8))
        history += [{"role": "assistant", "content": replies[-1].text}]
    new = median(reply.timings["prompt_n"] for reply in replies)
    totals = [1e3 * reply.first_token for reply in replies]
    others = [1e3 * reply.first_token - reply.timings["prompt_ms"] for reply in replies]
    row(f"First token of a follow-up of {new:g} tokens, in ms", with_range(totals))
    row("Of that, all but computing them", with_range(others))


def drop_from_page_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_long_context(options: argparse.Namespace, home: str) -> None:
    with serving(options, home) as server:
        server.ask(server.conversation(512, 2), 8)
        peak, kv = server.peak_bytes(), server.cached_bytes()
        history = server.conversation(options.context, 3)
        cold = server.ask(history, 8)
        growth = (server.peak_bytes() - peak) / (server.cached_bytes() - kv)
        row(f"First token of {cold.timings['prompt_n']} cold, in s", f"{cold.first_token:.1f}")
        row("Growth of peak memory from 512 tokens, over that of the KV", f"{growth:.3f}")
        history += [{"role": "assistant", "content": cold.text}]
        time_follow_ups(server, history)
    drop_from_page_cache(Path(home) / "prompts")
    with serving(options, home) as server:
        seconds = server.ask([*history, {"role": "user", "content": "Go on."}], 1).first_token
    sooner = cold.first_token / seconds
    row("First token after a restart, from a cold disk, in s", f"{seconds:.2f}: {sooner:.0f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bough", help="the program")
    parser.add_argument("model")
    parser.add_argument("more", nargs="*", help="options for bough serve, after --")
    parser.add_argument("--context", type=int, default=32768, help="default 32768; 0 leaves it out")
    parser.add_argument("--prefill", type=int, default=8192, help="default 8192; 0 leaves it out")
    options = parser.parse_intermixed_args()
    print("| Measure | Median (range) |\n|---|---|")
    with tempfile.TemporaryDirectory() as home:
        with serving(options, home) as server:
            time_batching(server)
            if options.prefill:
                time_sharing(server, options.prefill)
        if options.context:
            time_long_context(options, home)


if __name__ == "__main__":
    main()
