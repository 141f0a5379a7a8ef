"""`bough bench --compare`, against mock servers and Bough's own."""

import json
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import chat_mock
import pytest
from chat_mock import Mock, count_words
from markdown_it import MarkdownIt
from repository import read_messages
from serving import PATIENCE, Server

BRIEF = ["--contexts=200", "--workload=none", "--concurrent=0", "--repeats=1", "--max-tokens=8"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")


@pytest.fixture
def compare(bough, tmp_path):
    folders = (tmp_path / f"out{number}" for number in count())

    def run(servers, *options, status=0):
        folder = next(folders)
        named = [f"{name}={getattr(one, 'url', one)}" for name, one in servers.items()]
        command = [bough, "bench", "--compare", *named, *BRIEF, "--out", folder, *map(str, options)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status and "Sanitizer" not in done.stderr, done.stderr
        path = folder / "results.json"
        raw = json.loads(path.read_text()) if path.exists() else {}
        raw["figures"] = {(f["measure"], f["test"], f["server"]): f for f in raw.get("figures", [])}
        return SimpleNamespace(log=done.stderr, table=done.stdout, folder=folder, **raw)

    return run


@pytest.fixture
def closed_port():
    """Bound but not listening, so it refuses connections, and only a test's own server gets it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def mock_command(port, megabytes):
    return shlex.join([sys.executable, chat_mock.__file__, str(port), str(megabytes)])


def has_ended(pid):
    status = Path(f"/proc/{pid}/status")
    return not status.exists() or "VmRSS" not in status.read_text()


def test_figures_follow_from_the_requests(compare):
    with Mock(wait=0.1, step=0.03, per_chunk=3) as slow, Mock(step=0.05) as quick:
        run = compare({"slow": slow, "quick": quick}, "--repeats", 3, "--max-tokens", 10)
    assert run.version == 1 and run.table == (run.folder / "results.md").read_text()
    assert "[6/6] 200 tokens, quick: prefill" in run.log
    for turn in run.turns:
        cold, warm = turn["requests"]
        assert turn["first_token"] == cold["first_token_s"]
        assert turn["follow_up"] == warm["first_token_s"]
        assert turn["prefill"] == pytest.approx(cold["prompt_tokens"] / cold["first_token_s"])
        if turn["decode"]:  # unless this process was held up for the whole reply
            seconds = cold["last_token_s"] - cold["first_token_s"]
            assert turn["decode"] == pytest.approx(9 / seconds)
        if turn["server"] == "slow":
            assert cold["chunks"] == 4 and cold["last_token_s"] >= 0.1 + 3 * 0.03
            assert min(cold["first_token_s"], warm["first_token_s"]) >= 0.1
    for measure, power in ("prefill", 1), ("first_token", -1):
        base, own = ([turn[measure] for turn in run.turns[start::2]] for start in (0, 1))
        figure = run.figures[measure, "200 tokens", "quick"]
        assert figure["value"] == {"median": median(own), "min": min(own), "max": max(own)}
        ratios = [(a / b) ** power for a, b in zip(own, base, strict=True)]
        assert figure["ratio"]["median"] == pytest.approx(median(ratios))


def test_servers_take_turns_at_the_same_prompts_and_none_is_sent_twice(compare):
    seen = []
    with Mock(seen=seen, step=0) as a, Mock(seen=seen, step=0) as b:
        for _ in range(2):
            compare({"a": a, "b": b}, "--contexts", "200,32000", "--repeats", 2)
    cold = [(mock, body["messages"]) for mock, body in seen if body["max_tokens"] == 8]
    assert [mock.url for mock, _ in cold] == [a.url, b.url] * 8
    prompts = [messages for _, messages in cold]
    for messages, wanted in zip(prompts, ([200] * 4 + [32000] * 4) * 2, strict=True):
        assert abs(count_words(messages) - wanted) <= 4  # half a sentence
    assert len({messages[0]["content"].split()[0] for messages in prompts}) == len(prompts)
    diaries = [messages[1]["content"] for messages in prompts]
    assert diaries[::2] == diaries[1::2] and len(set(diaries)) == 8
    warm = [body["messages"] for _, body in seen if len(body["messages"]) == 4]
    assert [messages[:2] for messages in warm] == prompts
    assert warm[0][2] == {"role": "assistant", "content": "w0 w1 w2 w3 w4 w5 w6 w7 "}


@pytest.mark.slow
def test_workloads_at_two_temperatures(compare):
    drafts = {"draft_n": 12, "draft_n_accepted": 3}
    with Mock(step=0.05) as a, Mock(step=0.05, timings=drafts) as b:
        run = compare({"a": a, "b": b}, "--contexts", "none", "--workload", "code,agent")
    asked = [(body["messages"], body["temperature"]) for _, body in b.seen[2::2]]  # not warm-ups
    assert asked == [(read_messages(name), t) for name in ("code", "agent") for t in (0, 0.6)]
    assert re.search(
        r"T 0.6 \| b .* drafts: 3.0 tokens per pass, 25% accepted; same text", run.table
    )


def test_concurrent_requests_are_in_flight_together(compare):
    with Mock(together=threading.Barrier(4, timeout=PATIENCE / 2), wait=0.05) as mock:
        run = compare({"a": mock}, "--contexts", "none", "--concurrent", 4)
    [turn] = run.turns
    assert len({body["messages"][1]["content"] for _, body in mock.seen[-4:]}) == 4
    end = max(request["last_token_s"] for request in turn["requests"])
    assert turn["throughput"] == pytest.approx(4 * 8 / end, rel=0.05)
    assert 0.05 <= turn["last_start"] <= end


def test_a_server_with_no_extras(compare):
    bare = Mock(strict=True, usage=False, newline="\r\n", member="reasoning", step=0.05, key="k1")
    with bare, Mock() as other:
        options = "--api-key", "bare=k1", "--model", "bare=big", "--note", "bare=KV q8_0"
        run = compare({"bare": f"{bare.url}/v1/", "other": other}, *options)
        assert "refused with status 401 (see --api-key)" in compare({"a": bare}, status=1).log
    decode = run.figures["decode", "200 tokens", "bare"]
    assert decode["rounds"] == 1 and "a chunk counts as one token" in decode["remark"]
    assert "an estimate" in run.figures["prefill", "200 tokens", "bare"]["remark"]
    setup = [(server["strict"], server["model"], server["note"]) for server in run.servers]
    assert setup == [(True, "big", "KV q8_0"), (False, "mock-model", None)]
    assert "| KV type | not reported | not reported |" in run.table


@pytest.mark.parametrize(
    ("timings", "counted"),
    [(None, False), ({"draft_n": 90, "draft_n_accepted": 80}, False), ({}, True)],
)
def test_a_reply_that_loops_counts_only_if_it_was_not_drafted(compare, timings, counted):
    with Mock(loops=True, timings=timings, per_chunk=10, step=0.03) as mock:
        run = compare({"a": mock}, "--max-tokens", 100)
    assert run.figures["decode", "200 tokens", "a"]["rounds"] == counted
    assert ("the reply loops" in run.table) == ("the reply loops" in run.log) == (not counted)


def test_figures_that_would_mislead_are_left_out(compare):
    with Mock(cached=150) as warm, Mock(cached=20) as cold:
        run = compare({"warm": warm, "cold": cold})
    assert "150 tokens of the prompt were cached" in run.table
    assert [turn["first_token"] is None for turn in run.turns] == [True, False]
    request = run.turns[1]["requests"][0]
    speed = (request["prompt_tokens"] - 20) / request["first_token_s"]
    assert run.turns[1]["prefill"] == pytest.approx(speed)


@pytest.mark.parametrize(
    ("shortens", "cause"),
    [
        (False, "refused with status 400: the prompt exceeds the context"),
        (True, "it read only 300 tokens of about 1000; raise its context"),
    ],
)
def test_a_context_that_does_not_fit_spoils_only_its_own_figures(compare, shortens, cause):
    with Mock(context=300, shortens=shortens) as small, Mock() as large:
        options = "--contexts", "200,1000", "--repeats", 2
        run = compare({"small": small, "large": large}, *options, status=1)
    assert run.log.endswith(f"bough: small, 1000 tokens: {cause}\n") and cause in run.table
    rounds = [figure["rounds"] for key, figure in run.figures.items() if key[0] == "prefill"]
    assert rounds == [2, 2, 0, 2] and len(run.turns) == 7


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("", "the stream ended before the reply did"),
        ('data: {"error": {"message": "on fire"}}\n\n', "the reply failed: on fire"),
        ("data: {]\n\n", "an event of the stream cannot be read"),
    ],
)
def test_a_broken_stream(compare, ending, cause):
    with Mock(ending=ending) as mock:
        assert f"bough: a: {cause}" in compare({"a": mock}, status=1).log


def test_a_server_that_is_not_there(compare, closed_port):
    url = f"http://127.0.0.1:{closed_port}"
    with Mock() as mock:
        run = compare({"a": mock, "b": url}, status=1)
        assert f"bough: b: cannot connect to {url}\n" in run.log and not run.folder.exists()
        assert "already answers" in compare({"a": mock}, "--start", "a=true", status=1).log
    run = compare({"a": url}, "--start", "a=echo no model >&2", status=1)
    assert "its command ended before it served" in run.log
    assert (run.folder / "servers.log").read_text() == "no model\n"


@on_linux
def test_started_servers_run_one_at_a_time_and_report_their_memory(compare, closed_port):
    url = f"http://127.0.0.1:{closed_port}"
    small = f"small=HF_TOKEN=secret {mock_command(closed_port, 0)} --api-key secret"
    large = f"large={mock_command(closed_port, 100)} & wait"
    run = compare({"small": url, "large": url}, "--start", small, "--start", large)
    assert 90e6 < run.turns[1]["memory"] - run.turns[0]["memory"] < 120e6
    starts = re.findall(r"serving (\d+) (\d+)", (run.folder / "servers.log").read_text())
    assert len(starts) == 4 and all(has_ended(pid) and int(size) > 208 for pid, size in starts)
    assert "secret" not in run.table and "--api-key ..." in run.table


@on_linux
def test_memory_of_a_running_server_is_that_of_the_turn(compare):
    script = "b'x' * int(2e8); held = b'x' * int(5e7); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process, Mock() as mock:
        process.stdout.readline()
        run = compare({"a": mock, "b": mock}, "--pid", f"a={process.pid}")
        process.communicate(b"\n")
    assert 50e6 < run.turns[0]["memory"] < 100e6 and run.servers[0]["command"].endswith(script)
    assert "needs --pid or --start" in run.figures["memory", "200 tokens", "b"]["remark"]


@on_linux
def test_an_interrupt_keeps_the_results_and_stops_the_server(bough, tmp_path, closed_port):
    command = ["nohup", bough, "bench", "--compare", f"a=http://127.0.0.1:{closed_port}", *BRIEF]
    command += ["--repeats", "100", "--start", f"a={mock_command(closed_port, 0)}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("[1/100]"))
        process.send_signal(signal.SIGHUP)
        next(line for line in process.stderr if line.startswith("[3/100]"))
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("bough: interrupted\n")
    [folder] = tmp_path.glob("compare-*")
    assert json.loads((folder / "results.json").read_text())["turns"]
    assert all(map(has_ended, re.findall(r"serving (\d+)", (folder / "servers.log").read_text())))


def test_names_and_servers_words_stay_text(compare, browser):
    name, words = "<i>'a'|*b*&lt;", "</svg><img src//x>\"' | `c` [d](e) _f_ \\ &amp;"
    with Mock(model=words, props={"build_info": words}, context=300, refusal=words) as mock:
        run = compare({name: mock}, "--contexts", "200,1000", status=1)
    tokens = MarkdownIt().enable("table").parse(run.table)
    parts = [part for token in tokens for part in token.children or []]
    assert {part.type for part in parts} == {"text"}
    assert {name, words} < {part.content for part in parts}
    page = browser.new_page()
    page.goto((run.folder / "results.html").as_uri())
    assert page.title() == page.locator("h1").inner_text() == name
    assert page.locator("img, script, [src], [href], h1 *, td *").count() == 0
    assert page.get_by_role("cell", name=words, exact=True).count() == 2
    assert page.get_by_role("img").count() == 4
    for figure in page.locator("figure").all():
        assert figure.locator("rect").count() == 1 and "no figure" in figure.inner_text()
        assert f"{name}: {words}" in figure.locator(".setup").inner_text()
        assert f"status 400: {words}" in figure.locator(".remark").last.inner_text()


def test_against_bough(bough, data, compare):
    with Server(bough, data / "tiny" / "qwen3", "--kv-type", "q8_0") as server:
        options = "--contexts", "400,4000", "--concurrent", 2, "--repeats", 2
        run = compare({"a": server, "b": server}, *options, status=1)
        options = "--contexts", "none", "--workload", "prose", "--max-tokens", 40
        again = compare({"a": server, "b": server}, *options)
    assert "a, 4000 tokens: refused with status 400" in run.log
    setup = [run.servers[0][key] for key in ("drafter", "kv_type", "strict")]
    assert setup == ["lookup", "q8_0/q8_0", False]
    assert re.fullmatch(r"cpu:\w+, 1 thread", run.servers[0]["device"])
    for cold, warm in (turn["requests"] for turn in run.turns[:4]):
        assert abs(cold["prompt_tokens"] - 400) < 50 and cold["reply_tokens"] == 8
        assert cold["cached_tokens"] < 30 and warm["cached_tokens"] > 300
    assert run.figures["last_start", "2 at once", "b"]["rounds"] == 2
    # The same reply twice, and the second is not drafted from the first.
    first, second = (turn["requests"][0] for turn in again.turns[2:])
    assert first["text"] == second["text"] and second["accepted"] < second["reply_tokens"] / 4


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["b"], 2, "expected NAME=URL"),
        (["b=file:///x"], 2, "expected NAME=URL"),
        (["a=http://127.0.0.1"], 2, "two servers are named 'a'"),
        (["x" * 33 + "=http://127.0.0.1"], 2, "at most 32 bytes"),
        (["--contexts", "512,256"], 2, "rising numbers from 128"),
        (["--contexts", "none"], 2, "nothing to measure"),
        (["--workload", "poem"], 1, "unknown workload 'poem'"),
        (["--note", "b=c"], 2, "--note takes NAME=VALUE"),
        (["--note", "a=c"] * 9, 2, "more than 8 times"),
        (["--pid", "a=1", "--start", "a=true"], 2, "both --pid and --start"),
        (["--pid", "a=2000000000"], 1, "no memory figures for process '2000000000'"),
    ],
)
def test_refusals(compare, closed_port, options, status, cause):
    assert cause in compare({"a": f"http://127.0.0.1:{closed_port}"}, *options, status=status).log


def test_earlier_results_are_kept(compare):
    with Mock() as mock:
        folder = compare({"a": mock}).folder
        assert "results.json exists" in compare({"a": mock}, "--out", folder, status=1).log
