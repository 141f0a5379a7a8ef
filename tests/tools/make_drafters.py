"""Writes tests/data/drafters: tiny random drafters, with their reference packages' outputs.

    pip install torch transformers gguf dflash speculators 'mlx[cpu]' mlx-vlm
    PYTHONPATH=DEEPSPEC python tests/tools/make_drafters.py LLAMA_CPP/convert_hf_to_gguf.py

DEEPSPEC is a checkout of deepseek-ai/DeepSpec, which has no package.

NAME/      a safetensors folder
NAME.gguf  the same, by llama.cpp's converter as llama-cpp-python 0.3.36 has it; none is hand-made
NAME.npz   what the reference proposes, in float32

NAME         Reference     What it has
mtp          mlx-vlm       a whole model: families/qwen35-text and an MTP head
mtp-experts  mlx-vlm       a whole model: families/qwen35moe and an MTP head, its experts unfused
dflash       dflash        a sliding layer (causal, for want of `is_causal`), then a full one
dflash2      dflash        convolutions, selector, `is_causal` false, input scale, multiplier, cap
dspark       DeepSpec      Markov and confidence heads, sampling from the anchor, a tap of -1
speculators  speculators   a DSpark with a reduced vocabulary, which does not sample from the anchor
assistant    transformers  Muse's: bidirectional, its window one wider, no multiplier and no cap

Every .npz has the same layout. P is anchors[a]: the model has read tokens[:P], and the anchor is
tokens[P]. The chain is forced, and is the text itself: the node at depth d holds tokens[P + d].

target      str            the model's folder under tests/data; with .gguf added, its GGUF
tokens      int32 [T]
anchors     int32 [A]
scores      [A, depth, V]  scores[a, d] rates the children of the node at depth d, which would stand
                           at P + d + 1. Its softmax is the drafter's distribution. It is indexed
                           by the model's token ids, with -inf for those that cannot be proposed.
logits      [A, depth, V]  dflash2, dspark and speculators: the same before the selector or the
                           Markov head. In the others the scores are the logits.
confidence  [A, depth]     dspark and speculators: the sigmoid of that head, for the same node

The speculators trainer counts a window from the anchor, whereas the engines that run its drafters
count from each row, so that drafter's window is longer than the text.

The converter writes `attention.causal` for neither dflash nor assistant, so their GGUFs do not say
that the masks differ. Only the target's family tells.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import reference_blocks
import reference_mtp
import torch
from make_tiny_models import CONVERT, VOCABULARY, begin
from make_tiny_models import OUT as TINY

OUT = TINY.parent / "drafters"
# From the second position to past the window, a page and a batch.
ANCHORS = [1, 6, 17, 70, 600]

# Each writes a folder for a target, and returns what gives the arrays for tokens and an anchor.
Proposer = Callable[[Any, int], dict[str, Any]]
DRAFTERS: dict[str, tuple[str, Callable[[Path, Path], Proposer]]] = {
    "mtp": ("families/qwen35-text", reference_mtp.write),
    "mtp-experts": ("families/qwen35moe", reference_mtp.write),
    "dflash": ("families/qwen35", reference_blocks.write_dflash),
    "dflash2": ("families/muse", reference_blocks.write_dflash2),
    "dspark": ("tiny/qwen3", reference_blocks.write_dspark),
    "speculators": ("tiny/llama", reference_blocks.write_speculators),
    "assistant": ("families/muse", reference_blocks.write_assistant),
}


def convert(converter: Path, folder: Path, target: Path) -> None:
    flags = [] if folder == target else ["--target-model-dir", str(target)]
    flags += ["--outfile", f"{folder}.gguf", "--outtype", "bf16"]
    subprocess.run(
        [sys.executable, "-c", CONVERT, converter, folder, *flags],
        env=os.environ | {"PYTHONPATH": f"{converter.parent}:{converter.parent / 'gguf-py'}"},
        check=True,
    )


def write_goldens(name: str, target: str, propose: Proposer, tokens: Any) -> None:
    blocks = [propose(tokens, anchor) for anchor in ANCHORS]
    np.savez_compressed(
        OUT / f"{name}.npz",
        target=target,
        tokens=tokens[0].numpy().astype(np.int32),
        anchors=np.array(ANCHORS, np.int32),
        **{key: np.stack([np.asarray(block[key]) for block in blocks]) for key in blocks[0]},
    )


def main() -> None:
    converter = begin(OUT)
    OUT.mkdir()
    os.chdir(OUT.parent)  # so that a config which names its target holds a relative path
    tokens = torch.randint(3, VOCABULARY, (1, ANCHORS[-1] + 16))
    for name, (target, write) in DRAFTERS.items():
        propose = write(OUT / name, Path(target))
        if write is reference_mtp.write:
            target = f"{OUT.name}/{name}"
        write_goldens(name, target, propose, tokens)
        convert(converter, OUT / name, OUT.parent / target)


if __name__ == "__main__":
    main()
