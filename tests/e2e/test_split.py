"""A model that is split by layers. Over CPU back ends it must have the bits of the whole one."""

import json
import os
import subprocess

import pytest
from caching import ask, cold, prompts
from drafter_files import DRAFTERS, drafts, golden, pair
from model_files import kv_types_in_turn
from serving import Server

HALVES, THIRDS, TABLE_APART = "cpu=1,cpu=1", "cpu=1,cpu=2,cpu=1", "cpu=1,cpu=0"


@pytest.mark.parametrize(
    ("seed", "model", "device", "drafter"),
    [
        (0, "tiny/qwen2", HALVES, []),  # its table is its head
        (1, "tiny/llama", TABLE_APART, []),
        (2, "families/qwen35", THIRDS, [DRAFTERS / "dflash"]),
        (3, "families/muse", THIRDS, []),
        (4, "mlx/qwen35moe", HALVES, []),
        (5, "families/granitemoe", HALVES, []),
    ],
)
@pytest.mark.slow
def test_any_schedule_gives_the_whole_models_logits(drivers, data, seed, model, device, drafter):
    done = subprocess.run(
        [drivers / "exactness", data / model, str(seed), "2", *drafter],
        capture_output=True,
        text=True,
        timeout=900,
        env=kv_types_in_turn(seed) | {"DEVICE": device, "REFERENCE": "cpu"},
    )
    assert done.returncode == 0, done.stderr
    covered = json.loads(done.stdout)
    assert covered["varied"] and covered["compared"] > 1000 and covered["tree_rows"] > 0


@pytest.mark.parametrize("name", ["mtp", "mtp-experts", "dflash2", "speculators", "assistant"])
def test_a_drafter_drafts_the_same_and_copies_no_weight(drivers, name):
    """Its hidden states come from several devices, and it borrows from the first and the last."""
    asked = (drivers, *pair(name), golden(name)["tokens"], [5, "@64", 70, 130])
    whole = drafts(*asked, seed=1)
    assert len(whole) == 3
    assert drafts(*asked, seed=1, env=os.environ | {"DEVICE": "cpu=1,cpu=1,cpu=1,cpu=1"}) == whole


def test_the_caches_work_and_never_cross_splits(bough, data, tmp_path):
    model, asked = data / "families/qwen35", prompts(5)[:3]
    env = os.environ | {"BOUGH_HOME": str(tmp_path)}
    with Server(bough, model, env=env) as server:
        expected = [cold(server, prompt) for prompt in asked]
        size = json.loads(server.request("GET", "/v1/models").data)["data"][0]["meta"]["size"]

    def replies(device):
        with Server(bough, model, "--device", device, env=env) as server:
            found = [ask(server, prompt) for prompt in asked]
            listed = json.loads(server.request("GET", "/v1/models").data)
            assert listed["data"][0]["meta"]["size"] == size
            assert [reply for reply, _ in found] == expected
            name = json.loads(server.request("GET", "/props").data)["device"]
            return name, [cached for _, cached in found], server.log

    name, cached, log = replies("cpu:scalar=1,cpu=3")
    assert name.startswith("cpu:scalar=1,cpu:") and name.endswith("=3")
    assert "cpu:scalar: 1 layer and the head\n" in log
    assert cached[0] == 0 and cached[2] > 0
    assert replies(name)[1][0] > 0
    assert replies("cpu:scalar=3,cpu=1")[1][0] == 0
