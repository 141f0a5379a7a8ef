"""Bad settings and tensors of the families, split GGUFs and MLX packs are refused by name."""

import random
import struct
import subprocess

import gguf
import numpy as np
import pytest
from family_files import (
    MODELS,
    PACKS,
    copy_model,
    edit_gguf,
    edit_safetensors,
    edit_text_config,
    split_gguf,
)
from model_files import REFUSED, TYPES, Reader

LAYER = "model.language_model.layers.0."
PACKED = "model.layers.0.self_attn.q_proj."


@pytest.fixture
def refuses(drivers, tmp_path):
    def check(path, words, named=None, quant="-"):
        message = Reader(drivers, tmp_path).refusal(path, quant)
        assert words in message
        assert str(named or path) in message

    return check


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("qwen35", {"linear_num_key_heads": None}, "text_config.linear_num_key_heads is missing"),
        ("qwen35", {"linear_num_key_heads": 4}, "6 DeltaNet value heads cannot share 4"),
        ("qwen35", {"linear_key_head_dim": 15}, "key size is 15"),
        ("qwen35", {"linear_value_head_dim": 513}, "a size from 1 to 512"),
        ("qwen35", {"linear_num_value_heads": 2**31}, "linear_num_value_heads is"),
        ("qwen35", {"linear_num_value_heads": 1024, "linear_value_head_dim": 512}, "channels"),
        ("qwen35", {"linear_conv_kernel_dim": 9}, "linear_conv_kernel_dim is 9"),
        ("qwen35", {"layer_types": ["full_attention"]}, "1 items for 4 layers"),
        ("qwen35", {"layer_types": ["sliding_attention"] * 4}, '"sliding_attention" is not'),
        ("qwen35", {"full_attention_interval": 0}, "full_attention_interval is 0"),
        ("qwen35", {"attn_output_gate": False}, "attn_output_gate false"),
        ("qwen35", {"rope_parameters": {"partial_rotary_factor": 0.1}}, "turn 3 dimensions"),
        ("qwen35", {"rope_parameters": {"partial_rotary_factor": 2}}, "rotary_factor is 2"),
        ("qwen35", {"num_experts": 4}, "num_experts other than 0"),
        ("qwen35moe", {"num_experts_per_tok": 6}, "cannot use 6 of 5 experts"),
        ("qwen35moe", {"num_experts": 64, "num_experts_per_tok": 33}, "per_tok is 33"),
        ("qwen35moe", {"num_experts": 4097}, "num_experts is 4097"),
        ("qwen35moe", {"shared_expert_intermediate_size": 0}, "intermediate_size is 0"),
        ("qwen35moe", {"norm_topk_prob": False}, "norm_topk_prob false"),
        ("qwen35moe", {"num_experts": 4}, "holds 5 experts, but the config calls for 4"),
        ("qwen35moe", {"moe_intermediate_size": 48}, "not a whole number of experts"),
        ("minicpm", {"model_type": "gemma3_text"}, '"gemma3_text" is not supported'),
        ("minicpm", {"num_experts": 2}, "one part for each of 2 experts"),
        ("muse", {"sliding_window": 0}, "sliding_window is 0"),
        ("muse", {"final_logit_softcapping": 0}, "final_logit_softcapping is 0"),
        ("muse", {"hidden_activation": "gelu"}, 'hidden_activation "gelu"'),
        ("muse", {"layer_rope_theta": [5e2] * 4}, "layer_rope_theta must be 0"),
    ],
)
def test_bad_text_config(refuses, tmp_path, name, changes, words):
    folder = copy_model(MODELS / name, tmp_path)
    edit_text_config(folder, **changes)
    refuses(folder, words)


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("smollm3", {"no_rope_layers": [1, 1]}, "no_rope_layers has 2 items for 5 layers"),
        ("smollm3", {"no_rope_layers": [2] * 5}, "0 or 1 for each layer"),
        ("smollm3", {"no_rope_layer_interval": 0}, "no_rope_layer_interval is 0"),
        ("smollm3", {"use_sliding_window": True, "sliding_window": 8}, "sliding_window is 8"),
        ("granitemoe", {"logits_scaling": 0}, "logits_scaling is 0"),
        ("granitemoe", {"residual_multiplier": -1}, "residual_multiplier is -1"),
        ("granitemoe", {"num_experts_per_tok": 7}, "cannot use 7 of 6 experts"),
    ],
)
def test_bad_config(refuses, tmp_path, name, changes, words):
    refuses(copy_model(MODELS / name, tmp_path, **changes), words)


@pytest.mark.parametrize(
    ("name", "keys", "words"),
    [
        ("qwen35", {"ssm.inner_size": 100}, "ssm.inner_size must give each value head"),
        ("qwen35", {"ssm.state_size": None}, "qwen35.ssm.state_size is missing"),
        ("qwen35", {"nextn_predict_layers": 5}, "nextn_predict_layers is 5"),
        ("qwen35", {"nextn_predict_layers": 0}, "nextn.eh_proj.weight is not part of"),
        ("qwen35", {"attention.recurrent_layers": [True]}, "1 items for 4 layers"),
        ("qwen35", {"attention.recurrent_layers": [2] * 5}, "true or false for each layer"),
        ("qwen35", {"rope.dimension_count": 34}, "dimension_count is 34"),
        ("qwen35", {"rope.dimension_count": 7}, "turn 7 dimensions"),
        ("qwen35moe", {"expert_used_count": 0}, "expert_used_count is 0"),
        ("granitemoe", {"rope.scaling.finetuned": False}, "rope.scaling.finetuned"),
        ("muse", {"logit_scale": None}, "muse-glimmer.logit_scale is missing"),
        ("muse", {"attention.sliding_window_pattern": [True] * 3}, "3 items for 4 layers"),
    ],
)
def test_bad_gguf_keys(refuses, tmp_path, name, keys, words):
    refuses(edit_gguf(name, tmp_path, keys), words)


def test_experts_in_a_dense_model(refuses, tmp_path):
    added = {"blk.0.ffn_gate_up_exps.weight": (np.ones((2, 4, 64), np.float32), TYPES.F32)}
    refuses(edit_gguf("qwen35", tmp_path, change=lambda t: t.update(added)), "the model has none")


def drop(name):
    return lambda tensors: tensors.pop(name)


def alter(name, **changes):
    return lambda tensors: tensors[name].update(changes)


def repeat(name, other):
    return lambda tensors: tensors.update({other: tensors[name]})


@pytest.mark.parametrize(
    ("source", "change", "words"),
    [
        (MODELS / "minicpm", drop(f"{LAYER}mlp.experts.1.up_proj.weight"), "expert 1"),
        (MODELS / "minicpm", alter(f"{LAYER}mlp.experts.2.up_proj.weight", dtype="F16"), "differ"),
        (MODELS / "muse", repeat("lm_head.weight", "model.lm_head.weight"), "stored twice"),
        (
            MODELS / "muse",
            repeat(f"{LAYER}input_layernorm.weight", f"{LAYER}self_attn.q_norm.weight"),
            "attn_q_norm.weight is stored twice",
        ),
        (MODELS / "muse", alter("lm_head.weight", shape=[2] * 7), "7 dimensions"),
        (MODELS / "muse", alter("lm_head.weight", shape=[2**28] * 4), "more than 268435456 rows"),
        (MODELS / "nanbeige", repeat("model.norm.weight", "mtp.norm.weight"), "is not part of"),
        (PACKS / "nanbeige", drop(f"{PACKED}scales"), "its .scales is missing"),
        (PACKS / "nanbeige", drop(f"{PACKED}biases"), "its .biases is missing"),
        (PACKS / "nanbeige", alter(f"{PACKED}biases", dtype="F16"), "of one float type"),
        (PACKS / "nanbeige", alter(f"{PACKED}scales", shape=[7, 112]), "with 112 rows"),
        (PACKS / "nanbeige", alter(f"{PACKED}weight", dtype="F32"), "biases is not part of"),
    ],
)
def test_bad_tensors(refuses, tmp_path, source, change, words):
    folder = copy_model(source, tmp_path)
    edit_safetensors(folder, change)
    refuses(folder, words)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"quantization": {"bits": 4, "group_size": 32, "mode": "mxfp4"}}, 'mode "mxfp4" is not'),
        ({"quantization": {"bits": 4, "lm_head": {"mode": "nvfp4"}}}, 'lm_head: the MLX mode "nv'),
        ({"quantization": {"bits": 1, "group_size": 64}}, "1 bits in groups of 64"),
        ({"quantization": {"bits": 4, "group_size": 16}}, "4 bits in groups of 16"),
        ({"quantization": "yes"}, "states no bits"),
        ({"quantization": None, "quantization_config": {"quant_method": "fp8"}}, 'method "fp8"'),
        ({"quantization": None, "quantization_config": None}, "has no quantization"),
        ({"intermediate_size": 96}, "no packing of the 96 inputs"),
    ],
)
def test_bad_pack_config(refuses, tmp_path, changes, words):
    refuses(copy_model(PACKS / "nanbeige", tmp_path, **changes), words)


def test_a_pack_is_not_quantised_again(refuses):
    refuses(PACKS / "muse", "already quantised", quant="q4_k")


@pytest.mark.parametrize("missing", [0, 1])
def test_a_missing_part_is_named(refuses, tmp_path, missing):
    parts = split_gguf("qwen35moe", tmp_path)
    parts[missing].unlink()
    refuses(parts[-1], f"part {missing + 1} of {len(parts)} is missing", parts[missing])


def test_parts_must_be_what_they_are_called(refuses, tmp_path):
    first, second, third = split_gguf("qwen35moe", tmp_path)
    sound = second.read_bytes()
    second.write_bytes(sound[:-100])
    refuses(first, "cut off", second)
    second.write_bytes(third.read_bytes())
    refuses(first, "is not part 2 of 3", second)
    second.write_bytes(sound[:8] + struct.pack("<Q", 14) + sound[16:])
    refuses(first, "but should hold")
    refuses(first.rename(tmp_path / "m.gguf"), "must end in -00001-of-00003.gguf")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen35", "minicpm", "muse", "granitemoe"])
def test_mutated_settings_run_or_are_refused(drivers, tmp_path, name):
    """Whatever the loader lets through must be safe to run."""
    whole, path = (MODELS / f"{name}.gguf").read_bytes(), tmp_path / "m.gguf"
    keys = gguf.GGUFReader(MODELS / f"{name}.gguf").fields
    sizes = [k.encode() for k, f in keys.items() if f.types == [gguf.GGUFValueType.UINT32]]
    chance, refusals = random.Random(1), 0
    for key in (key for key in sizes if not key.startswith((b"GGUF", b"general", b"token"))):
        at = whole.index(struct.pack("<Q", len(key)) + key) + 8 + len(key) + 4
        for value in chance.sample([0, 1, 2, 3, 32, 512, 2**18, 2**31, 2**32 - 1], 3):
            path.write_bytes(whole[:at] + struct.pack("<I", value) + whole[at + 4 :])
            command = [drivers / "logits", path, "-", "2"]
            done = subprocess.run(command, input=bytes(12), capture_output=True, timeout=120)
            assert done.returncode in (0, REFUSED), (key, value, done.stderr)
            refusals += done.returncode == REFUSED
    assert refusals > 15
