"""The disk cache as a guest on the user's disk: unreadable, bounded, and never in the way."""

import os
import random
import re
import shutil
import signal
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from caching import PAGE, ask, cold, entries, message, prompts, serve_with_cache
from faults import Faults
from hub_mock import wait_until
from surroundings import Surroundings, linux_only

DENSE, HYBRID = "tiny/llama", "families/qwen35"
DAY = 24 * 3600


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "home" / "prompts"


@pytest.fixture
def serve(bough, folder):
    return partial(serve_with_cache, bough, folder)


def random_prompt(seed, length):
    return message(random.Random(seed), length)


@pytest.mark.parametrize("name", [DENSE, HYBRID])
def test_the_files_hold_no_token_and_nothing_that_repeats(serve, data, folder, name):
    prompt = random_prompt(1, 300)
    for salt in "ab":  # the same KV twice
        with serve(data / name) as server:
            assert ask(server, prompt, cache_salt=salt)[1] == 0
    files = [path.read_bytes() for path in entries(folder)]
    assert len(files) >= 8
    whole = b"".join(files)
    for width in "qih":
        runs = (struct.pack(f"<4{width}", *prompt[at : at + 4]) for at in range(len(prompt) - 4))
        assert not any(run in whole for run in runs)
    # But for the records' headers, no 16 bytes stand twice in the folder.
    blocks = [file[at : at + 16] for file in files for at in range(0, len(file) - 16, 16)]
    blocks = [block for block in blocks if not block.startswith(b"BOUGHKV")]
    assert len(set(blocks)) == len(blocks)


def test_a_file_under_another_prompts_name_is_not_used(serve, data, folder):
    one, other = random_prompt(2, 70), random_prompt(3, 70)
    with serve(data / DENSE) as server:
        expected = [ask(server, prompt, 1) for prompt in (one, other)]
    first, second = entries(folder)
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)
    with serve(data / DENSE) as server:
        assert [ask(server, prompt, 1) for prompt in (one, other)] == expected


@pytest.mark.parametrize("options", [[], ["--cache-disk", 0]], ids=["on", "off"])
def test_a_start_removes_readable_and_expired_files(serve, data, folder, options):
    stale, fresh = random_prompt(4, 200), random_prompt(5, 200)
    ages = {}
    for prompt, days in ((stale, 7.01), (fresh, 6.9)):
        before = entries(folder)
        with serve(data / DENSE) as server:
            ask(server, prompt, 1)
        kept = entries(folder) - before
        ages |= dict.fromkeys(kept, time.time() - days * DAY)
    for path, then in ages.items():
        os.utime(path, (then, then))
    for name in ("0123456789abcdef" * 2 + ".kv", "f" * 32 + ".state", "notes.kv"):
        (folder / name).write_bytes(b"BOUGHKV\0\2\0\0\0")
    with serve(data / DENSE, *options):
        assert entries(folder) == kept | {folder / "notes.kv"} and len(kept) == 3


def test_a_running_server_does_not_use_what_has_expired(serve, data, folder):
    prompt = random_prompt(6, 200)
    with serve(data / DENSE) as server:
        ask(server, prompt, 1)
    with serve(data / DENSE) as server:
        for path in entries(folder):
            os.utime(path, (time.time() - 8 * DAY,) * 2)
        assert ask(server, prompt, 1)[1] == 0


def test_a_small_bound_limits_only_what_its_process_adds(serve, data, folder):
    with serve(data / DENSE) as server:
        for seed in range(5):
            ask(server, random_prompt(seed, 700), 1)
        wait_until(lambda: len(entries(folder)) == 50)
        before = entries(folder)
        with serve(data / DENSE, "--cache-disk", "200K") as small:
            for seed in range(5, 10):
                ask(small, random_prompt(seed, 300), 1)
    assert before < entries(folder)
    assert sum(path.stat().st_size for path in entries(folder) - before) <= 200_000
    with serve(data / DENSE) as server:
        assert ask(server, random_prompt(9, 300), 1)[1] == 4 * PAGE


def test_a_bound_counts_although_a_larger_one_was_known(serve, data, folder):
    for bound in ("9G", "8G"):
        with serve(data / DENSE, "--cache-disk", bound) as server:
            ask(server, random_prompt(1, 1000), 1)
    os.utime(folder / "bound-9000000000", (time.time() - 8 * DAY,) * 2)
    with serve(data / DENSE, "--cache-disk", "1K"):
        assert len(entries(folder)) == 15


def test_a_lower_bound_holds_once_the_higher_has_expired(serve, data, folder):
    with serve(data / DENSE) as server:
        ask(server, random_prompt(1, 1000), 1)
    for path in folder.glob("bound-*"):
        os.utime(path, (time.time() - 8 * DAY,) * 2)
    with serve(data / DENSE, "--cache-disk", "100K"):
        assert 0 < sum(path.stat().st_size for path in entries(folder)) <= 100_000


@pytest.mark.parametrize("name", [DENSE, HYBRID])
def test_all_damage_on_a_path_is_mended_at_once(serve, data, folder, name):
    prompt = random_prompt(7, 700)
    with serve(data / name) as server:
        expected = ask(server, prompt)[0]
    for path in entries(folder):
        contents = bytearray(path.read_bytes())
        contents[len(contents) // 2] ^= 1
        path.write_bytes(contents)
    for least, most in ((0, 0), (640, 699)):
        with serve(data / name) as server:
            reply, cached = ask(server, prompt)
            assert reply == expected and least <= cached <= most


def test_snapshots_of_one_off_requests_are_spared(serve, data, folder):
    system = random_prompt(8, 150)
    with serve(data / HYBRID) as server:
        for seed in range(30):
            ask(server, system + random_prompt(seed, 100) + [5, 6, 7], 2)
    # The system prompt's, and those of the last requests before the server stopped.
    assert 1 <= len(list(folder.rglob("*.state"))) <= 5
    with serve(data / HYBRID) as server:
        assert ask(server, system + random_prompt(99, 100), 2)[1] == 150


def test_questions_about_one_document_are_not_taken_for_a_conversation(serve, data, folder):
    document = random_prompt(12, 150) + random_prompt(13, 300)
    with serve(data / HYBRID) as server:
        ask(server, [*document, 5, 6, 7], 2)
        for seed in range(20):
            assert ask(server, document + random_prompt(seed, 100) + [5, 6, 7], 2)[1] >= 450
    assert len(list(folder.rglob("*.state"))) <= 8


def test_a_conversation_that_goes_on_is_saved_without_a_shutdown(serve, data, folder):
    first, _, second, *_ = prompts(9)
    server = serve(data / HYBRID)
    for prompt in (first, second):
        ask(server, prompt, 1)
    wait_until(lambda: len(list(folder.rglob("*.state"))) >= 2)
    wait_until(lambda: len({path.stat().st_size for path in folder.rglob("*.state")}) == 1)
    server.stop(signal.SIGKILL)
    with serve(data / HYBRID) as server:
        assert ask(server, second, 1)[1] >= len(first) - 4


@pytest.mark.parametrize(
    ("mount", "reason"),
    [
        ("size=64k", r"its disk has only \d.* free"),
        ("ro", "Read-only file system"),
    ],
)
def test_a_full_or_read_only_disk_is_reported(bough, data, tmp_path, mount, reason):
    script = f"""mount -t tmpfs none "$BOUGH_HOME" && mkdir -m 700 "$BOUGH_HOME/prompts" &&
        mount -o remount,{mount} "$BOUGH_HOME" && "$@" && ls -R "$BOUGH_HOME" >&2"""
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    env = os.environ | {"BOUGH_HOME": str(tmp_path)}
    if not shutil.which("unshare") or subprocess.run([*inside, "true"], env=env).returncode:
        pytest.skip("this system does not let a test mount a small disk of its own")
    run = [bough, "run", "-m", data / DENSE, "--seed", "1", "--max-tokens", "9", "ab " * 200]
    done = subprocess.run([*inside, *run], env=env, capture_output=True, check=True)
    log = done.stderr.decode()
    assert re.search(f"continuing without a disk cache.*{reason}", log)
    assert "prompts:" in log and ".kv" not in log and "of cached prompts" not in log
    assert done.stdout == subprocess.run(run, capture_output=True, check=True).stdout


def test_a_disk_that_fills_later_is_reported_once(drivers, data, folder, tmp_path):
    faults = Faults(drivers, tmp_path)
    with serve_with_cache(faults.program, folder, data / DENSE, env=faults.env) as server:
        faults.fill_disk_after(0)
        warning = "not reaching the disk cache: cannot write a file: No space left"
        seeds = iter(range(200))
        while warning not in server.log:
            ask(server, random_prompt(next(seeds), 70), 1)
        for _ in range(3):
            ask(server, random_prompt(next(seeds), 70), 1)
    assert server.log.count(warning) == 1 and not entries(folder)


@pytest.fixture
def around(drivers, tmp_path):
    return Surroundings(drivers, tmp_path)


@linux_only
@pytest.mark.parametrize("name", [DENSE, HYBRID])
@pytest.mark.parametrize("gate", ["lookups", "disk"])
def test_others_are_served_while_a_resume_waits(release, data, folder, around, name, gate):
    prompt, other = random_prompt(10, 700), random_prompt(11, 200)
    serve = partial(serve_with_cache, release, folder, data / name, env=around.env)
    with serve() as server:
        expected = ask(server, prompt)[0], cold(server, other)
    with serve() as server, ThreadPoolExecutor(1) as pool:
        with around.stuck(gate):
            leaver = server.begin("POST", "/v1/completions", {"prompt": prompt})
            around.await_a_waiter()
            assert ask(server, other)[0] == expected[1]
            leaver.close()
            server.wait_for(r"(?s)/v1/completions.*/v1/completions")
            resumed = pool.submit(ask, server, prompt)
            assert cold(server, other) == expected[1]
        assert resumed.result()[0] == expected[0]


@linux_only
@pytest.mark.parametrize("name", [DENSE, HYBRID])
def test_pages_are_evicted_while_their_write_waits(release, data, folder, around, name):
    # The MTP head would load only where it fits, and a drafter is part of the cache's key.
    options = ["-c", 1024, "-np", 1, "--draft", "lookup"]
    serve = partial(serve_with_cache, release, folder, data / name, *options)
    with serve("--max-memory", "100M") as server:
        pool = float(server.wait_for(r"KV and cache ([\d.]+) MB")[1])
    asked = [random_prompt(seed, 900) for seed in range(30)]
    small = ["--max-memory", f"{100 - pool / 0.9 + 2}M"]
    with serve(*small, env=around.env) as server, around.stuck("writes"):
        expected = ask(server, asked[0])[0]
        around.await_a_waiter()
        for prompt in asked[1:]:
            ask(server, prompt, 1)
    with serve() as server:
        reply, cached = ask(server, asked[0])
        assert reply == expected and cached <= PAGE  # the page whose write had begun
        assert ask(server, asked[-1], 1)[1] > 800
