"""Real models against transformers and `tokenizers`. scripts/test-real-models runs this.

tests/tools/make_real_goldens.py stored the log-probabilities. SmolVLM's are of text alone."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from repository import ROOT
from serving import PATIENCE, Server
from tokenizer_support import Driver, corpus
from tokenizers import Tokenizer, pre_tokenizers

GOLDENS = ROOT / "tests" / "data" / "real"
REPOS = {
    "smollm3": "HuggingFaceTB/SmolLM3-3B",
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
    "smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct",
}


def find(name, form="folder"):
    if form == "folder":
        patterns = ["*.json", "*.jinja", "*.safetensors"]
        return Path(snapshot_download(REPOS[name], allow_patterns=patterns))
    if "BOUGH_GGUFS" not in os.environ:
        pytest.skip("BOUGH_GGUFS names no folder of converted models")
    return Path(os.environ["BOUGH_GGUFS"], f"{name}-bf16.gguf")


@pytest.mark.parametrize("form", ["folder", "gguf"])
@pytest.mark.parametrize("name", REPOS)
def test_the_tokenizer_matches(drivers, name, form):
    oracle = Tokenizer.from_file(str(find(name) / "tokenizer.json"))
    if (name, form) == (
        "granite",
        "gguf",
    ):  # the converter names a pre-tokenizer that splits digits
        steps = [pre_tokenizers.Digits(individual_digits=True), oracle.pre_tokenizer]
        oracle.pre_tokenizer = pre_tokenizers.Sequence(steps)
    added = tuple(token.content for _, token in sorted(oracle.get_added_tokens_decoder().items()))
    texts = [(GOLDENS / "text.txt").read_text(), *added, *corpus(2, 400, added)]
    expected = [oracle.encode(text).ids for text in texts]
    driver = Driver(drivers, find(name, form))
    for text, ours, theirs in zip(texts, driver.encode(texts), expected, strict=True):
        assert ours == theirs, ascii(text)
    assert driver.decode(expected) == oracle.decode_batch(expected, skip_special_tokens=False)


@pytest.mark.parametrize(("form", "length"), [("folder", 4200), ("gguf", 193)])
@pytest.mark.parametrize("name", REPOS)
def test_logprobs_match_transformers(drivers, name, form, length):
    golden = np.load(GOLDENS / f"{name}.npz")
    kept = golden["positions"] < length
    done = subprocess.run(
        [drivers / "logits", find(name, form), "-", *map(str, golden["positions"][kept])],
        input=golden["tokens"][:length].tobytes(),
        capture_output=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    logits = np.frombuffer(done.stdout, np.float32).reshape(kept.sum(), -1).astype(float)
    logprobs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    actual = np.take_along_axis(logprobs, golden["likeliest"][kept], 1)
    errors = abs(actual - golden["logprobs"][kept]).max(1)
    print(f"median error {np.median(errors):.5f}, largest {errors.max():.5f}")
    assert np.median(errors) < 0.01
    if name == "granite":
        # Where two experts nearly tie, rounding the KV to F16 swaps them, in transformers too.
        assert np.quantile(errors, 0.9) < 0.05 and errors.max() < 1
    else:
        assert errors.max() < 0.02


@pytest.mark.parametrize("name", REPOS)
def test_drafting_and_the_cache_change_no_bit(bough, name):
    line = "The ferry to Mull leaves at nine, and the ferry to Skye at ten.\n"
    request = {"prompt": line * 5 + "The ferry", "max_tokens": 16, "logprobs": 5, "seed": 1}
    replies = []
    for draft, turns in (("off", 1), ("lookup", 2)):
        options = ["--quant", "q5_k", "--draft", draft, "--cache-disk", 0, "--mmproj", "off"]
        with Server(bough, find(name), *options, "--ctx", 512) as server:
            replies += [server.post("/v1/completions", **request) for _ in range(turns)]
    plain, drafted, cached = replies
    assert plain["timings"]["cache_n"] == drafted["timings"]["cache_n"] == 0
    assert drafted["timings"]["draft_n_accepted"] > 0 and cached["timings"]["cache_n"] >= 64
    assert plain["choices"][0]["logprobs"]["top_logprobs"]
    assert plain["choices"] == drafted["choices"] == cached["choices"]
