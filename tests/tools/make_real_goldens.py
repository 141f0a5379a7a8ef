"""Writes tests/data/real/NAME.npz: a real model's log-probabilities from transformers, in float32.

    python tests/tools/make_real_goldens.py NAME [--base FILE]

It holds the first `tokens` of text.txt, and at some `positions` the `likeliest` tokens with their
`logprobs`. The base file has all log-probabilities of the text's second half, in the format of
llama-perplexity's --kl-divergence-base, which bench/divergence.py reads too.
"""

import argparse
import struct
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

OUT = Path(__file__).resolve().parents[1] / "data" / "real"
MODELS = {
    "smollm3": ("HuggingFaceTB/SmolLM3-3B", AutoModelForCausalLM),
    "granite": ("ibm-granite/granite-3.1-1b-a400m-instruct", AutoModelForCausalLM),
    "smolvlm": ("HuggingFaceTB/SmolVLM-256M-Instruct", AutoModelForImageTextToText),
}
TOKENS, LIKELIEST = 4200, 10
POSITIONS = [*range(32), *range(32, 4096, 32), *range(4096, TOKENS, 4)]
SPAN = 16  # the base file keeps log-probabilities that are this close to the highest


def linear(self: Any, inputs: Any) -> Any:
    """Widens one matrix at a time, which halves the memory. On AMD, oneDNN outruns MKL."""
    return torch.ops.mkldnn._linear_pointwise(inputs, self.weight.float(), None, "none", [], "")


def load(name: str) -> Any:
    repo, loader = MODELS[name]
    model = loader.from_pretrained(repo, dtype=torch.bfloat16)
    for module in model.modules():
        if type(module) is torch.nn.Linear and module.bias is None:
            module.forward = linear.__get__(module)
        else:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()
    return model


def write_base(path: Path, tokens: Any, logprobs: Any) -> None:
    vocabulary = logprobs.shape[1]
    with path.open("wb") as out:
        out.write(b"_logits_" + struct.pack("<3i", TOKENS, vocabulary, 1) + tokens.tobytes())
        for row in logprobs[TOKENS // 2 : -1]:
            least, step = row.max() - SPAN, SPAN / 65535
            codes = np.rint((row - least).clip(0) / step).astype("<u2")
            out.write(struct.pack("<2f", step, least) + codes.tobytes() + bytes(vocabulary % 2 * 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("--base", type=Path)
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(MODELS[options.name][0])
    tokens = np.array(tokenizer.encode((OUT / "text.txt").read_text())[:TOKENS], np.int32)
    assert len(tokens) == TOKENS
    with torch.inference_mode():
        logits = load(options.name)(torch.tensor(tokens).long()[None], use_cache=False).logits[0]
        for row in logits:
            row -= row.logsumexp(0)
    best = logits[POSITIONS].topk(LIKELIEST)
    np.savez_compressed(
        OUT / f"{options.name}.npz",
        tokens=tokens,
        positions=POSITIONS,
        likeliest=best.indices.int().numpy(),
        logprobs=best.values.numpy(),
    )
    if options.base:
        write_base(options.base, tokens, logits.numpy())


if __name__ == "__main__":
    main()
