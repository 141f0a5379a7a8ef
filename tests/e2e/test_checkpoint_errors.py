"""Corrupt, cut-off and unsupported model files get an error that names the file and the cause."""

import json
import math
import random
import struct

import gguf
import numpy as np
import pytest
from model_files import (
    REFUSED,
    TINY,
    TYPES,
    Reader,
    add_safetensor,
    copy_folder,
    edit_json,
    join_safetensors,
    split_safetensors,
    write_gguf,
)

NORM = "model.norm.weight"
INDEX = "model.safetensors.index.json"
MATRIX = np.ones((16, 64), np.float32)


@pytest.fixture
def reader(drivers, tmp_path):
    return Reader(drivers, tmp_path)


@pytest.fixture
def refuses(reader):
    def check(path, words, named=None, quant="-"):
        message = reader.refusal(path, quant)
        assert words in message
        assert str(named or path) in message

    return check


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gemma\x1b"}, '"gemma?" is not supported (known: llama, qwen2, '),
        ({"model_type": None}, "model_type is missing"),
        ({"model_type": 3}, "model_type must be a string"),
        ({"architectures": ["Qwen2ForSequenceClassification"]}, "SequenceClassification is not"),
        ({"hidden_act": "gelu"}, 'hidden_act "gelu"'),
        ({"is_causal": False}, "is_causal"),
        ({"num_experts": 8}, "num_experts"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "sliding_attention"),
        (
            {"layer_types": None, "use_sliding_window": True, "max_window_layers": 1}
            | {"sliding_window": 64},
            "sliding_window is 64",
        ),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic" is not supported'),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor is missing"),
        ({"rope_scaling": {"type": "linear", "factor": 0}}, "rope_scaling.factor is 0"),
        ({"rope_scaling": "yarn"}, "rope_scaling must be an object"),
        ({"rope_parameters": {"full_attention": {}}}, "by layer type"),
        ({"rope_parameters": {"rope_theta": math.inf}}, "rope_theta must be one finite number"),
        ({"rms_norm_eps": math.nan}, "rms_norm_eps must be one finite number"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "96"}, "hidden_size must be one finite number"),
        ({"hidden_size": 96.5}, "hidden_size must be a whole number"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"num_hidden_layers": 2**70}, "num_hidden_layers is"),
        ({"num_key_value_heads": 4}, "6 attention heads cannot share 4"),
        ({"head_dim": 15}, "the head size is 15"),
        ({"tie_word_embeddings": "yes"}, "must be true or false"),
        ({"eos_token_id": ["2"]}, "eos_token_id must be"),
        ({"eos_token_id": list(range(17))}, "more than 16 stop tokens"),
    ],
)
def test_bad_config(refuses, tmp_path, changes, words):
    folder = copy_folder("qwen2", tmp_path, **changes)
    refuses(folder, words, folder / "config.json")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("config.json", b'{"model_type": "qw', "invalid JSON"),
        ("config.json", b"[]", "not an object"),
        ("generation_config.json", b'{"top_p": 7}', "top_p is 7"),
        ("tokenizer_config.json", b'{"chat_template": 1}', "chat_template must be"),
        ("chat_template.jinja", b"a\0b", "not UTF-8 text"),
        pytest.param("chat_template.jinja", b"a" * (2**20 + 1), "limit", id="long template"),
        ("model.safetensors", b"", "is empty"),
        ("model.safetensors", b"version https://git-lfs", "Git LFS pointer"),
        ("model.safetensors", b"\xff" * 16, "not a safetensors file"),
        ("model.safetensors", struct.pack("<Q", 2) + b"[]", "not a JSON object"),
    ],
)
def test_bad_file_in_a_folder(refuses, tmp_path, name, content, words):
    folder = copy_folder("qwen2", tmp_path)
    (folder / name).write_bytes(content)
    refuses(folder, words, folder / name)


@pytest.mark.parametrize("name", ["config.json", INDEX, "model-00002-of-00002.safetensors"])
def test_a_missing_file_is_named(refuses, tmp_path, name):
    folder = copy_folder("llama", tmp_path)
    (folder / name).unlink()
    refuses(folder, name)


def test_wrong_paths(refuses, tmp_path):
    refuses(tmp_path / "absent.gguf", "No such file")
    refuses(TINY / "qwen2" / "model.safetensors", "name the folder")
    refuses(TINY / "qwen2" / "config.json", "not a GGUF file")


@pytest.mark.parametrize("shard", ["../outside", "{}/outside", "..", "", "a\0b", 7])
def test_a_shard_cannot_leave_its_folder(refuses, tmp_path, shard):
    folder = copy_folder("llama", tmp_path)
    (tmp_path / "outside").write_bytes((TINY / "qwen2" / "model.safetensors").read_bytes())
    edit_json(folder / INDEX, weight_map={NORM: shard.format(tmp_path) if shard != 7 else shard})
    refuses(folder, "is not a file in its folder", folder / INDEX)


def test_shards_must_agree_with_their_index(refuses, tmp_path):
    folder = copy_folder("llama", tmp_path)
    shards = json.loads((folder / INDEX).read_text())["weight_map"]
    edit_json(folder / INDEX, weight_map=shards | {"lm_head.bias": shards[NORM]})
    refuses(folder, "lm_head.bias is not in its shard")
    other = next(shard for shard in shards.values() if shard != shards[NORM])
    add_safetensor(folder / other, NORM, np.ones(64))
    refuses(folder, f"{NORM} is stored twice")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"dtype": "F8_E4M3"}, 'type "F8_E4M3", which is not supported'),
        ({"shape": [2**32, 2**32]}, "a side must be"),
        ({"shape": [-96]}, "a side must be"),
        ({"shape": [0]}, "a side must be"),
        ({"shape": [2, 2, 24]}, "3 dimensions"),
        ({"shape": [95]}, "do not span"),
        ({"shape": None}, "lacks a shape"),
        ({"data_offsets": [0, 192]}, "overlap"),
        ({"data_offsets": [10**9, 10**9 + 192]}, "cut off"),
        ({"data_offsets": [-192, 0]}, "out of range"),
    ],
)
def test_bad_safetensors_entry(refuses, tmp_path, changes, words):
    path = copy_folder("qwen2", tmp_path) / "model.safetensors"
    header, data = split_safetensors(path)
    header[NORM] |= changes
    join_safetensors(path, header, data)
    refuses(path.parent, words, path)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("score.weight", "score.weight is not part of a qwen2 model"),
        ("model.layers.01.input_layernorm.weight", "is not part of"),
        ("model.layers.2.input_layernorm.weight", "beyond the model's 2 layers"),
        ("model.layers.0.input_layernorm.weight", "192 bytes belong to no tensor"),
    ],
)
def test_stray_or_repeated_safetensors_name(refuses, tmp_path, name, words):
    path = copy_folder("qwen2", tmp_path) / "model.safetensors"
    header, data = split_safetensors(path)
    join_safetensors(path, json.dumps(header).replace(NORM, name), data)
    refuses(path.parent, words, path)


def test_an_untied_model_needs_its_head(refuses, tmp_path):
    refuses(copy_folder("qwen2", tmp_path, tie_word_embeddings=False), "lm_head.weight is missing")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"split.count": 3}, "split GGUF"),
        ({"general.alignment": 24}, "general.alignment"),
        ({"general.sampling.temp": -1.0}, "general.sampling.temp is -1"),
        ({"tokenizer.chat_template": 1}, "tokenizer.chat_template must be a string"),
        ({"nested": [[1]]}, "arrays of arrays"),
        ({"llama.expert_count": 8}, "llama.expert_count"),
        ({"llama.block_count": None}, "llama.block_count is missing"),
        ({"llama.attention.head_count": [4, 2]}, "head_count must be one finite number"),
        ({"llama.attention.causal": False}, "attention.causal"),
        ({"llama.attention.sliding_window": 64}, "sliding-window"),
        ({"llama.attention.value_length": 8}, "value_length other than 16"),
        ({"llama.attention.layer_norm_rms_epsilon": math.nan}, "finite"),
        ({"llama.rope.dimension_count": 8}, "dimension_count other than 16"),
        ({"llama.rope.freq_base": 0.0}, "freq_base is 0"),
        ({"llama.rope.scaling.type": "longrope"}, '"longrope" is not supported'),
    ],
)
def test_bad_gguf_metadata(refuses, tmp_path, keys, words):
    refuses(write_gguf(tmp_path / "m.gguf", keys), words)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("output.weight", (np.zeros((2, 66), np.uint8), TYPES.TQ2_0), "type TQ2_0"),
        ("output.weight", np.ones((2, 2, 2), np.float32), "3 dimensions"),
        ("blk.0.ssm_a", MATRIX, "not part of a llama model"),
        ("blk.0.attn_q.weight", MATRIX[:15], "whole number of heads"),
        ("rope_freqs.weight", MATRIX[0], "must be 8 F32 values"),
        ("rope_freqs.weight", np.zeros(8, np.float32), "cannot divide"),
    ],
)
def test_bad_gguf_tensor(refuses, tmp_path, name, value, words):
    refuses(write_gguf(tmp_path / "m.gguf", tensors={name: value}), words)


def test_unknown_gguf_architecture(refuses, tmp_path):
    refuses(write_gguf(tmp_path / "m.gguf", architecture="mamba"), '"mamba" is not supported')


# After a matrix's name come its rank (4 bytes), columns (8), rows (8), type (4) and offset (8).
UP = b"blk.1.ffn_up.weight"


@pytest.mark.parametrize(
    ("after", "skip", "patch", "words"),
    [
        (b"GGUF", 0, struct.pack("<I", 1), "version 1"),
        (b"GGUF", 0, struct.pack(">I", 3), "big-endian"),
        (b"GGUF", 4, struct.pack("<Q", 2**60), "tensors; the limit"),
        (b"GGUF", 12, struct.pack("<Q", 2**60), "keys; the limit"),
        (b"GGUF", 20, struct.pack("<Q", 2**64 - 1), "past the end"),
        (b"general.architecture", 0, struct.pack("<I", 13), "unknown value type 13"),
        (b"tokenizer.ggml.tokens", 8, struct.pack("<Q", 2**61 + 1), "ggml.tokens: cut off"),
        (b"tokenizer.ggml.token_type", 8, struct.pack("<Q", 2**62), "token_type: cut off"),
        (b"tokenizer.ggml.bos", -3, b"e", "eos_token_id is stored twice"),
        (UP, -15, b"0", "blk.0.ffn_up.weight is stored twice"),
        (UP, -15, b"\x1b", "not printable"),
        (UP, 0, struct.pack("<I", 2**32 - 1), "past the end"),
        (UP, 4, struct.pack("<QQ", 2**32, 2**32), "a side must be"),
        (UP, 20, struct.pack("<I", 12), "not whole Q4_K blocks"),
        (UP, 20, struct.pack("<I", 999), "unknown type 999"),
        (UP, 24, struct.pack("<Q", 0), "overlap"),
        (UP, 24, struct.pack("<Q", 7), "not aligned"),
        (UP, 24, struct.pack("<Q", 2**40), "cut off"),
        (UP, 24, struct.pack("<Q", 2**64 - 32), "out of range"),
    ],
)
def test_corrupt_gguf_header(refuses, tmp_path, after, skip, patch, words):
    whole = (TINY / "llama.gguf").read_bytes()
    at = whole.index(after) + len(after) + skip
    (tmp_path / "m.gguf").write_bytes(whole[:at] + patch + whole[at + len(patch) :])
    refuses(tmp_path / "m.gguf", words)


def test_a_huge_gguf_header_is_refused_unread(refuses, tmp_path):
    with (tmp_path / "m.gguf").open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**27))
        file.truncate(2**28)
    refuses(tmp_path / "m.gguf", "limit of 128 MiB")


@pytest.fixture(params=["gguf", "folder"])
def victim(request, tmp_path):
    """What to open, the file to damage, its sound bytes, and the length of its header."""
    if request.param == "gguf":
        sound, path = TINY / "llama.gguf", tmp_path / "m.gguf"
        return path, path, sound.read_bytes(), int(gguf.GGUFReader(sound).data_offset)
    path = copy_folder("qwen2", tmp_path) / "model.safetensors"
    whole = path.read_bytes()
    return path.parent, path, whole, 8 + int.from_bytes(whole[:8], "little")


def test_cut_off_files(refuses, victim):
    model, path, whole, header = victim
    for length in [1, 7, 8, 23, *range(24, header, header // 25), header, len(whole) - 1]:
        path.write_bytes(whole[:length])
        refuses(model, "cut off", path)


@pytest.mark.slow
def test_mutated_headers_load_or_are_refused_by_name(reader, victim):
    model, path, whole, header = victim
    chance = random.Random(1)
    refusals = 0
    for _ in range(150):
        damaged = bytearray(whole)
        # Both ends of the header: in a GGUF the middle is the vocabulary's text.
        for at in chance.sample([*range(1000), *range(header - 1500, header)], 2):
            damaged[at] = chance.choice([0, 1, 255, chance.randrange(256), *b"09-"])
        path.write_bytes(damaged)
        done = reader.run(model, dump=True)
        assert done.returncode == 0 or str(model) in done.stdout
        refusals += done.returncode == REFUSED
    assert refusals > 50


def test_bad_requests_to_quantise(reader, refuses, tmp_path):
    known = "(known: f32, q8_0, q6_k, q5_k, q4_k, q4_0)"
    assert f'"q3_k" {known}' in reader.refusal(TINY / "llama", "q3_k")
    blocks = {"output.weight": (gguf.quantize(MATRIX, TYPES.Q8_0), TYPES.Q8_0)}
    refuses(write_gguf(tmp_path / "a.gguf", tensors=blocks), "already quantised", quant="q4_0")
    broken = {"output.weight": MATRIX * np.float32("nan")}
    refuses(write_gguf(tmp_path / "b.gguf", tensors=broken), "weight holds NaN", quant="q4_0")
