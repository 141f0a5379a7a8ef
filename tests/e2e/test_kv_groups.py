"""Plans whose attention layers differ, against a reference in double precision.

tests/drivers/kv_groups.c has the reference and the schedules of trees, commits and moves. It fails
by itself if a row's bits depend on the schedule.
"""

import json
import subprocess

import pytest
from model_files import with_kv_types


def layer(heads, kv_heads, key, value, window=0, ring=False, rotated=0, base=0, scale=1):
    return ",".join(map(str, [heads, kv_heads, key, value, window, +ring, rotated, base, scale]))


# Gemma 4's head sizes.
LOCAL = layer(2, 2, 256, 256, window=24, ring=True, rotated=256, base=10_000)
GLOBAL = layer(3, 1, 512, 512, rotated=128, base=1_000_000, scale=2)
# Keys and values of different sizes, some of which need padding.
LONG_KEYS = layer(6, 2, 72, 32, window=100, ring=True, rotated=16, base=50, scale=2)
LONG_VALUES = layer(2, 2, 20, 70, rotated=20, base=500)
SHORT_RING = layer(4, 1, 32, 32, window=7, ring=True, rotated=20, base=500, scale=2)
PAGED_WINDOW = layer(3, 3, 8, 8, window=70, scale=3)
MIXED = [LONG_KEYS, LONG_VALUES, SHORT_RING, PAGED_WINDOW] * 2

DEPTH = 690  # both rings wrap, and the rows that follow cross into a new span
# Each type's rounding, as a share of a layer's output. Reading a wrong byte gives about 1.
TOLERANCES = {"f16": 2e-3, "q8_0": 0.025, "q4_0": 0.25}


def run(drivers, layers, types="f16 f16", env=(), depth=DEPTH):
    command = [drivers / "kv_groups", str(depth), *layers]
    env = with_kv_types(*types.split()) | dict(env)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)


def check(drivers, layers, types="f16 f16", env=(), depth=DEPTH):
    done = run(drivers, layers, types, env, depth)
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)
    assert found["error"] < max(TOLERANCES[name] for name in types.split())
    assert found["repeated"] > depth + 150 and found["decoys"] > 40 and found["moves"] > 4
    assert found["groups"] == len(set(layers))
    return found


@pytest.mark.parametrize("types", ["f16 f16", "q8_0 q8_0", "q4_0 q4_0", "f16 q8_0", "q8_0 f16"])
def test_groups_of_every_kind_in_one_plan(drivers, types):
    assert check(drivers, MIXED, types)["ropes"] == 2


@pytest.mark.parametrize("types", ["f16 f16", "q8_0 q8_0"])
def test_heads_of_256_and_512(drivers, types):
    check(drivers, [LOCAL, GLOBAL, LOCAL], types, depth=230)


def test_a_split_whose_parts_lack_some_groups(drivers):
    check(drivers, MIXED, env={"DEVICE": "cpu=1,cpu=5,cpu=2"})


def test_rings_alone_need_no_page(drivers):
    assert check(drivers, [LONG_KEYS, SHORT_RING])["page_bytes"] == 0


def test_groups_that_differ_in_one_thing_up_to_the_limit(drivers):
    first = {"heads": 2, "kv_heads": 1, "key": 8, "value": 8, "window": 9, "rotated": 8, "base": 9}
    changes = [{}, {"heads": 4}, {"kv_heads": 2}, {"key": 12}, {"value": 12}, {"window": 10}]
    changes += [{"base": 99}, {"scale": 2}, {"ring": True}]
    layers = [layer(**first | change) for change in changes]
    check(drivers, layers[:8], depth=0)
    assert "at most 8 kinds of attention layer" in run(drivers, layers).stderr


@pytest.mark.parametrize(
    ("subgroup", "types", "layers", "depth", "faults"),
    [
        (8, "f16 f16", MIXED, DEPTH, {}),
        (4, "q8_0 q4_0", [LONG_VALUES, LONG_KEYS, LONG_VALUES], DEPTH, {}),
        (8, "q4_0 q8_0", [LONG_KEYS, LONG_VALUES], 0, {}),
        (8, "q8_0 f16", [LOCAL, GLOBAL], 230, {"card": 1}),
    ],
    ids=["mixed", "q8-q4", "q4-q8", "256-512"],
)
def test_on_vulkan(drivers, lavapipe, subgroup, types, layers, depth, faults):
    check(drivers, layers, types, lavapipe(subgroup, **faults), depth)
