"""Compares what a drafter proposes, on any device, with its reference package's outputs."""

import numpy as np
import pytest
from drafter_files import drafts, golden, pair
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


# ---- A vocabulary large enough for a shortlist ----

VOCABULARY, GAP, LAST = 120_001, 100_000, 119_600  # a multiple of 400 in the gap, and one after it
SPREAD = np.arange(400) + np.array([0, GAP, LAST])[np.arange(400) % 3]


def large_pair(folder):
    """The table repeats every 400 tokens. The head's rows move to SPREAD, and the rest are zero."""
    model, drafter = pair("dflash")
    model = copy_model(model, folder / "model")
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
    return model, copy_model(drafter, folder / "drafter", vocab_size=VOCABULARY)


def check_shortlist(drivers, large, rare):
    """`large` is a large_pair. The tokens after GAP are scored only if the text is `rare`."""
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
