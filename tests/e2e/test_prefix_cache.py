"""The prefix cache on real arithmetic: no way of reaching a prompt changes a bit of its reply.

The oracle is a request with `cache_prompt: false`, alone on its server.
"""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from caching import PAGE, ask, cold, entries, message, prompts, serve_with_cache
from drafter_files import pair
from hub_mock import wait_until
from serving import Server, error_of


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "home" / "prompts"


@pytest.fixture
def serve(bough, folder):
    return partial(serve_with_cache, bough, folder)


@pytest.mark.parametrize(
    "name",
    ["tiny/llama", "families/qwen35moe.gguf"]
    + [
        pytest.param(name, marks=pytest.mark.slow)
        for name in ("families/muse", "families/smollm3", "families/granitemoe", "mtp", "dflash2")
    ],
)
def test_cold_cached_restored_preempted_and_concurrent(serve, data, name):
    model, draft = (data / name, "auto") if "/" in name else pair(name)
    asked = prompts(1)
    with serve(model, "--draft", draft) as server:
        expected = [cold(server, prompt) for prompt in asked]
        replies, cached = zip(*[ask(server, prompt) for prompt in asked], strict=True)
        assert list(replies) == expected
        assert cached[0] == 0 and cached[5] >= 400 and cached[8] >= 150
        assert all(cached[i] >= len(asked[i - 1]) - 4 for i in range(1, 5))

    with serve(model, "--draft", draft) as server:
        replies, cached = zip(*[ask(server, prompt) for prompt in asked[::-1]], strict=True)
        assert list(replies) == expected[::-1]
        assert cached[0] > len(asked[-1]) - 2 * PAGE and cached[4] > len(asked[4]) - PAGE

    # With two at a time and the later ones more urgent, most are preempted on the way.
    for parallel in (16, 2):
        options = ["--draft", draft, "--cache-disk", 0, "--parallel", parallel]
        with serve(model, *options) as server, ThreadPoolExecutor(16) as pool:
            jobs = [pool.submit(ask, server, asked[i % 9], priority=-i) for i in range(16)]
            assert [job.result()[0] for job in jobs] == (expected * 2)[:16]


@pytest.mark.parametrize("name", ["tiny/llama", "families/qwen35", "families/muse"])
def test_a_stream_that_is_preempted_goes_on_with_the_same_reply(serve, data, name):
    asked = prompts(2)
    with serve(data / name, "--parallel", 1) as server, ThreadPoolExecutor(1) as pool:
        expected = cold(server, asked[1], 500)
        batch = pool.submit(ask, server, asked[1], 500, service_tier="flex")
        chats = 0
        while not batch.done():
            ask(server, asked[0][: 20 + chats % 100], 1)
            chats += 1
            time.sleep(0.01)
        assert batch.result()[0] == expected
        assert chats > 1


def test_other_weights_kernels_or_kv_share_nothing(serve, data, tmp_path):
    model, prompt = shutil.copytree(data / "tiny/llama", tmp_path / "model"), prompts(3)[3]

    def cached_with(*options):
        with serve(model, *options) as server:
            return ask(server, prompt, 1)[1]

    assert [cached_with(), cached_with("--draft", "off", "-t", 2)] == [
        0,
        len(prompt) // PAGE * PAGE,
    ]
    assert cached_with("--quant", "q8_0") == 0
    for keys, values in (("q8_0", "q4_0"), ("q4_0", "q8_0")):  # whose pages are of one size
        assert cached_with("-ctk", keys, "-ctv", values) == 0
    assert cached_with("--device", "cpu:scalar") == 0
    shard = min(model.glob("*.safetensors"))
    weights = bytearray(shard.read_bytes())
    weights[-2] ^= 1
    shard.write_bytes(weights)
    assert cached_with() == 0


def test_a_kill_while_writing_costs_at_most_a_recompute(serve, data, folder):
    model, prompt = data / "families/qwen35", message(random.Random(4), 2000)
    server = serve(model)
    connection = server.begin("POST", "/v1/completions", {"prompt": prompt})
    wait_until(lambda: len(entries(folder)) > 10)
    server.stop(signal.SIGKILL)
    connection.close()
    with serve(model) as server:
        assert ask(server, prompt)[0] == cold(server, prompt)
    with serve(model) as server:
        assert ask(server, prompt)[1] == 1996


def test_a_damaged_window_is_not_left_in_the_state(serve, data, folder):
    """Its bytes are NaNs, which even a masked position would pass on."""
    model, prompt = data / "families/muse", prompts(8)[0]
    with serve(model, "--kv-type", "q8_0") as server:
        expected = ask(server, prompt)
    for path in folder.rglob("*.state"):
        whole = path.read_bytes()
        path.write_bytes(whole[:1000].ljust(len(whole), b"\xff"))
    with serve(model, "--kv-type", "q8_0") as server:
        assert ask(server, prompt) == expected


def test_two_servers_share_a_folder_and_its_bound(serve, data, folder):
    model, asked = data / "families/qwen35", prompts(5)
    with serve(model, "--cache-disk", "600K") as one, serve(model, "--cache-disk", "600K") as two:
        expected = [cold(one, prompt) for prompt in asked]
        with ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(ask, server, p) for p in asked for server in (one, two)]
        assert [job.result()[0] for job in jobs] == [e for e in expected for _ in range(2)]
    sizes = [path.stat().st_size for path in entries(folder)]
    assert 100_000 < sum(sizes) <= 600_000 + 2 * max(sizes)


def test_a_folder_that_cannot_be_had_or_goes_away(serve, data, folder):
    model, prompt = data / "families/qwen35", prompts(6)[2]
    folder.parent.mkdir()
    folder.write_text("a file is in the way")
    with serve(model) as server:
        assert (
            f"continuing without a disk cache (BOUGH_HOME sets its folder): cannot open {folder}"
            in (server.log)
        )
        expected = cold(server, prompt)
    folder.unlink()
    with serve(model) as server:
        shutil.rmtree(folder)
        assert [ask(server, prompt)[0] for _ in range(2)] == [expected] * 2
    with serve(model, "--cache-disk", 0) as server:
        assert ask(server, prompt) == (expected, 0)
    assert not folder.exists()


@pytest.mark.parametrize("size", ["12", "3X", "1GG", "-1G", "G", "nanG", ""])
def test_a_size_needs_a_unit(bough, size):
    done = subprocess.run([bough, "serve", "--max-memory", size], capture_output=True, text=True)
    assert done.returncode == 2
    assert f"--max-memory takes a size such as 800M, 12G or 1.5GiB, not '{size}'" in done.stderr


def test_a_model_beyond_the_budget_is_refused(bough, smollm):
    command = [bough, "run", "-m", smollm, "--max-memory", "0.25GiB", "Hello"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "but only 268 MB is allowed:\n  weights        269 MB" in done.stderr


def test_a_soak_stays_within_a_small_budget(release, smollm, tmp_path):
    """On the release build: a sanitizer's own memory would hide the engine's."""
    budget, dice = 290_000_000, random.Random(7)
    options = ["--quant", "q4_0", "--max-memory", "290M", "--ctx", 1024, "--parallel", 6, "-t", 2]
    env = os.environ | {"BOUGH_HOME": str(tmp_path)}
    starts = [message(dice, 500) for _ in range(9)]

    def client(server, seed):
        dice = random.Random(seed)
        prompt = dice.choice(starts) + message(dice, dice.randrange(2, 200))
        if seed % 7 == 0:
            response = server.request("POST", "/v1/completions", {"prompt": prompt * 3})
            assert error_of(response, 400)["code"] == "context_length_exceeded"
        elif seed % 3 == 0:
            connection = server.begin("POST", "/v1/completions", {"prompt": prompt})
            time.sleep(dice.random())
            connection.close()
        else:
            return prompt, ask(server, prompt, priority=seed % 2)[0]
        return None

    # Stopping checks that every page has come back.
    with Server(release, smollm, *options, env=env) as server:
        pool_bytes = 1e6 * float(server.wait_for(r"KV and cache ([\d.]+) MB")[1])
        with ThreadPoolExecutor(10) as pool:
            answered = [a for a in pool.map(client, [server] * 40, range(40)) if a]
        for prompt, reply in answered[::8]:
            assert reply == cold(server, prompt)
        if sys.platform != "linux":
            pytest.skip("a running process's peak memory is read from /proc")
        with open(f"/proc/{server.process.pid}/status") as status:
            peak = 1024 * int(re.search(r"VmHWM:\s+(\d+)", status.read())[1])
    assert sum(path.stat().st_size for path in entries(tmp_path / "prompts")) > pool_bytes
    assert pool_bytes < peak <= budget
