"""--kv-type: what it does to logits, memory and the defaults."""

import re
import subprocess

import pytest
from family_files import DESIGNS, MODELS
from model_files import FAMILIES, TINY, logit_errors, with_kv_types

TEXT = "The quick brown fox jumps over the lazy dog, and runs back into the wood. " * 4
GOLDENS = [(TINY / "logits" / name, TINY / name) for name in FAMILIES]
GOLDENS += [(MODELS / name, MODELS / name) for name in DESIGNS]


def run(bough, *arguments, status=0):
    command = [bough, *arguments, "-t", "1"]
    done = subprocess.run(command, input=TEXT, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(("golden", "model"), GOLDENS, ids=FAMILIES + DESIGNS)
def test_logits_stay_near_transformers(drivers, golden, model):
    def error(keys, values):
        return logit_errors(drivers, golden, model, "-", 300, with_kv_types(keys, values)).mean()

    # The logits' standard deviation is about 1.
    fine, coarse = error("q8_0", "q8_0"), error("q4_0", "q4_0")
    assert fine < 0.05
    assert 2 * fine < coarse < 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "options", "keys", "values"),
    [
        ("llama", "", "f16", "f16"),
        ("llama", "--quant q8_0", "q8_0", "q8_0"),
        ("qwen2", "--quant q8_0 --kv-type auto", "f16", "q8_0"),
        ("llama", "--quant q8_0 --kv-type f16", "f16", "f16"),
        ("llama", "-ctk q8_0 --kv-type q4_0", "q8_0", "q4_0"),
        ("llama", "--cache-type-v q4_0", "f16", "q4_0"),
    ],
)
def test_the_choice_is_shown(bough, family, options, keys, values):
    times = ["--prefill", "2", "--decode", "1", "--repeats", "1"]
    said = run(bough, "bench", "-m", TINY / family, *times, *options.split())
    assert f" {keys} keys, {values} values" in said


@pytest.mark.parametrize("option", ["--kv-type", "-ctk", "-ctv"])
def test_an_unknown_type_is_refused_before_the_model_is_sought(bough, option):
    said = run(bough, "run", "-m", "./missing", option, "q5_1", status=1)
    assert "unknown KV type 'q5_1': use auto, f16, q8_0 or q4_0" in said


def test_perplexity_compares_a_type_with_f16(bough):
    def divergence(kind):
        model = TINY / "llama"
        options = ["-m", model, "--reference", model, "-c", "32", "--kv-type", kind]
        return float(re.search(r"KL divergence: +(\S+)", run(bough, "perplexity", *options))[1])

    assert 0 == divergence("f16") < divergence("q8_0") < divergence("q4_0") / 10
