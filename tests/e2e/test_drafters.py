"""A wrong drafter only lowers acceptance, so each is held to its reference package's outputs."""

import json
import subprocess

import numpy as np
import pytest
from drafter_checks import GAP, LAST, check_shortlist, errors, large_pair, propose
from drafter_files import DATA, DRAFTERS, NETWORKS, drafts, golden, pair
from family_files import copy_model


@pytest.mark.parametrize("suffix", ["", ".gguf"])
@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_are_the_references(drivers, name, suffix):
    printed = propose(drivers, name, suffix, seed=len(name + suffix))
    assert {line["kind"] for line in printed} == {NETWORKS[name]}
    assert errors(golden(name), printed).max() < 0.03


def test_other_spellings_of_a_config(drivers, tmp_path):
    model, drafter = pair("dflash2")
    own = json.loads((drafter / "config.json").read_text())["dflash_config"]
    drafter = copy_model(
        drafter,
        tmp_path,
        **dict.fromkeys(["layer_types", "sliding_window", "use_sliding_window", "is_causal"]),
        dflash_config=own | {"use_swa": True, "swa_window_size": 16},
        num_target_layers=5,
    )
    respelt = drafts(drivers, model, drafter, golden("dflash2")["tokens"], [70])
    assert respelt == propose(drivers, "dflash2", anchors=[70])


@pytest.mark.parametrize("name", ["mtp", "dflash", "dflash2"])
def test_drafts_keep_their_bits_however_the_text_was_prefilled(drivers, name):
    assert propose(drivers, name, anchors=[200]) == propose(drivers, name, anchors=[200], seed=1)


@pytest.mark.parametrize("name", ["dflash", "dflash2", "dspark"])
def test_a_block_drafter_keeps_nothing_but_pages(drivers, name):
    handed_over = propose(drivers, name, anchors=["@64", 65, "@100", "@128", 128], seed=2)
    assert handed_over == propose(drivers, name, anchors=[65, 128])


def test_the_mtp_head_goes_on_from_pages(drivers):
    """It then lacks the hidden states for one position in hundreds."""
    printed = propose(drivers, "mtp", anchors=[1, 6, 17, 70, "@300", "@576", 600], seed=2)
    assert errors(golden("mtp"), printed).max() < 0.03


@pytest.mark.parametrize("name", NETWORKS)
def test_quantised_with_the_model(drivers, name):
    """Random weights give flat scores, which rounding reorders more than a trained model's."""
    [stored], printed = propose(drivers, name, anchors=[1]), propose(drivers, name, quant="q8_0")
    assert printed[0]["bytes"] < stored["bytes"] / 2
    reference = golden(name)
    kept = [
        scores.argmax() in [token for token, _ in line["depths"][depth][:3]]
        for line, at_anchor in zip(printed, reference["scores"], strict=True)
        for depth, scores in enumerate(at_anchor)
    ]
    assert np.mean(kept) > 0.8


# ---- A vocabulary large enough for a shortlist ----


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return large_pair(tmp_path_factory.mktemp("large"))


@pytest.mark.parametrize("rare", [False, True])
def test_rare_tokens_are_scored_only_in_a_text_of_them(drivers, large, rare):
    check_shortlist(drivers, large, rare)


def test_a_shortlist_of_a_quantised_head(drivers, large):
    tokens = golden("dflash")["tokens"]
    [short], [whole] = (drafts(drivers, *large, tokens + more, [17], "q8_0") for more in (0, GAP))
    for some, every in zip(short["depths"], whole["depths"], strict=True):
        common = [token for token, _ in every if not GAP <= token < GAP + 400]
        assert [token for token, _ in some][: len(common)] == common
    assert any(token >= LAST for found in short["depths"] for token, _ in found)


# ---- A trained drafter ----


# tests/tools/train_drafter.py wrote it, and what each pass of the reference's own loop emitted.
TRAINED = DRAFTERS / "trained"
ACCEPTANCE = json.loads((TRAINED / "acceptance.json").read_text())


def decode(driver, *arguments):
    command = [driver, DATA / ACCEPTANCE["target"], TRAINED, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return [list(map(int, line.split())) for line in done.stdout.splitlines()]


def test_a_chain_accepts_what_the_references_loop_does(drivers):
    for case in ACCEPTANCE["cases"]:
        assert decode(drivers / "chain", len(case["passes"]), *case["prompt"]) == case["passes"]
    lengths = {len(tokens) for case in ACCEPTANCE["cases"] for tokens in case["passes"]}
    assert lengths == set(range(1, 9))


def test_the_engine_needs_about_as_few_passes(drivers):
    """Prompt lookup needs 1.9 times as many. Batched requests need their own hidden states."""
    cases = ACCEPTANCE["cases"]
    jobs = [[1 + sum(map(len, case["passes"])), *case["prompt"][:-1]] for case in cases]
    passes = decode(drivers / "passes", *(" ".join(map(str, job)) for job in jobs))
    assert sum(count for [count] in passes) < 1.2 * sum(len(case["passes"]) for case in cases)
