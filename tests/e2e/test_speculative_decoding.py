"""Drafting changes no bit of a reply. tests/drivers/drafted.c has the property."""

import json
import shutil
import subprocess

import pytest
from drafter_files import DRAFTERS, NETWORKS, pair
from model_files import kv_types_in_turn

FAMILIES = [
    "tiny/llama",
    "tiny/qwen2.gguf",
    "tiny/qwen3",
    "families/qwen35",
    "families/minicpm.gguf",
    "families/muse",
    "families/nanbeige.gguf",
    "families/smollm3.gguf",
    "families/granitemoe",
    "mlx/qwen35moe",
]


def run(drivers, model, draft, seed=0):
    command = [drivers / "drafted", model, draft, str(seed)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=900, env=kv_types_in_turn(seed)
    )


def check_same(drivers, model, draft, kind, seed):
    result = run(drivers, model, draft, seed)
    assert result.returncode == 0, result.stderr
    covered = json.loads(result.stdout)
    assert covered["kind"] == kind
    assert covered["compared"] > 200
    assert covered["off_path"] > 20
    assert covered["drafted"] > covered["accepted"] > 100
    assert covered["stopped"] > 0


@pytest.mark.parametrize(("seed", "model"), list(enumerate(FAMILIES))[2:6])
def test_prompt_lookup_alone(drivers, data, seed, model):
    check_same(drivers, data / model, "lookup", "lookup", seed)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "model"), list(enumerate(FAMILIES)))
def test_a_small_model_of_another_family(drivers, data, seed, model):
    check_same(drivers, data / model, data / FAMILIES[seed - 3], "model", 10 + seed)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(NETWORKS)))
@pytest.mark.slow
def test_a_network(drivers, seed, name):
    model, draft = pair(name, ["", ".gguf"][seed % 2])
    check_same(drivers, model, draft, NETWORKS[name], 20 + seed)


def test_a_block_drafter_on_experts(drivers, data):
    check_same(drivers, data / "mlx/qwen35moe", DRAFTERS / "dspark", "dspark", 30)


def test_a_model_with_another_tokenizer_is_refused(drivers, data, tmp_path):
    other = shutil.copytree(data / "tiny" / "llama", tmp_path / "other")
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    result = run(drivers, data / "tiny" / "llama", other)
    assert result.returncode == 1
    assert f"its tokenizer is not the model's: token {ids['b']} " in result.stderr
