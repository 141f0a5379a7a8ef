"""Logits against transformers in float32; tests/tools/make_tiny_models.py stored them."""

import pytest
from model_files import FAMILIES, SCALINGS, TINY, logit_errors, tiny_model

# Keys and values are kept as F16, which moves a logit by up to 0.01. Leaving out a RoPE scaling
# moves one by more than 5.
TOLERANCE = 0.02


@pytest.fixture
def difference(drivers):
    def run(name, path, quant="-", length=150):
        return logit_errors(drivers, TINY / "logits" / name, path, quant, length)

    return run


@pytest.mark.parametrize("quant", ["-", "f32"])
@pytest.mark.parametrize("form", ["folder", "gguf"])
@pytest.mark.parametrize("name", FAMILIES + SCALINGS)
def test_tiny_models_match_transformers(difference, tmp_path, name, form, quant):
    assert difference(name, tiny_model(name, form, tmp_path), quant).max() < TOLERANCE


@pytest.mark.parametrize("name", FAMILIES)
def test_quantised_tiny_models_stay_near(difference, name):
    # The logits' standard deviation is above 1.
    assert 0.002 < difference(name, TINY / name, "q8_0").mean() < 0.1


def test_smollm_matches_transformers(difference, smollm):
    # Few tokens, since the sanitizers slow a real model down.
    assert difference("smollm", smollm, "f32", length=18).max() < TOLERANCE
