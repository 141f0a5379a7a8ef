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

import pytest
from drafter_files import pair
from serving import PATIENCE, Server, error_of

END_OF_TURN = 2
PAGE = 64


def message(dice, length):
    return [dice.randrange(10, 380) for _ in range(length - 1)] + [END_OF_TURN]


def prompts(seed):
    """A conversation's turns, its last one again, edits of it, and another with the same start."""
    dice = random.Random(seed)
    system, opening = message(dice, 150), [5, 6, 7]
    turns = [system + message(dice, 40)]
    for length in (23, 200, 330):
        turns.append(turns[-1] + opening + message(dice, length))
    edits = [turns[-1][:at] + message(dice, 30) for at in (700, 420, 64)]
    return [p + opening for p in [*turns, turns[-1], *edits, system + message(dice, 90)]]


def ask(server, prompt, tokens=12, **fields):
    """The reply with its logprobs to the last digit, and the count of cached tokens."""
    fields = {"temperature": 0.8, "seed": len(prompt), "logprobs": 2, "ignore_eos": True} | fields
    reply = server.post("/v1/completions", prompt=prompt, max_tokens=tokens, **fields)
    cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert reply["timings"]["cache_n"] == cached
    assert reply["timings"]["prompt_n"] == len(prompt) - cached
    return reply["choices"][0], cached


def cold(server, prompt, tokens=12):
    reply, cached = ask(server, prompt, tokens, cache_prompt=False)
    assert cached == 0
    return reply


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "home" / "prompts"


@pytest.fixture
def serve(bough, folder):
    def start(model, *options):
        return Server(bough, model, *options, env=os.environ | {"BOUGH_HOME": str(folder.parent)})

    return start


def await_files(folder, pattern, count):
    deadline = time.monotonic() + PATIENCE
    while len(list(folder.glob(pattern))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    "name", ["tiny/llama", "families/qwen35moe.gguf", "families/muse", "mtp", "dflash2"]
)
def test_cold_cached_restored_paused_and_concurrent(serve, data, name):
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

    # With two at a time and the later ones more urgent, most are paused on the way.
    for parallel in (16, 2):
        options = ["--draft", draft, "--cache-disk", 0, "--parallel", parallel]
        with serve(model, *options) as server, ThreadPoolExecutor(16) as pool:
            jobs = [pool.submit(ask, server, asked[i % 9], priority=-i) for i in range(16)]
            assert [job.result()[0] for job in jobs] == (expected * 2)[:16]


@pytest.mark.parametrize("name", ["tiny/llama", "families/qwen35", "families/muse"])
def test_a_stream_that_is_paused_goes_on_with_the_same_reply(serve, data, name):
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
    await_files(folder, "*.state", 1)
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
    for path in folder.glob("*.state"):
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
    sizes = [path.stat().st_size for path in folder.iterdir()]
    assert 100_000 < sum(sizes) <= 600_000 + 2 * max(sizes)


def test_a_folder_that_cannot_be_had_or_goes_away(serve, data, folder):
    model, prompt = data / "families/qwen35", prompts(6)[2]
    folder.parent.mkdir()
    folder.write_text("a file is in the way")
    with serve(model) as server:
        assert f"going without a disk cache (BOUGH_HOME sets its place): cannot open {folder}" in (
            server.log
        )
        expected = cold(server, prompt)
    folder.unlink()
    with serve(model) as server:
        folder.rmdir()
        assert [ask(server, prompt)[0] for _ in range(2)] == [expected] * 2
    with serve(model, "--cache-disk", 0) as server:
        assert ask(server, prompt) == (expected, 0)
    assert not folder.exists()


def test_a_full_disk_only_means_going_without(bough, data, tmp_path):
    script = 'mount -t tmpfs -o size=64k none "$BOUGH_HOME" && "$@" && ls -R "$BOUGH_HOME" >&2'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    env = os.environ | {"BOUGH_HOME": str(tmp_path)}
    if not shutil.which("unshare") or subprocess.run([*inside, "true"], env=env).returncode:
        pytest.skip("this system does not let a test mount a small disk of its own")
    run = [bough, "run", "-m", data / "tiny/llama", "--seed", "1", "--max-tokens", "9", "ab " * 200]
    full = subprocess.run([*inside, *run], env=env, capture_output=True, check=True)
    assert b"prompts:" in full.stderr and b".kv" not in full.stderr
    assert full.stdout == subprocess.run(run, capture_output=True, check=True).stdout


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
    assert sum(path.stat().st_size for path in (tmp_path / "prompts").iterdir()) > pool_bytes
    assert pool_bytes < peak <= budget
