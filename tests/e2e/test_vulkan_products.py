"""The Vulkan steps that read matrices, against the scalar executor, on random weights.

The driver fails by itself if a row's bits depend on how many rows share its pass, or on whether
the step before wrote its operand. Compiling shaders is nearly all of the time here, so types
share pipelines and the subgroup sizes take turns.
"""

import os
import subprocess
from itertools import islice

import pytest
from field_trials import SERIES
from vulkan import SUBGROUP_SIZES

# Types that share a pipeline have blocks of one size.
GGUF_TYPES = [
    "Q8_0,Q4_0,Q4_1",
    "Q5_0,Q5_1,IQ4_NL",
    "Q2_K,Q3_K,Q4_K",
    "Q5_K,Q6_K,IQ4_XS",
    "IQ3_S,IQ3_XXS,IQ2_S",
    "IQ2_XS,IQ2_XXS,IQ1_S,IQ1_M",
]
MLX_GROUPS = [32, 64, 128]
# The inputs lose nothing in 8 bits, so only the order of the sums differs from the CPU's.
ROUNDING = 3e-6
# One product's output is the next one's input, and a code can round the other way.
TIPPED = 3e-3
# The CPU shares one scale among 256 inputs, and the device among 32.
COARSER = 5e-2


@pytest.fixture
def run(drivers, lavapipe):
    def run_cases(subgroup, *words):
        """Returns each case's worst error and its dispatches for one row."""
        done = subprocess.run(
            [drivers / "vulkan_products", *words],
            env=os.environ | lavapipe(subgroup),
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        lines = [line.split() for line in done.stdout.splitlines()]
        return [(float(error), int(dispatches)) for _, error, dispatches in lines]

    return run_cases


def assert_within(results, count, tolerance):
    assert len(results) == count
    assert all(error <= tolerance for error, _ in results), results


def test_the_float_types(run):
    assert_within(run(4, "F32,F16,BF16"), 3, ROUNDING)


@pytest.mark.parametrize("names", GGUF_TYPES)
def test_gguf_types_with_and_without_integer_dots(run, names):
    subgroup = 4 if GGUF_TYPES.index(names) % 2 else 8
    assert_within(run(subgroup, names, "no-dot", names), 2 * len(names.split(",")), ROUNDING)


@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_mlx_types_with_and_without_integer_dots(run, bits):
    """One size of group meets the tiled kernel, which a cramped device lacks."""
    lists = [f"MLX{bits}_{n}_F16,MLX{bits}_{n}_BF16,MLX{bits}_{n}_F32" for n in MLX_GROUPS]
    tiled = lists.pop(bits % 3)
    results = run(4 if bits % 2 else 8, tiled, "cramped", *lists, "no-dot", tiled, *lists)
    assert_within(results, 18, ROUNDING)


@pytest.mark.parametrize("subgroup", SUBGROUP_SIZES)
def test_layers_and_experts(run, subgroup):
    results = run(subgroup, "layers:F16", "experts:F16", "layers:Q8_0", "experts:Q8_0")
    assert_within(results[:2], 2, ROUNDING)
    assert_within(results[2:], 2, TIPPED)


@pytest.mark.parametrize("subgroup", SUBGROUP_SIZES)
def test_every_field_of_a_step_against_double_precision(run, subgroup):
    results = iter(run(subgroup, *SERIES))
    for count, tolerance in SERIES.values():
        assert_within(list(islice(results, count)), count, tolerance)


def test_a_step_of_mixed_types_is_one_dispatch(run):
    layers, experts = run(8, "layers:Q4_K,IQ4_XS,Q6_K", "experts:Q4_K,IQ4_XS,Q6_K")
    assert_within([layers, experts], 2, COARSER)
    # Five steps, of which the first and the last write their own operands.
    assert layers[1] == 7
    # An operand, the shared expert's two, five for the routed ones, and the next layer's first.
    assert experts[1] == 9


def test_floats_and_codes_share_an_operand(run):
    assert_within(run(4, "layers:Q5_1,F32", "experts:Q5_1,F32"), 2, TIPPED)


def test_the_loops_that_hardware_gets(run):
    assert_within(run(8, "unrolled", "Q6_K", "BF16"), 2, ROUNDING)


def test_a_cramped_device(run):
    assert_within(run(8, "cramped", "layers:F16", "experts:F16"), 2, ROUNDING)


def test_matrices_in_pieces(run):
    """Pieces end within an expert, within a tile, and on both sides of a borrowed head's gap."""
    cases = ["F16", "layers:F16", "experts:F16", "borrowed:F16"]
    results = run(8, *cases, "strips=2", *cases, "strips=5", *cases[1:])
    assert_within(results, 11, ROUNDING)
    assert all(results[i + 4][1] > results[i][1] for i in range(4))


def test_a_gate_and_its_partner_that_are_cut_at_different_places(run):
    whole, cut = run(4, "experts:F32,Q4_K", "bytes=2500000", "experts:F32,Q4_K")
    assert_within([whole, cut], 2, COARSER)
    assert cut[1] == whole[1] + 1
