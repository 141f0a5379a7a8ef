"""Logits keep their bits under any schedule. tests/drivers/exactness.c has the property."""

import json
import subprocess
import sys

import pytest
from drafter_files import pair
from model_files import kv_types_in_turn
from repository import ROOT

SCHEDULES = 6


def check_exact(drivers, model, seed, *drafter):
    command = [drivers / "exactness", model, str(seed), str(SCHEDULES), *drafter]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=900, env=kv_types_in_turn(seed)
    )
    assert result.returncode == 0, result.stderr
    covered = json.loads(result.stdout)
    assert covered["varied"]
    assert covered["compared"] > 500 * SCHEDULES
    assert covered["tree_rows"] > 0
    assert covered["mixed_batches"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "shape"), list(enumerate(["test-llama", "test-qwen3", "test-experts", "test-sliding"]))
)
def test_every_weight_type(drivers, tmp_path, seed, shape):
    model = tmp_path / "model.gguf"
    tool = ROOT / "bench" / "random_model.py"
    subprocess.run([sys.executable, tool, shape, "ALL", model], check=True)
    check_exact(drivers, model, seed)


@pytest.mark.parametrize(("seed", "family"), list(enumerate(["llama", "qwen2", "qwen3"], 10)))
def test_every_family(drivers, data, seed, family):
    check_exact(drivers, data / "tiny" / family, seed)


@pytest.mark.parametrize(
    ("seed", "model"),
    list(
        enumerate(
            [
                "families/qwen35",
                "families/minicpm.gguf",
                "families/muse",
                "mlx/qwen35moe",
                "families/smollm3",
                "families/granitemoe.gguf",
                "families/granite",
                "vision/smolvlm",
            ],
            20,
        )
    ),
)
@pytest.mark.slow
def test_the_other_families(drivers, data, seed, model):
    check_exact(drivers, data / model, seed)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["mtp", "dspark"], 30)))
@pytest.mark.slow
def test_capturing_hidden_states_changes_no_logit(drivers, seed, name):
    model, drafter = pair(name)
    check_exact(drivers, model, seed, drafter)
