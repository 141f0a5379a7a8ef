"""A wrong drafter only lowers acceptance, so each is held to its reference package's outputs."""

import json
import subprocess

import numpy as np
import pytest
from drafter_files import DATA, DRAFTERS, NETWORKS, drafts, golden, pair
from family_files import copy_model, edit_safetensors, edit_text_config

MARKOV_TOP = 128  # tokens that Bough's Markov head rescores


def expected_chances(reference, anchor, depth):
    scores = reference["scores"][anchor, depth].astype(np.float64)
    if "confidence" in reference:
        scores[np.argsort(-reference["logits"][anchor, depth])[MARKOV_TOP:]] = -np.inf
    chances = np.exp(scores - scores.max())
    scale = reference["confidence"][anchor, depth] if "confidence" in reference else 1
    return scale * chances / chances.sum()


def errors(reference, printed):
    """For each node, how far the logarithms of its best chances are from the reference's."""
    found = []
    for anchor, line in enumerate(printed):
        for depth in range(reference["scores"].shape[1]):
            expected = expected_chances(reference, anchor, depth)
            tokens, chances = map(np.array, zip(*line["depths"][depth], strict=True))
            assert len(set(tokens)) == 8
            ratios = np.stack([expected[tokens], np.sort(expected)[:-9:-1]]) / chances
            found.append(abs(np.log(np.maximum(ratios, 1e-9))).max())
    return np.array(found)


def propose(drivers, name, suffix="", anchors=None, **options):
    reference = golden(name)
    anchors = reference["anchors"] if anchors is None else anchors
    return drafts(drivers, *pair(name, suffix), reference["tokens"], anchors, **options)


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
def test_guesses_keep_their_bits_however_the_text_was_read(drivers, name):
    assert propose(drivers, name, anchors=[200]) == propose(drivers, name, anchors=[200], seed=1)


@pytest.mark.parametrize("name", ["dflash", "dflash2", "dspark"])
def test_a_block_drafter_keeps_nothing_but_pages(drivers, name):
    handed_over = propose(drivers, name, anchors=["@64", 65, "@100", "@128", 128], seed=2)
    assert handed_over == propose(drivers, name, anchors=[65, 128])


def test_the_mtp_head_goes_on_from_pages(drivers):
    """It then lacks the taps for one position in hundreds."""
    printed = propose(drivers, "mtp", anchors=[1, 6, 17, 70, "@300", "@576", 600], seed=2)
    assert errors(golden("mtp"), printed).max() < 0.03


@pytest.mark.parametrize("name", NETWORKS)
def test_quantised_with_the_model(drivers, name):
    """Random weights have flat guesses, whose order rounding changes more than trained ones'."""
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

VOCABULARY, GAP, LAST = 120_001, 100_000, 119_600  # a multiple of 400 in the gap, and one after it
SPREAD = np.arange(400) + np.array([0, GAP, LAST])[np.arange(400) % 3]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The table repeats every 400 tokens. The head's rows move to SPREAD, and the rest are zero."""
    model, drafter = pair("dflash")
    model = copy_model(model, tmp_path_factory.mktemp("model"))
    edit_text_config(model, vocab_size=VOCABULARY)

    def grow(tensors):
        for name in ("lm_head.weight", "model.language_model.embed_tokens.weight"):
            rows = np.frombuffer(tensors[name]["bytes"], np.uint16).reshape(400, -1)
            grown = np.resize(rows, (VOCABULARY, rows.shape[1]))
            if name == "lm_head.weight":
                grown[:] = 0
                grown[SPREAD] = rows
            tensors[name] |= {"bytes": grown.tobytes(), "shape": grown.shape}

    edit_safetensors(model, grow)
    return model, copy_model(drafter, tmp_path_factory.mktemp("drafter"), vocab_size=VOCABULARY)


@pytest.mark.parametrize("rare", [False, True])
def test_rare_tokens_are_scored_only_in_a_text_of_them(drivers, large, rare):
    reference = golden("dflash")
    [line] = drafts(drivers, *large, reference["tokens"] + rare * GAP, reference["anchors"][2:3])
    for found, logits in zip(line["depths"], reference["scores"][2], strict=True):
        scored = np.zeros(VOCABULARY)
        scored[SPREAD] = logits
        scored[GAP : GAP + 400] *= rare
        tokens, chances = map(np.array, zip(*found, strict=True))
        best = np.sort(scored)[:-9:-1]
        assert scored[tokens] == pytest.approx(best, abs=0.01)
        assert np.log(chances / chances[0]) == pytest.approx(best - best[0], abs=0.01)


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
    """Look-up alone needs 1.9 times as many. Requests share passes, and each needs its own taps."""
    cases = ACCEPTANCE["cases"]
    jobs = [[1 + sum(map(len, case["passes"])), *case["prompt"][:-1]] for case in cases]
    passes = decode(drivers / "passes", *(" ".join(map(str, job)) for job in jobs))
    assert sum(count for [count] in passes) < 1.2 * sum(len(case["passes"]) for case in cases)
