"""32 clients at once, while things go wrong. Each answer is that of the same request alone, on a
server that neither drafts nor caches."""

import itertools
import os
import random
import re
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from faults import SCALE, Faults
from hub_mock import wait_until
from serving import PATIENCE, Server
from traffic import answer, chat_model, requests

CLIENTS, TURNS = 32, 2


def walk_away(server, path, body, dice):
    """While sending, before any answer, or in the middle of one; with a FIN or with a reset."""
    with suppress(OSError):
        moment = dice.randrange(3)
        if moment == 0:
            connection = server.begin("POST", path, b'{"messages": [', {"Content-Length": "999"})
        else:
            connection = server.begin("POST", path, body)
        with connection.sock as peer:
            if moment == 2:
                peer.recv(dice.randrange(1, 2000))
            time.sleep(dice.random() / 50)
            linger = struct.pack("ii", dice.randrange(2), 0)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)


def storm(server, cases, seed):
    """How many answers failed. All the others are right."""

    def client(number):
        dice, failed = random.Random(seed * CLIENTS + number), 0
        for _ in range(TURNS):
            if dice.random() < 0.4:
                walk_away(server, *dice.choice(cases)[:2], dice)
            path, body, alone = dice.choice(cases)
            found = answer(server, path, body)
            assert found in (alone, None), (path, body)
            failed += found is None
        return failed

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(client, range(CLIENTS)))


def metric(server, name):
    text = server.request("GET", "/metrics").data.decode()
    return float(re.search(rf"^bough_{re.escape(name)} (\S+)", text, re.MULTILINE)[1])


def descriptors(server):
    return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))


def check_at_rest(server, usual_descriptors):
    """LeakSanitizer sees the heap at the end; these are what it cannot see."""
    gauges = ["requests_running", "requests_waiting", 'memory_bytes{use="requests"}']
    wait_until(lambda: not any(metric(server, name) for name in gauges))
    wait_until(lambda: descriptors(server) <= usual_descriptors)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["drafters/mtp", "tiny/qwen3"][: 1 if SCALE == 1 else None])
def test_soak(bough, drivers, tmp_path, source):
    model, faults = chat_model(tmp_path, source), Faults(drivers, tmp_path)
    env = os.environ | faults.env | {"BOUGH_HOME": str(tmp_path / "home")}
    seeds = itertools.count()

    def fresh_cases():
        """New prompts, so that there is something to write."""
        mix = requests(next(seeds))
        cases = [(p, b, answer(alone, p, b | {"cache_prompt": False})) for p, b in mix]
        assert all(expected for *_, expected in cases)
        return cases

    def serve():
        return Server(faults.program, model, "-t", 2, "-np", 8, "--cache-disk", "20M", env=env)

    with Server(bough, model, "--draft", "off", "--cache-disk", 0) as alone:
        cases = []
        for seed in range(0, 5 * SCALE, 5):
            server = serve()
            try:
                cases = cases[-10:] + fresh_cases()
                faults.fill_disk_after(random.Random(seed).randrange(200_000), kill=True)
                storm(server, cases, seed)
                assert server.process.wait(PATIENCE) == -signal.SIGKILL, server.log[-4000:]
            finally:
                server.stop(signal.SIGKILL)
            assert "Sanitizer" not in server.log and "runtime error" not in server.log
            faults.calm()

            with serve() as server:
                at_rest = descriptors(server)
                assert storm(server, cases, seed + 1) == 0

                cases += fresh_cases()
                failures = faults.orders.failures
                faults.fill_disk_after(30_000)
                assert storm(server, cases, seed + 2) == 0
                wait_until(lambda before=failures: faults.orders.failures > before)
                faults.calm()

                faults.orders.one_in = 300
                assert storm(server, cases, seed + 3) > 0
                faults.calm()

                assert all(answer(server, p, b) == expected for p, b, expected in cases)
                check_at_rest(server, at_rest)
                assert metric(server, "prompt_cached_tokens_total") > 0
                assert metric(server, 'requests_total{outcome="abandoned"}') > 0
