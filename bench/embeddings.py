#!/usr/bin/env python3
"""Times /v1/embeddings in Bough and in a peer, by turns, and prints a Markdown table.

The peer is the URL of a running server, or the path of llama-server, which is then started with the
same file and threads. Speeds are medians, and the ratio's range is over the rounds.
"""

import argparse
import json
import math
import random
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median
from typing import Any, NamedTuple

from cache import WORDS, with_range

Request = list[str]


class Case(NamedTuple):
    name: str
    requests: int
    inputs: int  # in each request
    tokens: tuple[int, int]  # the range of an input's
    clients: int = 1


CASES = [
    Case("One short input", 40, 1, (8, 24)),
    Case("The same, from 8 clients", 80, 1, (8, 24), 8),
    Case("64 short inputs", 2, 64, (8, 24)),
    Case("One long input", 6, 1, (256, 512)),
    Case("8 long inputs", 1, 8, (256, 512)),
]


def post(url: str, body: dict[str, Any]) -> Any:
    headers = {"Content-Type": "application/json"}
    with urllib.request.urlopen(
        urllib.request.Request(url, json.dumps(body).encode(), headers)
    ) as reply:
        return json.load(reply)


def embed(url: str, inputs: Request, form: str = "base64") -> Any:
    return post(f"{url}/v1/embeddings", {"input": inputs, "encoding_format": form})


@contextmanager
def serving(command: list[str]) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*command, "--port", str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    embed(url, ["ready"])
                    break
                except OSError:
                    time.sleep(0.1)
            else:
                sys.exit(f"this failed: {' '.join(command)}")
            yield url
        finally:
            process.terminate()


def make_requests(url: str, case: Case) -> list[Request]:
    dice = random.Random(1)
    sizes = {word: len(post(f"{url}/tokenize", {"content": word})["tokens"]) for word in set(WORDS)}
    least = min(size for size in sizes.values() if size)

    def text() -> str:
        words, left = [], dice.randint(*case.tokens) - 2
        while left >= least:
            word = dice.choice(WORDS)
            if sizes[word] <= left:
                words.append(word)
                left -= sizes[word]
        return "".join(words)

    return [[text() for _ in range(case.inputs)] for _ in range(case.requests)]


def speed(url: str, requests: list[Request], clients: int) -> float:
    time.sleep(0.1)  # the other server's threads stop spinning
    with ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        replies = list(pool.map(lambda inputs: embed(url, inputs), requests))
        seconds = time.perf_counter() - start
    return float(sum(reply["usage"]["prompt_tokens"] for reply in replies) / seconds)


def agreement(urls: list[str], inputs: Request) -> float:
    a, b = (embed(url, inputs, "float")["data"][0]["embedding"] for url in urls)
    return float(sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b))


def compare(urls: list[str], case: Case, rounds: int) -> None:
    requests = make_requests(urls[0], case)
    cosine = agreement(urls, requests[0])
    pairs = [[speed(url, requests, case.clients) for url in urls] for _ in range(rounds)]
    ours, theirs = (median(column) for column in zip(*pairs, strict=True))
    ratio = with_range([a / b for a, b in pairs])
    print(f"| {case.name} | {ours:.0f} | {theirs:.0f} | {ratio} | {cosine:.5f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file that takes 512 tokens")
    parser.add_argument("peer", help="a server's URL, or llama-server's path")
    parser.add_argument("--bough", default="build/bough")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peer-options", default="", help="more for llama-server, as one argument")
    options = parser.parse_args()
    own = [options.bough, "serve", "--embed-model", options.model, "--device", options.device]
    peer = [options.peer, "--embeddings", "-m", options.model, *options.peer_options.split()]
    with ExitStack() as servers:
        urls = [servers.enter_context(serving([*own, "-t", options.threads]))]
        if "://" in options.peer:
            urls.append(options.peer.rstrip("/").removesuffix("/v1"))
        else:
            urls.append(servers.enter_context(serving([*peer, "-t", options.threads])))
        print("| Request | Bough, tokens/s | Peer | Ratio | Cosine |\n|---|---|---|---|---|")
        for case in CASES:
            compare(urls, case, options.rounds)


if __name__ == "__main__":
    main()
