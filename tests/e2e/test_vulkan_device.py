"""The Vulkan device layer: memory, reused commands, the pipeline cache, and failures."""

import os
import signal
import subprocess
from contextlib import ExitStack

import pytest
from model_files import REFUSED, TINY
from serving import Server
from surroundings import Surroundings

MODEL = TINY / "qwen3"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def call(lavapipe, log):
    def run(*command, env=(), tokens=b"", **faults):
        log.unlink(missing_ok=True)
        env = os.environ | lavapipe(log=log, **faults) | dict(env)
        return subprocess.run(command, input=tokens, env=env, capture_output=True, timeout=600)

    return run


@pytest.fixture
def logits(call, drivers):
    def run(**options):
        return call(drivers / "logits", MODEL, "-", "0", tokens=bytes(4), **options)

    return run


def noted(log, what):
    lines = map(str.split, log.read_text().splitlines())
    return [int(number) for name, number in lines if name == what]


def test_the_validation_layer_is_listening(logits):
    done = logits(leak=1)
    assert done.returncode == -signal.SIGTRAP and b"Validation Error" in done.stdout


@pytest.mark.parametrize("faults", [{}, {"card": 1}])
def test_pages_take_memory_as_they_are_used(call, drivers, faults):
    done = call(drivers / "vulkan_memory", **faults)
    assert done.returncode == 0, done.stdout + done.stderr
    refusal, *lines = done.stdout.decode().splitlines()
    assert refusal.startswith("vulkan:0: KV cache: 2.3 PB is needed, but the device has only")
    fresh, full, emptied = (int(line.split()[1]) for line in lines)
    assert 100 << 20 <= full - emptied < 101 << 20 and emptied - fresh < 8 << 20


def test_a_pass_is_one_submission_of_reused_commands(call, bough, log):
    def counts(tokens):
        options = ["--device", "vulkan:0", "--draft", "off", "--cache-disk", "0"]
        sampling = ["--temperature", "0", "--max-tokens", str(tokens)]
        done = call(bough, "run", "-m", MODEL, *options, *sampling, "Hello")
        assert done.returncode == 0, done.stderr
        return len(noted(log, "submit")), len(noted(log, "record"))

    (submitted, recorded), longer = counts(3), counts(23)
    assert longer == (submitted + 20, recorded)


def test_long_work_is_cut_into_short_submissions(call, drivers, log):
    """Ten dispatches that each claim a third of what one submission may cost."""
    done = call(drivers / "vulkan_submissions")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(noted(log, "submit")) == 4
    assert done.stdout.split() == [b"10"]


def test_only_an_undamaged_pipeline_cache_reaches_the_driver(logits, log, tmp_path):
    def given(folder=tmp_path):
        done = logits(env={"SHADERS": str(folder)})
        assert (done.returncode, done.stdout) == (0, expected), done.stderr
        return noted(log, "cache")[-1]

    expected = logits().stdout
    assert given() == 0
    [path] = (tmp_path / "vulkan").iterdir()
    whole, written = path.read_bytes(), path.stat().st_mtime_ns
    assert given() > 0 and path.stat().st_mtime_ns == written
    version, identity, last = 8, 16, len(whole) - 1
    for at in (version, identity, last):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert given() == 0 and path.read_bytes() == whole
    path.write_bytes(whole[:20])
    assert given() == 0
    assert given(path) == 0  # a file, in which no folder can be made


def test_no_pass_waits_for_the_pipeline_caches_file(release, drivers, lavapipe, tmp_path):
    around = Surroundings(drivers, tmp_path)
    env = around.env | lavapipe() | {"MESA_SHADER_CACHE_DISABLE": "true"}
    del env["LD_LIBRARY_PATH"]  # the shim would need the sanitizers
    with ExitStack() as stuck:  # the disk is stuck from before the start until before the stop
        stuck.enter_context(around.stuck("writes"))
        with Server(release, MODEL, "--device", "vulkan:0", "--cache-disk", 0, env=env) as server:
            reply = server.post("/v1/completions", prompt="Hi", max_tokens=2, ignore_eos=True)
            assert reply["usage"]["completion_tokens"] == 2
            around.await_a_waiter()
            stuck.close()
    assert list(tmp_path.glob("home/shaders/vulkan/*.pipelines"))


def test_running_out_of_memory_at_any_point_is_a_clear_error(logits, log):
    assert logits(card=1).returncode == 0
    totals = noted(log, "memory")
    peaks = sorted({total for i, total in enumerate(totals) if total > max([0, *totals[:i]])})
    for limit in peaks[:: max(len(peaks) // 5, 1)] + peaks[-2:]:
        done = logits(card=1, memory=limit - 1)
        assert done.returncode == REFUSED, done.stdout + done.stderr
        assert b"vulkan:0: " in done.stderr and b"out of device memory" in done.stderr


@pytest.mark.parametrize(
    ("fault", "words"), [("lose", b"the device was lost"), ("hang", b"stopped answering")]
)
def test_a_device_that_fails_while_loading_or_running_is_a_clear_error(logits, log, fault, words):
    assert logits(card=1).returncode == 0
    submissions = len(noted(log, "submit"))
    # What a silent device may still be using is left alone.
    env = {"ASAN_OPTIONS": "detect_leaks=0"} if fault == "hang" else {}
    for at in (1, submissions - 1, submissions):
        done = logits(card=1, env=env, **{fault: at})
        assert done.returncode == REFUSED and words in done.stderr, done.stdout + done.stderr
        assert len(noted(log, "submit")) == at
