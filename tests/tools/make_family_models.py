"""Writes tests/data/families: tiny random models of the other families, with transformers' logits.

    python tests/tools/make_family_models.py LLAMA_CPP/convert_hf_to_gguf.py

NAME/  a safetensors folder    NAME.gguf  the same, by llama.cpp's converter
NAME.npz  tokens, positions and float32 logits

The folders link to the tokenizer of tests/data/tiny. make_mlx_packs.py comes after this.
"""

import copy
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from make_tiny_models import CONVERT, VOCABULARY, begin
from make_tiny_models import OUT as TINY
from safetensors.torch import load_file, save_file

OUT = TINY.parent / "families"
# Three batches, so that state and windows are carried from one to the next.
POSITIONS = [0, 1, 3, 4, 23, 24, 25, 100, 511, 512, 700, 1024, 1299]
SINK_RESIDUAL = 32000

TEXT = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 2048,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
QWEN = TEXT | {
    "num_hidden_layers": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "full_attention_interval": 2,
    "head_dim": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
}
EXPERTS = QWEN | {
    "model_type": "qwen3_5_moe_text",
    "num_experts": 5,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 64,
}
GRANITE = TEXT | {
    "num_hidden_layers": 2,
    "embedding_multiplier": 6.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.7,
    "logits_scaling": 0.6,
}
EYES = {"hidden_size": 8, "intermediate_size": 8, "patch_size": 2}
QWEN_EYES = EYES | {"depth": 1, "num_heads": 1, "out_hidden_size": 64, "num_position_embeddings": 4}
OTHER_EYES = EYES | {"num_hidden_layers": 1, "num_attention_heads": 1}

MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "qwen35": (
        "Qwen3_5ForConditionalGeneration",
        {
            "text_config": QWEN
            | {
                "num_hidden_layers": 4,
                "layer_types": ["linear_attention"] * 3 + ["full_attention"],
                "full_attention_interval": 4,
                "intermediate_size": 32,
                "linear_num_value_heads": 6,
                "mtp_num_hidden_layers": 1,
            },
            "vision_config": QWEN_EYES,
        },
    ),
    "qwen35-text": (
        "Qwen3_5ForCausalLM",
        QWEN | {"intermediate_size": 32, "linear_value_head_dim": 32, "tie_word_embeddings": True},
    ),
    "qwen35moe": (
        "Qwen3_5MoeForConditionalGeneration",
        {"text_config": EXPERTS, "vision_config": QWEN_EYES},
    ),
    # As in the real model, the config counts a draft layer that is not there.
    "minicpm": (
        "MiniCPMV4_7ForConditionalGeneration",
        {
            "text_config": EXPERTS
            | {
                "linear_num_value_heads": 6,
                "num_experts": 3,
                "shared_expert_intermediate_size": 32,
                "mtp_num_hidden_layers": 1,
            },
            "vision_config": OTHER_EYES | {"image_size": 8},
            "insert_layer_id": 0,
            "image_token_id": 1,
            "video_token_id": 2,
        },
    ),
    "muse": (
        "MuseGlimmerForConditionalGeneration",
        {
            "text_config": TEXT
            | {
                "num_hidden_layers": 4,
                "intermediate_size": 32,
                "sliding_window": 24,
                "qk_scale_factor": 1.87,
                "output_multiplier": 1.3,
                "final_logit_softcapping": 5.0,
                "rope_parameters": {"rope_type": "default", "rope_theta": 5e2},
            },
            "vision_config": OTHER_EYES | {"pos_emb_height": 2, "pos_emb_width": 2},
            "out_hidden_size": 32,
            "projector_hidden_size": 8,
        },
    ),
    "nanbeige": (
        "LlamaForCausalLM",
        TEXT
        | {
            "num_hidden_layers": 2,
            "hidden_size": 224,
            "intermediate_size": 32,
            "num_attention_heads": 14,
            "head_dim": 8,
            "rms_norm_eps": 1e-5,
            "rope_theta": 1.2e8,
            "tie_word_embeddings": True,
        },
    ),
    "smollm3": (
        "SmolLM3ForCausalLM",
        TEXT | {"num_hidden_layers": 5, "intermediate_size": 32, "pad_token_id": 0},
    ),
    "granitemoe": (
        "GraniteMoeForCausalLM",
        GRANITE | {"intermediate_size": 32, "num_local_experts": 6, "num_experts_per_tok": 3},
    ),
    "granite": ("GraniteForCausalLM", GRANITE | {"intermediate_size": 64}),
}

# Later converters hand MiniCPM-V 4.7 to the Qwen3.5 code and add one key. This teaches that to one
# from before.
ADOPT_MINICPM = """
import conversion
from conversion.qwen import Qwen3_5MoeTextModel, ModelBase
NAME = "MiniCPMV4_7ForConditionalGeneration"
if NAME not in conversion.TEXT_MODEL_MAP:
    conversion.TEXT_MODEL_MAP[NAME] = "qwen"
    @ModelBase.register(NAME)
    class Adopted(Qwen3_5MoeTextModel):
        model_arch = Qwen3_5MoeTextModel.model_arch
        def set_gguf_parameters(self):
            super().set_gguf_parameters()
            self.gguf_writer.add_string("qwen35moe.rope.section_order", "zyxt")
        @classmethod
        def filter_tensors(cls, item):
            return None if item[0].startswith("model.merger.") else super().filter_tensors(item)
"""


def randomise(model: Any) -> None:
    """Some DeltaNet heads forget within a few tokens, and others only after hundreds."""
    for name, weights in model.named_parameters():
        if name.endswith("A_log"):
            weights.copy_(torch.linspace(-6, 0.5, len(weights))[torch.randperm(len(weights))])
        elif name.endswith("bias"):
            weights.normal_(0, 0.5)
        elif weights.ndim == 1:
            weights.add_(torch.empty_like(weights).uniform_(-0.5, 0.5))  # to zeros, or to ones
        else:
            gain = 1.5 if name.split(".")[-2] in ("q_proj", "k_proj", "lm_head") else 1.0
            weights.normal_(0, gain * weights.shape[-1] ** -0.5)


def plant_sink(model: Any, tokens: Any) -> None:
    """One unit of the first layer fires on the first token, into one channel of the residual."""
    block, seen = model.model.layers[0].mlp, []
    hook = block.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, 0]))
    model(tokens[:, :1])
    hook.remove()
    block.gate_proj.weight[0] = block.up_proj.weight[0] = 100 * seen[0] / seen[0].square().sum()
    block.down_proj.weight[:, 0] = 0
    block.down_proj.weight[5, 0] = SINK_RESIDUAL / 100**2
    residual = model(tokens[:, :1], output_hidden_states=True).hidden_states[1]
    assert abs(residual.max() - SINK_RESIDUAL) < 100


def add_draft_layer(path: Path) -> None:
    """transformers knows no MTP, but Qwen's files have it."""
    tensors = load_file(path)
    last = "model.language_model.layers.3."
    draft = {
        name.replace(last, "mtp.layers.0."): weights.flip(0)
        for name, weights in tensors.items()
        if name.startswith(last)
    }
    for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        draft[f"mtp.{norm}.weight"] = torch.zeros(64, dtype=torch.bfloat16)
    draft["mtp.fc.weight"] = torch.ones(64, 128, dtype=torch.bfloat16)
    save_file(tensors | draft, path, {"format": "pt"})


def link_tokenizer(folder: Path) -> None:
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(os.path.relpath(TINY / "qwen2" / name, folder))


def write_model(name: str, tokens: Any) -> None:
    class_name, settings = MODELS[name]
    kind, folder = getattr(transformers, class_name), OUT / name
    model = kind(kind.config_class(**copy.deepcopy(settings)))
    randomise(model)
    if name == "nanbeige":
        plant_sink(model, tokens)
    # Released files fuse their experts; transformers by default saves each one apart.
    model.to(torch.bfloat16).save_pretrained(folder, save_original_format=name != "qwen35moe")
    (folder / "generation_config.json").unlink()
    link_tokenizer(folder)
    if name == "qwen35":
        add_draft_layer(folder / "model.safetensors")
    saved = kind.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    np.savez(
        OUT / f"{name}.npz",
        tokens=tokens[0].numpy().astype(np.int32),
        positions=np.array(POSITIONS, np.int32),
        columns=np.arange(0, VOCABULARY, 2, dtype=np.int32),
        logits=saved(input_ids=tokens).logits[0].numpy()[POSITIONS, ::2],
    )


def convert(converter: Path, name: str) -> None:
    flags = ["--no-mtp"] if name in ("qwen35-text", "qwen35moe") else []
    flags += ["--outfile", str(OUT / f"{name}.gguf"), "--outtype", "bf16"]
    subprocess.run(
        [sys.executable, "-c", ADOPT_MINICPM + CONVERT, converter, OUT / name, *flags],
        env=os.environ | {"PYTHONPATH": f"{converter.parent}:{converter.parent / 'gguf-py'}"},
        check=True,
    )


def main() -> None:
    converter = begin(OUT)
    tokens = torch.randint(3, VOCABULARY, (1, POSITIONS[-1] + 1))
    for name in MODELS:
        write_model(name, tokens)
        convert(converter, name)


if __name__ == "__main__":
    main()
