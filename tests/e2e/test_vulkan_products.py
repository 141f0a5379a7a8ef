"""The Vulkan steps that read matrices, against the scalar executor, on random weights.

The driver fails by itself if a row's bits depend on how many rows share its pass, or on whether
the step before wrote its operand. Compiling shaders is nearly all of the time here, so the
subgroup sizes and the two kinds of dot product take turns.
"""

import os
import subprocess

import pytest
from vulkan import SUBGROUP_SIZES, lavapipe

GGUF_TYPES = (
    "F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K "
    "IQ4_NL IQ4_XS IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_S IQ1_M"
).split()
# The inputs lose nothing in 8 bits, so only the order of the sums differs from the CPU's.
ROUNDING = 3e-6
# One product's output is the next one's input, and a code can round the other way.
TIPPED = 3e-3
# The CPU shares one scale among 256 inputs, and the device among 32.
COARSER = 5e-2


@pytest.fixture
def run(drivers):
    def run_cases(subgroup, *words):
        """Returns each case's worst error and its dispatches for one row."""
        done = subprocess.run(
            [drivers / "vulkan_products", *words],
            env=os.environ | lavapipe(drivers, subgroup),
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


@pytest.mark.parametrize("name", GGUF_TYPES)
def test_a_gguf_type_with_and_without_integer_dots(run, name):
    if name in GGUF_TYPES[:3]:
        assert_within(run(4, name), 1, ROUNDING)
        return
    first, second = (4, 8) if GGUF_TYPES.index(name) % 2 else (8, 4)
    assert_within(run(first, name) + run(second, "no-dot", name), 2, ROUNDING)


@pytest.mark.parametrize("group", [32, 64, 128])
@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_mlx_types_with_and_without_integer_dots(run, bits, group):
    """Each size and each kind of scale meets the tiled kernel, which a cramped device lacks."""
    names = [f"MLX{bits}_{group}_{floats}" for floats in ("F16", "BF16", "F32")]
    tiled = names[(bits + group // 64) % 3]
    others = [name for name in names if name != tiled]
    results = run(4 if bits % 2 else 8, tiled, "cramped", *others, "no-dot", *names)
    assert_within(results, 6, ROUNDING)


@pytest.mark.parametrize("subgroup", SUBGROUP_SIZES)
def test_biases_activations_scales_caps_and_a_normed_embedding(run, subgroup):
    assert_within(run(subgroup, "finishes:F16", "finishes:Q8_0"), 2, ROUNDING)


@pytest.mark.parametrize("subgroup", SUBGROUP_SIZES)
def test_layers_and_experts(run, subgroup):
    assert_within(run(subgroup, "layers:F16", "experts:F16"), 2, ROUNDING)
    assert_within(run(subgroup, "layers:Q8_0", "experts:Q8_0"), 2, TIPPED)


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
    assert_within(run(8, "cramped", "IQ1_S", "layers:F16", "experts:F16"), 3, ROUNDING)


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
