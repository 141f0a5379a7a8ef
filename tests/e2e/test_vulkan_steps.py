"""The Vulkan steps that read no matrix, against the scalar executor, through trees and commits.

The driver fails by itself if a row's bits depend on the schedule. Compiling shaders is most of the
time here, so the subgroup sizes take turns.
"""

import json
import subprocess

import pytest
from model_files import with_kv_types
from vulkan import SUBGROUP_SIZES

ROUNDING = 1e-5
HALVES = 1e-3  # a key that differs in its last bit can round to the next F16
CODES = 6e-2  # the CPU also rounds queries to 8 bits, and softmax weights to 7


@pytest.fixture
def error_of(drivers, lavapipe):
    def run(words, subgroup, types="f16 f16", **faults):
        done = subprocess.run(
            [drivers / "vulkan_steps", *words.split()],
            env=with_kv_types(*types.split()) | lavapipe(subgroup, **faults),
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        found = json.loads(done.stdout)
        assert found["subgroup"] == subgroup and found["compared"] > 50
        if "two_way" not in words:
            assert found["decoys"] > 10 and (found["repeated"] > 50 or words == "rows")
        return found["error"]

    return run


# A depth of 230 or 480 puts the end of a span among the rows.
@pytest.mark.parametrize(
    ("subgroup", "types", "shape"),
    [
        (4, "f16 f16", "heads=4 kv_heads=2 size=64 depth=230 normed=1 gated=1"),
        (8, "q8_0 q8_0", "heads=7 size=128 depth=230 turned=32 first_key=1"),
        (4, "q4_0 q4_0", "heads=2 kv_heads=2 size=20 depth=480 turned=0 normed=1"),
        (8, "q4_0 f16", "heads=20 size=8 depth=1000 window=300 ring=1 gated=1"),
    ],
)
def test_attention(error_of, subgroup, types, shape):
    assert error_of(f"attend {shape}", subgroup, types) < (HALVES if "q" not in types else CODES)


@pytest.mark.parametrize("window", [0, 9])
def test_rows_that_attend_to_those_after_them(error_of, window):
    assert error_of(f"attend two_way=1 depth=230 window={window}", 8) < HALVES


@pytest.mark.parametrize("shape", ["depth=1900", "depth=2300 window=1700 ring=1"])
def test_more_spans_than_a_round_holds(error_of, shape):
    """512 rows have room for 7 spans. The second schedule, of few rows, needs only one round."""
    assert error_of(f"attend batch=512 {shape}", 8) < HALVES


def test_attention_in_the_widest_subgroups(error_of):
    """Compiling for 16 lanes is slow, and with little shared memory there is one size of tile."""
    shape = "attend heads=8 size=80 depth=230 window=100 ring=1"
    assert error_of(shape, 16, "q8_0 q4_0", card=1) < CODES


def test_the_longest_head_in_the_least_shared_memory(error_of):
    assert error_of("attend heads=4 size=512 turned=64", 8, "f16 q8_0", card=1) < CODES


@pytest.mark.parametrize(
    ("subgroup", "shape"),
    [
        (4, "key_heads=1 value_heads=2 key_size=128 value_size=128"),
        (8, "key_size=6 value_size=43 tiled=1 taps=2 batch=512 window=9 ring=1"),
        (16, "taps=8"),
    ],
)
def test_deltanet(error_of, subgroup, shape):
    assert error_of(f"deltanet {shape}", subgroup) < ROUNDING


@pytest.mark.parametrize("subgroup", SUBGROUP_SIZES)
def test_convolving_adding_selecting_and_copying(error_of, subgroup):
    assert error_of("rows", subgroup) < ROUNDING
