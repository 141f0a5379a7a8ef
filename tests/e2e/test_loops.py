"""`bough bench --loops`, and how passes divide over many threads. Only counts are asserted."""

import dataclasses
import json
import math
import subprocess
import sys

import pytest
from repository import ROOT
from serving import PATIENCE

sys.path.insert(0, str(ROOT / "bench"))
from random_model import write_model
from shapes import SHAPES

THREADS = 32
SPAN, TILE, STRIP = 256, 32, 32
DEEP = 131072 - 512


def report(program, model, *options, status=0):
    command = [program, "bench", "--loops", "-m", model, "--repeats", "1", *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def passes(program, model, *options):
    found = json.loads(report(program, model, "--json", *options))["passes"]
    return {each["rows"]: each["loops"] for each in found}


def counts(loops, step, layer):
    return [each["tasks"] for each in loops if (each["step"], each["layer"]) == (step, layer)]


def busy_share(tasks):
    """Of the threads' time, in a loop of equal tasks."""
    return tasks / THREADS / math.ceil(tasks / THREADS)


def test_the_table_sums_the_loops(bough, data):
    options = [data / "families" / "qwen35", "-t", 5, "--prefill", 20, "--depth", 300]
    tables = report(bough, *options).split("\nrows ")[1:]
    for table, (rows, loops) in zip(tables, passes(bough, *options).items(), strict=True):
        header, *lines = (line.split() for line in table.strip().splitlines())
        assert int(header[0]) == rows
        assert {line[0] for line in lines} == {each["step"] for each in loops} | {"all"}
        for step, loop_count, tasks, *_ in lines:
            own = [each["tasks"] for each in loops if step in (each["step"], "all")]
            assert (int(loop_count), int(tasks)) == (len(own) - own.count(0), sum(own))


def test_options_that_do_not_apply_are_refused(bough, data):
    assert "do not apply" in report(bough, data / "tiny" / "qwen3", "--decode", 4, status=2)


@pytest.fixture(scope="module", params=["qwen3.8-27b", "qwen3.6-35b-a3b"])
def period(request, tmp_path_factory):
    """One period of layers with the real heads, but with matrices that are quick to write."""
    whole = SHAPES[request.param]
    narrow = {"hidden": 256, "feed_forward": 32, "vocabulary": 40000}
    shape = dataclasses.replace(whole, layers=4, **narrow)
    path = tmp_path_factory.mktemp("loops") / "model.gguf"
    write_model(path, shape, "Q4_K_M")
    return shape, path


@pytest.mark.parametrize("depth", [24000, DEEP])
def test_a_long_context_is_shared_by_span(release, period, depth):
    shape, model = period
    found = passes(release, model, "-t", THREADS, "--depth", depth, "--prefill", 16)
    for rows, loops in found.items():
        _, *waves = counts(loops, "attend", 3)
        spans, merges = waves[::2], waves[1::2]
        queries = rows * shape.heads // shape.kv_heads
        tiles = shape.kv_heads * math.ceil(queries / TILE)
        # So no task has more than one span of one tile.
        assert sum(spans) == tiles * math.ceil((depth + rows) / SPAN)
        assert min(map(busy_share, spans)) > 0.9
        assert len(merges) == len(spans) and min(merges) >= min(rows * shape.heads, THREADS)
        assert max(spans) * min(queries, TILE) * shape.head_size * 4 <= 32 << 20


def test_a_prefill_gives_every_thread_several_tasks(release, period):
    shape, model = period
    found = passes(release, model, "-t", THREADS)
    _, recurrence, _ = counts(found[512], "deltanet", 0)
    assert recurrence == shape.delta_heads[1] * shape.delta_size // STRIP
    for step, layer in [("deltanet", 0), ("attend", 3), ("moe", 0)]:
        assert all(tasks >= 4 * THREADS for tasks in counts(found[512], step, layer))
    for loops in found.values():
        assert busy_share(counts(loops, "deltanet", 0)[1]) == 1
        assert counts(loops, "attend", 3)[1] > THREADS // 2 or loops is found[1]
        assert max(counts(loops, "sample", -1)) > THREADS // 2


def test_two_threads_get_no_further_loops(release, period):
    shape, model = period
    for rows, loops in passes(release, model, "-t", 2, "--depth", DEEP, "--prefill", 2).items():
        assert counts(loops, "deltanet", 0) == [rows * shape.delta_heads[0], shape.delta_heads[1]]
        assert len(counts(loops, "attend", 3)) == 2


def test_a_router_shares_its_loop_with_the_shared_expert(release, period):
    shape, model = period
    for threads in (2, THREADS):
        loops = passes(release, model, "-t", threads, "--prefill", 1)[8]
        gated = shape.feed_forward // STRIP
        together = shape.experts[0] // STRIP + 1 + gated
        paired = bool(shape.experts[0]) and threads > 2
        assert (counts(loops, "gated", 0) == []) == paired
        assert not paired or together in counts(loops, "project", 0)
