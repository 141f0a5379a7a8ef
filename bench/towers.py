#!/usr/bin/env python3
"""Times image encoding in Bough and in llama-server, in turns, on new images of noise.

Bough's time is the whole request's. The peer's is the prompt time that it reports, which leaves
out its decoding and resizing. With a tiny text model, nearly all of each is the tower's.
"""

import argparse
import base64
import json
import random
import socket
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cache import Server, serving, with_range


def noise_png(width: int, height: int) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = b"".join(b"\0" + random.randbytes(3 * width) for _ in range(height))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def show(server: Server, png: bytes) -> tuple[float, Any]:
    """The request's seconds, and the reply."""
    url = "data:image/png;base64," + base64.b64encode(png).decode()
    message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    # llama-server fails on a reply that is part of a character. This token is a letter.
    body = {"messages": [message], "max_tokens": 1, "logit_bias": {"70": 100}}
    start = time.perf_counter()
    reply = json.load(server.open("/v1/chat/completions", body))
    return time.perf_counter() - start, reply


def is_ready(server: Server) -> bool:
    try:
        server.open("/health").close()
    except OSError:
        return False
    return True


@contextmanager
def peer_serving(options: argparse.Namespace) -> Iterator[Server]:
    if "://" in options.peer:
        yield Server(options.peer.rstrip("/"), 0)
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [options.peer, "-m", options.model, *options.more, "--port", str(port), "-np", "1"]
    command += options.peer_options.split()
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            server = Server(f"http://127.0.0.1:{port}", process.pid)
            while not is_ready(server):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(log.read())
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()


def compare(ours: Server, peer: Server, size: str, runs: int) -> None:
    width, height = map(int, size.split("x"))
    own, other = [], []
    for _ in range(runs):
        png = noise_png(width, height)
        seconds, reply = show(ours, png)
        _, peer_reply = show(peer, png)
        own.append(seconds)
        other.append(peer_reply["timings"]["prompt_ms"] / 1000)
    tokens = " / ".join(str(each["usage"]["prompt_tokens"]) for each in (reply, peer_reply))
    ratios = [theirs / mine for mine, theirs in zip(own, other, strict=True)]
    cells = " | ".join(map(with_range, (own, other, ratios)))
    print(f"| {size} | {tokens} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bough", help="the program")
    parser.add_argument("peer", help="llama-server: the program, or the URL of a running one")
    parser.add_argument("model", help="a GGUF, such as tests/data/vision/qwen35.gguf")
    parser.add_argument("mmproj", help="such as random_tower.py writes")
    parser.add_argument("--threads", default="2", help="for both; default 2")
    parser.add_argument("--sizes", nargs="+", default=["512x512", "1024x768"], metavar="WxH")
    parser.add_argument("--runs", type=int, default=3, help="default 3")
    parser.add_argument(
        "--peer-options",
        default="-fa off",
        help="for llama-server, as one word; default '-fa off', its faster way on a CPU",
    )
    options = parser.parse_args()
    options.more = ["--mmproj", options.mmproj, "-t", options.threads]
    with (
        tempfile.TemporaryDirectory() as home,
        serving(options, home) as ours,
        peer_serving(options) as peer,
    ):
        for server in (ours, peer):  # the first image loads the tower
            show(server, noise_png(256, 256))
        print("| Image | Tokens | Bough, s | Peer, s | Times as fast |\n|---|---|---|---|---|")
        for size in options.sizes:
            compare(ours, peer, size, options.runs)


if __name__ == "__main__":
    main()
