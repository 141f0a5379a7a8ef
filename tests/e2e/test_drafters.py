"""A wrong drafter only lowers acceptance, so each is held to its reference package's outputs."""

import numpy as np
import pytest
from drafter_files import NETWORKS, drafts, golden, pair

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
