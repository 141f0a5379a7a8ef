"""DeltaNet, experts, sliding windows and MLX packs, from the files to the logits.

tests/tools/make_family_models.py stored transformers' logits, and make_mlx_packs.py MLX's.
"""

import json
import subprocess

import gguf
import numpy as np
import pytest
from family_files import (
    DESIGNS,
    MODELS,
    PACKS,
    copy_model,
    edit_gguf,
    edit_safetensors,
    edit_text_config,
    split_gguf,
)
from model_files import TYPES, Reader, edit_json, logit_errors

# Keys and values are kept as F16.
TOLERANCE = 0.02
PACKED = [*DESIGNS, "llama", "qwen2", "qwen3"]


@pytest.fixture
def reader(drivers, tmp_path):
    return Reader(drivers, tmp_path)


@pytest.fixture
def difference(drivers):
    def run(golden_path, model, quant="-", length=101):
        return logit_errors(drivers, golden_path, model, quant, length)

    return run


@pytest.mark.parametrize("ending", ["", ".gguf"])
@pytest.mark.parametrize("name", DESIGNS)
def test_logits_match_transformers(difference, name, ending):
    assert difference(MODELS / name, MODELS / f"{name}{ending}", length=1300).max() < TOLERANCE


@pytest.mark.parametrize("name", PACKED)
def test_packs_match_mlx(difference, reader, name):
    pack = PACKS / name
    assert any(kind.startswith("MLX") for kind, *_ in reader.describe(pack)["tensors"].values())
    assert difference(pack, pack, "f32").max() < TOLERANCE
    # As stored, the products round their inputs to 8 bits. The logits' spread is above 1.
    assert np.median(difference(pack, pack)) < 0.1


@pytest.mark.parametrize("name", DESIGNS)
def test_quantised_at_load_stays_near(difference, name):
    assert 0.002 < np.median(difference(MODELS / name, MODELS / name, "q8_0")) < 0.1


@pytest.mark.parametrize("quant", ["-", "q8_0"])
def test_a_residual_of_32000_survives(difference, quant):
    """The tiny Nanbeige has one at its first token."""
    assert difference(MODELS / "nanbeige", MODELS / "nanbeige", quant, length=1).max() < 0.02


def test_presets_leave_small_tensors_alone(reader):
    stored = reader.describe(MODELS / "minicpm")["tensors"]
    mixed = reader.describe(MODELS / "minicpm", "q4_0")["tensors"]
    changed = {name.split(".")[-2] for name in stored if mixed[name] != stored[name]}
    assert changed == {
        *("token_embd", "output", "attn_qkv", "ssm_out"),
        *(f"attn_{part}" for part in ("q", "k", "v", "gate", "output")),
        *(f"ffn_{part}_{kind}" for part in ("gate", "up", "down") for kind in ("exps", "shexp")),
    }


@pytest.mark.parametrize(("layers", "first"), [(47, "Q5_0"), (48, "Q8_0")])
def test_a_deep_llama_keeps_its_first_layer_fine(reader, tmp_path, layers, first):
    folder = copy_model(MODELS / "nanbeige", tmp_path, num_hidden_layers=layers)
    tensors = reader.describe(folder, "q4_k")["tensors"]
    assert [tensors[f"blk.{i}.ffn_up.weight"][0] for i in (0, 1)] == [first, "Q5_0"]


@pytest.mark.parametrize("model", [f"{n}{e}" for n in DESIGNS for e in ("", ".gguf", ".mlx")])
def test_each_model_chats(bough, model):
    path = PACKS / model.removesuffix(".mlx") if model.endswith(".mlx") else MODELS / model
    command = [bough, "run", "-m", path, "-t", "2", "--seed", "1", "--max-tokens", "6", "Hello"]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=120)
    assert done.returncode == 0 and done.stdout.strip(), done.stderr


# ---- Other spellings of the same models ----


def test_the_folders_cover_both_layouts_of_experts():
    fused, apart = ((MODELS / n / "model.safetensors").read_bytes() for n in DESIGNS[2:4])
    assert b"experts.gate_up_proj" in fused and b"experts.1.up_proj.weight" in apart


def test_fused_experts_in_a_gguf(difference, tmp_path):
    def fuse(tensors):
        for layer in range(2):
            (gate, kind), (up, _) = (
                tensors.pop(f"blk.{layer}.ffn_{half}_exps.weight") for half in ("gate", "up")
            )
            tensors[f"blk.{layer}.ffn_gate_up_exps.weight"] = np.concatenate([gate, up], 1), kind

    path = edit_gguf("qwen35moe", tmp_path, change=fuse)
    assert difference(MODELS / "qwen35moe", path).max() < TOLERANCE


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("muse", {"attention.sliding_window_pattern": 4}),
        ("muse", {"attention.sliding_window_pattern": None}),
        ("muse", {"rope.freq_base": 1e6, "rope.freq_base_swa": 5e2}),
        ("qwen35", {"attention.recurrent_layers": None, "nextn_predict_layers": None}),
        ("minicpm", {"attention.recurrent_layers": None, "nextn_predict_layers": None}),
        (
            "minicpm",
            {"attention.recurrent_layers": [True, False, False], "full_attention_interval": None},
        ),
    ],
)
def test_other_gguf_keys(difference, tmp_path, name, keys):
    assert difference(MODELS / name, edit_gguf(name, tmp_path, keys)).max() < TOLERANCE


@pytest.mark.parametrize("name", ["qwen35", "muse"])
def test_the_usual_pattern_of_layers(difference, tmp_path, name):
    folder = copy_model(MODELS / name, tmp_path)
    edit_text_config(folder, layer_types=None, layer_rope_theta=None, full_attention_interval=None)
    assert difference(MODELS / name, folder).max() < TOLERANCE


def test_smollm3_may_leave_out_what_transformers_fills_in(difference, tmp_path):
    unsaid = dict.fromkeys(
        [
            "no_rope_layers",
            "no_rope_layer_interval",
            "layer_types",
            "rope_parameters",
            "tie_word_embeddings",
        ]
    )
    folder = copy_model(MODELS / "smollm3", tmp_path, **unsaid)
    assert difference(MODELS / "smollm3", folder).max() < TOLERANCE


@pytest.mark.parametrize(
    ("changes", "same"),
    [
        ({"no_rope_layer_interval": 2}, True),
        ({"no_rope_layer_interval": 2, "no_rope_layers": None}, False),
        ({"no_rope_layers": [1] * 5}, False),
    ],
)
def test_the_list_of_layers_with_rope_goes_before_the_interval(difference, tmp_path, changes, same):
    folder = copy_model(MODELS / "smollm3", tmp_path, **changes)
    assert (difference(MODELS / "smollm3", folder).max() < TOLERANCE) == same


def test_granite_experts_under_their_names_in_memory(difference, tmp_path):
    names = {
        "input_linear.weight": "experts.gate_up_proj",
        "output_linear.weight": "experts.down_proj",
        "router.layer.weight": "router.weight",
    }

    def rename(tensors):
        for layer in range(2):
            block = f"model.layers.{layer}.block_sparse_moe."
            for released, in_memory in names.items():
                tensors[block + in_memory] = tensors.pop(block + released)

    folder = copy_model(MODELS / "granitemoe", tmp_path)
    edit_safetensors(folder, rename)
    assert difference(MODELS / "granitemoe", folder).max() < TOLERANCE


def test_a_flattened_muse_pack(difference, tmp_path):
    folder = copy_model(PACKS / "muse", tmp_path)
    text = json.loads((folder / "config.json").read_text())["text_config"]
    edit_json(folder / "config.json", **text | {"model_type": "muse_glimmer", "text_config": None})

    def unnest(tensors):
        for name in list(tensors):
            tensors[name.removeprefix("language_model.")] = tensors.pop(name)

    edit_safetensors(folder, unnest)
    assert difference(PACKS / "muse", folder, "f32").max() < TOLERANCE


def test_a_pack_with_the_index_of_its_source(difference, reader, tmp_path):
    folder = copy_model(PACKS / "qwen35", tmp_path)
    stale = {"weight_map": {"lm_head.weight": "model-00003-of-00013.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(stale))
    shard = (folder / "model.safetensors").rename(folder / "model-00001-of-00001.safetensors")
    assert difference(PACKS / "qwen35", folder, "f32").max() < TOLERANCE
    shard.rename(folder / "model-00001-of-00002.safetensors")
    assert "model-00002-of-00002.safetensors" in reader.refusal(folder)


def test_the_text_model_may_state_the_tie(reader, tmp_path):
    folder = copy_model(MODELS / "qwen35", tmp_path)
    edit_text_config(folder, tie_word_embeddings=True)
    assert "output.weight" in reader.describe(folder)["tensors"]
    edit_safetensors(folder, lambda tensors: tensors.pop("lm_head.weight"))
    assert "output.weight" not in reader.describe(folder)["tensors"]


def test_a_query_bias_is_split_like_its_matrix(reader, tmp_path):
    bias = np.arange(128, dtype=np.float32)
    added = {"blk.3.attn_q.bias": (bias, TYPES.F32)}
    tensors = reader.tensors(edit_gguf("qwen35", tmp_path, change=lambda t: t.update(added)))
    for half, name in enumerate(["attn_q", "attn_gate"]):
        assert (tensors[f"blk.3.{name}.bias"] == bias.reshape(2, 2, 32)[:, half].ravel()).all()


@pytest.mark.parametrize("small_first", [False, True])
def test_any_part_of_a_split_gguf_may_be_named(difference, tmp_path, small_first):
    parts = split_gguf("qwen35moe", tmp_path, small_first)
    assert gguf.GGUFReader(parts[1]).get_field("general.architecture") is None
    for part in (parts[0], parts[-1]):
        assert difference(MODELS / "qwen35moe", part, length=26).max() < TOLERANCE
