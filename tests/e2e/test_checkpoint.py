"""Well-formed model files: tensors, configs, generation settings and quantising at load."""

import json

import gguf
import numpy as np
import pytest
from model_files import (
    FAMILIES,
    SCALINGS,
    TINY,
    TYPES,
    Reader,
    add_safetensor,
    copy_folder,
    edit_json,
    read_safetensors,
    tiny_model,
    widen,
    write_gguf,
)

ROPES = json.loads((TINY / "rope.json").read_text())
SILENT = {
    "temperature": 0.7,
    "top_k": 0,
    "top_p": 0.95,
    "min_p": 0,
    "repeat_penalty": 1,
    "repeat_last_n": 64,
}


@pytest.fixture
def reader(drivers, tmp_path):
    return Reader(drivers, tmp_path)


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert np.array_equal(actual[name], expected[name]), name


@pytest.mark.parametrize("quant", ["-", "f32"])
@pytest.mark.parametrize("form", ["folder", "gguf"])
@pytest.mark.parametrize("family", FAMILIES)
def test_tensors_are_hugging_faces_under_gguf_names(reader, tmp_path, family, form, quant):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], 2)
    expected = {
        names.get_name(name, try_suffixes=(".weight", ".bias")): widen(*stored)
        for shard in (TINY / family).glob("*.safetensors")
        for name, stored in read_safetensors(shard).items()
    }
    assert_same_tensors(reader.tensors(tiny_model(family, form, tmp_path), quant), expected)


@pytest.mark.parametrize("name", FAMILIES + SCALINGS)
def test_both_formats_give_one_config(reader, tmp_path, name):
    folder, file = (reader.describe(tiny_model(name, f, tmp_path)) for f in ("folder", "gguf"))
    assert file.pop("frequencies") == pytest.approx(folder.pop("frequencies"), rel=3e-7)
    assert file.pop("tensors").keys() == folder.pop("tensors").keys()
    assert (folder.pop("stop_tokens"), file.pop("stop_tokens")) == ([2, 0], [2])
    assert file == folder


def test_sizes_and_their_defaults(reader, tmp_path):
    keys = ["architecture", "hidden", "heads", "kv_heads", "head_size", "context", "vocabulary"]
    stated = reader.describe(TINY / "qwen3")
    assert [stated[key] for key in keys] == ["qwen3", 64, 4, 2, 32, 2048, 400]
    absent = dict.fromkeys(["head_dim", "num_key_value_heads", "max_position_embeddings"])
    derived = reader.describe(copy_folder("llama", tmp_path, **absent))
    assert [derived[key] for key in keys] == ["llama", 64, 4, 4, 16, 2048, 400]


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("case", ROPES)
def test_frequencies_are_transformers(reader, tmp_path, case, version):
    settings = dict(case["settings"])
    if version == 4:
        rope = dict(settings["rope_parameters"])
        settings |= {"rope_theta": rope.pop("rope_theta"), "rope_parameters": None}
        settings["rope_scaling"] = rope
    config = reader.describe(copy_folder("llama", tmp_path, **settings))
    # torch's float32 pow may be off by one in the last place.
    np.testing.assert_array_max_ulp(
        np.float32(config["frequencies"]), np.float32(case["frequencies"]), 2
    )
    assert np.float32(config["rope_scale"]) == np.float32(case["scale"])


def test_gguf_yarn_options(reader, tmp_path):
    case = next(c for c in ROPES if "beta_fast" in c["settings"]["rope_parameters"])
    keys = {
        "attention.key_length": 96,
        "rope.freq_base": 5e5,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 4.0,
        "rope.scaling.original_context_length": 32768,
        "rope.scaling.yarn_beta_fast": 16.0,
        "rope.scaling.yarn_beta_slow": 2.0,
        "rope.scaling.yarn_attn_factor": 1.25,
    }
    path = write_gguf(tmp_path / "m.gguf", {f"llama.{key}": value for key, value in keys.items()})
    config = reader.describe(path)
    assert config["frequencies"] == pytest.approx(case["frequencies"], rel=3e-7)
    assert (config["rope_scale"], config["context"]) == (1.25, 4 * 32768)


def test_llama_gguf_rows_and_biases_return_to_hugging_faces_order(reader, tmp_path):
    def interleave(array):
        return array.reshape(4, 2, 8, -1).swapaxes(1, 2).reshape(array.shape)

    random = np.random.default_rng(1)
    blocks = gguf.quantize(random.normal(size=(64, 64)).astype(np.float32), TYPES.Q4_0)
    bias = random.normal(size=64).astype(np.float32)
    stored = {
        "blk.0.attn_q.weight": (interleave(blocks), TYPES.Q4_0),
        "blk.0.attn_k.bias": interleave(bias),
        "blk.0.attn_v.bias": bias,
    }
    expected = dict.fromkeys(stored, bias[None])
    expected["blk.0.attn_q.weight"] = gguf.dequantize(blocks, TYPES.Q4_0)
    path = write_gguf(tmp_path / "m.gguf", {"general.alignment": 256}, stored)
    assert_same_tensors(reader.tensors(path), expected)
    assert_same_tensors(reader.tensors(path, "f32"), expected)


def test_gguf_version_2(reader, tmp_path):
    whole = (TINY / "qwen3.gguf").read_bytes()
    (tmp_path / "m.gguf").write_bytes(whole[:4] + b"\2" + whole[5:])
    assert reader.describe(tmp_path / "m.gguf") == reader.describe(TINY / "qwen3.gguf")


def test_a_tied_head_and_stored_frequencies_are_left_out(reader, tmp_path):
    folder = copy_folder("qwen3", tmp_path, tie_word_embeddings=True)
    table = "model.layers.0.self_attn.rotary_emb.inv_freq"
    add_safetensor(folder / "model.safetensors", table, np.ones(16))
    expected = reader.describe(TINY / "qwen3")["tensors"]
    del expected["output.weight"]
    assert reader.describe(folder)["tensors"] == expected


def test_a_folder_of_links_as_in_the_hugging_face_cache(reader, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for path in (TINY / "llama").iterdir():
        (tmp_path / "snapshot" / path.name).symlink_to(path)
    assert_same_tensors(reader.tensors(tmp_path / "snapshot"), reader.tensors(TINY / "llama"))


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_files_saved_with_bom_and_crlf(reader, tmp_path, family):
    folder = tmp_path / "model"
    copy_folder(family, tmp_path)
    texts = [*folder.glob("*.json"), *folder.glob("*.jinja")]
    for path in texts:
        path.write_text(path.read_text() + "\n")
    expected = reader.describe(folder)
    for path in texts:
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert reader.describe(folder) == expected


def test_an_unused_sliding_window_is_accepted(reader, tmp_path):
    for unused in (
        {"use_sliding_window": False, "max_window_layers": 0, "sliding_window": 16},
        {"use_sliding_window": True, "max_window_layers": 2, "sliding_window": 16},
        {"use_sliding_window": True, "max_window_layers": 0, "sliding_window": 2048},
    ):
        folder = copy_folder("qwen2", tmp_path, layer_types=None, **unused)
        assert reader.describe(folder) == reader.describe(TINY / "qwen2")


@pytest.mark.parametrize(
    ("stated", "changes"),
    [
        (None, {}),
        ({"temperature": None, "top_k": -1}, {}),
        ({"temperature": 0.6, "top_k": 20, "min_p": 0.1, "top_p": 0.8}, None),
        ({"do_sample": False, "temperature": 0.6}, {"temperature": 0}),
        ({"repetition_penalty": 1.1}, {"repeat_penalty": 1.1, "repeat_last_n": -1}),
    ],
)
def test_sampling_defaults_of_a_folder(reader, tmp_path, stated, changes):
    path = copy_folder("qwen2", tmp_path) / "generation_config.json"
    if stated is None:
        path.unlink()
    else:
        edit_json(path, **stated)
    expected = SILENT | (stated if changes is None else changes)
    assert reader.describe(path.parent)["sampling"] == expected


def test_stop_tokens_are_merged(reader, tmp_path):
    folder = copy_folder("qwen2", tmp_path, eos_token_id=[7, 2, 400, -1])
    assert reader.describe(folder)["stop_tokens"] == [2, 0, 7]


def test_generation_settings_of_a_gguf(reader, tmp_path):
    sampling = {"temp": 0.5, "top_k": 9, "penalty_repeat": 1.5, "penalty_last_n": -1}
    keys = {f"general.sampling.{key}": value for key, value in sampling.items()} | {
        "tokenizer.ggml.eos_token_id": 5,
        "tokenizer.ggml.eot_token_id": 6,
        "tokenizer.ggml.eom_token_id": 5,
        "tokenizer.chat_template": "plain é",
        "tokenizer.chat_template.tool_use": "tools",
    }
    text = reader.describe(write_gguf(tmp_path / "m.gguf", keys))
    changes = {"temperature": 0.5, "top_k": 9, "repeat_penalty": 1.5, "repeat_last_n": -1}
    assert (text["sampling"], text["stop_tokens"]) == (SILENT | changes, [5, 6])
    assert (text["chat_template"], text["tool_chat_template"]) == ("plain é", "tools")


def test_template_files_replace_those_in_the_tokenizer_config(reader, tmp_path):
    def templates():
        text = reader.describe(folder)
        return text.get("chat_template"), text.get("tool_chat_template")

    folder = copy_folder("qwen2", tmp_path)
    edit_json(folder / "tokenizer_config.json", chat_template=None)
    assert templates() == (None, None)
    named = [{"name": name, "template": name.upper()} for name in ("rag", "tool_use", "default")]
    edit_json(folder / "tokenizer_config.json", chat_template=named)
    assert templates() == ("DEFAULT", "TOOL_USE")
    (folder / "chat_template.jinja").write_text("file")
    assert templates() == ("file", None)
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("tool file")
    assert templates() == ("file", "tool file")


# The tensors' bytes in llama-quantize's files of SmolLM2-135M, less the norms, which it keeps F32.
@pytest.mark.parametrize(
    ("quant", "size"),
    [
        ("q8_0", 142_884_864),
        ("Q6_K", 136_456_704),
        ("q5_k_m", 110_177_280),
        ("Q4_K_M", 103_527_936),
        ("q4_0", 89_800_704),
    ],
)
def test_presets_have_llama_quantizes_size(reader, smollm, quant, size):
    tensors = reader.describe(smollm, quant)["tensors"].values()
    shapes = [gguf.quant_shape_to_byte_shape(t[1:], TYPES[t[0]]) for t in tensors if t[1] > 1]
    assert sum(rows * row_bytes for rows, row_bytes in shapes) == size


def test_types_of_a_wide_model(reader, tmp_path):
    wide, odd = np.ones((16, 256), np.float16), np.ones((16, 40), np.float16)
    expected = {
        "token_embd.weight": (wide, "Q4_K"),
        "output.weight": (wide, "Q6_K"),
        "output_norm.weight": (wide[0], "F16"),
        "blk.0.attn_v.weight": (wide, "Q6_K"),
        "blk.1.attn_v.weight": (wide, "Q4_K"),
        "blk.0.ffn_up.weight": (wide, "Q4_K"),
        "blk.0.ffn_down.weight": (odd, "F16"),
    }
    stored = {name: array for name, (array, _) in expected.items()}
    path = write_gguf(tmp_path / "m.gguf", {"llama.block_count": 8}, stored)
    types = {name: t[0] for name, t in reader.describe(path, "q4_k")["tensors"].items()}
    assert types == {name: kind for name, (_, kind) in expected.items()}


@pytest.mark.parametrize(("quant", "limit"), [("q8_0", 0.006), ("q5_k", 0.04), ("q4_0", 0.09)])
def test_quantising_at_load_is_close_and_alike_in_both_formats(reader, quant, limit):
    exact, rounded = reader.tensors(TINY / "llama"), reader.tensors(TINY / "llama", quant)
    assert_same_tensors(reader.tensors(TINY / "llama.gguf", quant), rounded)
    for name, values in exact.items():
        error = np.linalg.norm(rounded[name] - values) / np.linalg.norm(values)
        assert error == 0 if len(values) == 1 else 0 < error < limit, name
