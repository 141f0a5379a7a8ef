"""Writes tests/data/tiny: small random models in both formats, with logits from transformers.

    python tests/tools/make_tiny_models.py LLAMA_CPP/convert_hf_to_gguf.py

FAMILY/            a safetensors folder            FAMILY.gguf  the same, by llama.cpp's converter
scaled/KIND.json   a config for llama/'s weights   scaled/KIND.head  that model's GGUF, up to where
                                                   it goes on as llama.gguf's tensor data does
logits/NAME.npz    tokens, positions, columns and float32 logits; smollm.npz is of the real model
rope.json          RoPE settings of full-sized models, with their frequencies and scale
"""

import argparse
import copy
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / "tests" / "data" / "tiny"
VOCABULARY = 400
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TOKENS = 150
POSITIONS = [0, 1, 17, 63, 64, 100, 149]

TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

TEXT = (
    "The old oak stood at the edge of the village, where the road bent towards the river. Every "
    "autumn the children gathered its acorns, and every spring the farmer counted the new shoots "
    "along the fence. In 1987 a storm tore off its largest bough, which lay across the lane for 12 "
    "days before anyone could move it. The carpenter made a long table from the wood, and the "
    "village still eats at that table on the first Sunday of June. Nobody knows who planted the "
    "tree. Some say that it was a soldier on his way home; others, that a jay buried an acorn and "
    "forgot it. The teacher likes the second story better, because it shows that great things can "
    "grow from small mistakes. Her pupils measure the trunk each year with a length of string, and "
    "write the number on the wall of the school."
)

SHARED = {
    "vocab_size": VOCABULARY,
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"rms_norm_eps": 1e-5},
    "qwen2": {
        "hidden_size": 96,
        "num_attention_heads": 6,
        "tie_word_embeddings": True,
        "rope_theta": 1e6,
    },
    "qwen3": {"head_dim": 32, "rope_theta": 5e4},
}
SCALINGS: dict[str, dict[str, Any]] = {
    "linear": {"type": "linear", "factor": 4.0},
    "llama3": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 256,
    },
    "yarn": {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 256},
}

LONG_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
ROPES: list[dict[str, Any]] = [
    {"rope_type": "default"},
    {"rope_type": "linear", "factor": 2.5},
    SCALINGS["llama3"] | {"factor": 32.0, "original_max_position_embeddings": 8192},
    LONG_YARN,
    LONG_YARN | {"beta_fast": 16, "beta_slow": 2, "attention_factor": 1.25},
    LONG_YARN | {"truncate": False, "mscale": 1.0, "mscale_all_dim": 0.707},
]

# The converter knows pre-tokenizers by a hash of their output, which depends on the vocabulary.
CONVERT = """
import runpy, sys
from conversion.base import TextModel
TextModel.get_vocab_base_pre = lambda self, tokenizer: "gpt-2"
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def train_tokenizer() -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=CONTROLS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    assert tokenizer.get_vocab_size() == VOCABULARY
    return tokenizer


def randomise(model: Any) -> None:
    """Scores spread over a few units, so attention is neither flat nor fixed on one token."""
    for name, weights in model.named_parameters():
        if name.endswith(".bias"):
            weights.normal_(0, 0.5)
        elif weights.ndim == 1:
            weights.uniform_(0.5, 1.5)
        else:
            gain = 1.5 if name.split(".")[-2] in ("q_proj", "k_proj", "lm_head") else 1.0
            weights.normal_(0, gain * weights.shape[1] ** -0.5)


def write_folder(family: str, tokenizer: Any) -> Path:
    folder = OUT / family
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(family, **SHARED | FAMILIES[family])
    )
    randomise(model)
    model.to(torch.float16 if family == "qwen2" else torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="150KB" if family == "llama" else "1GB")
    write_json(folder / "generation_config.json", {"eos_token_id": [2, 0]})
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
    }
    if family == "qwen3":
        (folder / "chat_template.jinja").write_text(TEMPLATE)
    else:
        settings["chat_template"] = TEMPLATE
    write_json(folder / "tokenizer_config.json", settings)
    return folder


def convert(converter: Path, folder: Path, out: Path) -> None:
    kind = "f16" if folder.name == "qwen2" else "bf16"
    subprocess.run(
        [sys.executable, "-c", CONVERT, converter, folder, "--outfile", out, "--outtype", kind],
        env=os.environ | {"PYTHONPATH": f"{converter.parent}:{converter.parent / 'gguf-py'}"},
        check=True,
    )


def write_logits(name: str, folder: Path, step: int = 1) -> None:
    """Keeps every `step`th column of the logits at POSITIONS."""
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids[:TOKENS]
    assert len(tokens) == TOKENS
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    logits = model(torch.tensor([tokens])).logits[0].numpy()
    np.savez(
        OUT / "logits" / f"{name}.npz",
        tokens=np.array(tokens, np.int32),
        positions=np.array(POSITIONS, np.int32),
        columns=np.arange(0, logits.shape[1], step, dtype=np.int32),
        logits=logits[POSITIONS, ::step],
    )


def write_scaled(kind: str, converter: Path, scratch: Path) -> None:
    """These configs use transformers 4's spelling; the families' own use 5's."""
    folder = Path(shutil.copytree(OUT / "llama", scratch / "llama"))
    config = json.loads((folder / "config.json").read_text())
    config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
    config["rope_scaling"] = SCALINGS[kind]
    write_json(folder / "config.json", config)
    write_json(OUT / "scaled" / f"{kind}.json", config)
    write_logits(kind, folder)
    convert(converter, folder, scratch / "scaled.gguf")
    whole = (scratch / "scaled.gguf").read_bytes()
    data = (OUT / "llama.gguf").read_bytes()[gguf.GGUFReader(OUT / "llama.gguf").data_offset :]
    assert whole.endswith(data)
    (OUT / "scaled" / f"{kind}.head").write_bytes(whole.removesuffix(data))


def write_ropes() -> None:
    cases = []
    for rope in ROPES:
        settings = {
            "head_dim": 96,
            "max_position_embeddings": 131072,
            "rope_parameters": rope | {"rope_theta": 5e5},
        }
        table = LlamaRotaryEmbedding(AutoConfig.for_model("llama", **copy.deepcopy(settings)))
        frequencies = table.inv_freq.tolist()
        cases.append(
            {"settings": settings, "frequencies": frequencies, "scale": table.attention_scaling}
        )
    (OUT / "rope.json").write_text(json.dumps(cases) + "\n")


def begin(out: Path) -> Path:
    """Empties `out`, makes torch repeatable, and returns the converter on the command line."""
    parser = argparse.ArgumentParser(description=f"Writes {out.relative_to(ROOT)}.")
    parser.add_argument("converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py")
    converter: Path = parser.parse_args().converter.resolve()
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    shutil.rmtree(out, ignore_errors=True)
    return converter


def main() -> None:
    converter = begin(OUT)
    for part in ("logits", "scaled"):
        (OUT / part).mkdir(parents=True)
    write_ropes()
    tokenizer = train_tokenizer()
    for family in FAMILIES:
        folder = write_folder(family, tokenizer)
        write_logits(family, folder)
        convert(converter, folder, OUT / f"{family}.gguf")
    for kind in SCALINGS:
        with tempfile.TemporaryDirectory() as scratch:
            write_scaled(kind, converter, Path(scratch))
    patterns = ["config.json", "tokenizer.json", "model.safetensors"]
    real = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)
    write_logits("smollm", Path(real), step=47)


if __name__ == "__main__":
    main()
