"""Whole models and drafters on lavapipe, held to the oracles that the CPU is held to."""

import json
import os
import subprocess

import numpy as np
import pytest
from caching import ask, cold, prompts
from drafter_checks import check_shortlist, errors, large_pair, propose
from drafter_files import NETWORKS, golden, pair
from family_files import MODELS, PACKS
from model_files import TINY, kv_types_in_turn, logit_errors
from serving import Server

TOLERANCE = 0.02  # as on the CPU


@pytest.mark.parametrize(
    ("subgroup", "name"),
    [(16, "llama"), (4, "qwen2"), (8, "qwen3")]
    + [(8, "qwen35"), (8, "qwen35moe"), (8, "minicpm"), (4, "muse"), (4, "nanbeige")]
    + [(8, "smollm3"), (8, "granitemoe"), (8, "granite")],
)
def test_logits_match_transformers(drivers, use_lavapipe, subgroup, name):
    use_lavapipe(subgroup)
    tiny = (TINY / name).exists()
    oracle, model = (TINY / "logits" / name, TINY / name) if tiny else (MODELS / name,) * 2
    length = 1300 if name == "muse" else 300  # twice round its ring
    assert logit_errors(drivers, oracle, model, "-", length).max() < TOLERANCE


def test_a_pack_matches_mlx(drivers, use_lavapipe):
    use_lavapipe()
    pack = PACKS / "qwen35moe"
    assert np.median(logit_errors(drivers, pack, pack, "-", 101)) < 0.1


@pytest.mark.parametrize("name", NETWORKS)
def test_drafters_match_their_references(drivers, use_lavapipe, name):
    use_lavapipe(4 if name == "assistant" else 8)
    assert errors(golden(name), propose(drivers, name)).max() < 0.03


def test_a_shortlist(drivers, use_lavapipe, tmp_path):
    use_lavapipe()
    check_shortlist(drivers, large_pair(tmp_path), rare=False)


@pytest.mark.parametrize(
    ("seed", "subgroup", "model", "faults"),
    [(3, 4, "families/muse", {}), (2, 8, "mlx/qwen35moe", {"card": 1}), (9, 16, "tiny/llama", {})],
)
def test_logits_keep_their_bits_under_any_schedule(
    drivers, lavapipe, data, seed, subgroup, model, faults
):
    done = subprocess.run(
        [drivers / "exactness", data / model, str(seed), "1"],
        env=kv_types_in_turn(seed) | lavapipe(subgroup, **faults),
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    covered = json.loads(done.stdout)
    assert covered["varied"] and covered["compared"] > 500
    assert covered["tree_rows"] > 0 and covered["mixed_batches"] > 0


def test_drafting_and_caches_change_no_bit_and_never_cross_devices(bough, lavapipe, tmp_path):
    """A hybrid with its MTP head has pages, a drafter's pages and snapshots of a state."""
    (model, head), asked = pair("mtp"), prompts(1)[:2]

    def serve(device, draft, subgroup=8):
        env = os.environ | lavapipe(subgroup) | {"BOUGH_HOME": str(tmp_path)}
        return Server(bough, model, "--device", device, "--draft", draft, env=env)

    with serve("vulkan:0", "off") as server:
        expected = [cold(server, prompt) for prompt in asked]
    with serve("vulkan:0", head) as server:
        replies, cached = zip(*[ask(server, prompt) for prompt in asked], strict=True)
        assert list(replies) == expected and cached[0] == 0 and cached[1] > 150
    with serve("vulkan:0", head) as server:
        reply, cached = ask(server, asked[1])
        assert reply == expected[1] and cached > 150
    for device, subgroup in (("cpu", 8), ("vulkan:0", 4)):
        with serve(device, head, subgroup) as server:
            assert ask(server, asked[1], 1)[1] == 0
