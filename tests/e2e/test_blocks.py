"""Block formats against the gguf package, F16 against numpy, and the quantisers' error."""

import json
import subprocess
import sys

import gguf
import numpy as np
import pytest
from model_files import REFUSED, TYPES, read_safetensors, widen
from repository import ROOT

BLOCK_TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
READ_ONLY_TYPES = ["Q2_K", "Q3_K", *(name for name in TYPES.__members__ if name.startswith("IQ"))]


@pytest.fixture
def convert(drivers):
    def run(direction, kind, array, status=0):
        command = [drivers / "blocks", direction, kind]
        done = subprocess.run(command, input=array.tobytes(), capture_output=True, timeout=120)
        assert done.returncode == status, done.stderr
        return np.frombuffer(done.stdout, np.uint8)

    return run


@pytest.fixture
def round_trip(convert):
    def run(kind, values, status=0):
        blocks = convert("encode", kind, values.astype(np.float32), status)
        return gguf.dequantize(blocks, TYPES[kind]).reshape(values.shape)

    return run


def assert_same_bits(actual, expected):
    """NaNs need only be NaNs."""
    assert np.array_equal(np.isnan(actual), np.isnan(expected))
    assert actual[~np.isnan(actual)].tobytes() == expected[~np.isnan(expected)].tobytes()


@pytest.mark.parametrize("kind", ["F32", "BF16", *BLOCK_TYPES, *READ_ONLY_TYPES])
def test_random_bytes_decode_as_in_the_gguf_package(convert, kind):
    size = gguf.GGML_QUANT_SIZES[TYPES[kind]][1]
    blocks = np.random.default_rng(1).integers(0, 256, 4000 * size, np.uint8)
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(blocks, TYPES[kind])
    assert_same_bits(convert("decode", kind, blocks).view(np.float32), expected)


def test_the_committed_codebooks_are_current():
    tool = ROOT / "tests" / "tools" / "make_codebooks.py"
    made = subprocess.run([sys.executable, tool], capture_output=True, text=True, check=True)
    assert made.stdout == (ROOT / "src" / "quant" / "codebooks.c").read_text()


@pytest.mark.parametrize("scale_type", ["F16", "BF16", "F32"])
@pytest.mark.parametrize("group", [32, 64, 128])
@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_mlx_packs_decode_as_defined(convert, bits, group, scale_type):
    """value = scale * code + bias, with a row's codes in one little-endian stream of bits."""
    rng = np.random.default_rng(7)
    codes = rng.integers(0, 2**bits, (50, group), np.uint8)
    code_bits = np.unpackbits(codes[..., None], axis=-1, count=bits, bitorder="little")
    floats = gguf.quantize(rng.normal(size=(2, 50)).astype(np.float32), TYPES[scale_type])
    scales, biases = gguf.dequantize(floats, TYPES[scale_type])[..., None]
    pack = np.append(np.packbits(code_bits, bitorder="little"), floats.view(np.uint8))
    values = convert("assemble", f"MLX{bits}_{group}_{scale_type}", pack).view(np.float32)
    assert_same_bits(values, (scales * codes + biases).ravel())


def test_every_f16_widens_as_in_numpy(convert):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    assert_same_bits(convert("decode", "F16", halves).view(np.float32), halves.astype(np.float32))


def test_floats_round_to_f16_as_in_numpy(convert):
    exact = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16), np.float32(65536))
    ties = (exact[:-1] + exact[1:]) / 2
    near = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    anything = np.random.default_rng(2).integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    values = np.concatenate([near, -near, anything, [np.inf, -np.inf]], dtype=np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        expected = values.astype(np.float16)
    assert_same_bits(convert("encode", "F16", values).view(np.float16), expected)


@pytest.fixture(scope="module")
def real_matrix(smollm, data):
    """A matrix of SmolLM2, and llama.cpp's relative error on it for each type."""
    reference = json.loads((data / "quant_errors.json").read_text())
    values = widen(*read_safetensors(smollm / "model.safetensors")[reference["tensor"]])
    return values, reference["relative_error"]


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_quantiser_loses_less_than_llama_cpp(round_trip, real_matrix, kind):
    values, limits = real_matrix
    assert np.linalg.norm(round_trip(kind, values) - values) / np.linalg.norm(values) < limits[kind]


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_odd_blocks_stay_close(round_trip, kind):
    noise = np.random.default_rng(3).normal(size=256)
    spike = np.zeros(256)
    spike[77] = -3
    rows = [np.zeros(256), np.ones(256), -np.ones(256), spike, -spike, abs(noise), -abs(noise)]
    values = np.array([*rows, noise + 50, noise - 50, noise * 1e-3, noise * 1e4])
    error = abs(round_trip(kind, values) - values).max(axis=1)
    assert (error <= 0.15 * abs(values).max(axis=1)).all()


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_any_finite_input_gives_finite_blocks(round_trip, kind):
    sizes = 10.0 ** np.arange(-45, 39)[:, None]
    values = np.random.default_rng(4).uniform(-3, 3, (len(sizes), 256)) * sizes
    assert np.isfinite(round_trip(kind, values)).all()


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_nan_and_infinity_are_reported_and_count_as_zero(round_trip, kind):
    values = np.random.default_rng(5).normal(size=512)
    values[[3, 100, 300]] = np.nan, np.inf, -np.inf
    zeroed = np.where(np.isfinite(values), values, 0)
    assert np.array_equal(round_trip(kind, values, REFUSED), round_trip(kind, zeroed))


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_a_block_does_not_depend_on_its_neighbours(round_trip, kind):
    size = gguf.GGML_QUANT_SIZES[TYPES[kind]][0]
    values = np.random.default_rng(6).normal(size=(21, size))
    assert np.array_equal(round_trip(kind, values)[3:14], round_trip(kind, values[3:14]))
