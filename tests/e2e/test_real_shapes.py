"""The settings and the special tokens of the real 27-35B models, without their weights."""

import json

import numpy as np
import pytest
from family_files import MODELS, copy_model, edit_safetensors
from model_files import Reader
from repository import ROOT
from templates import CONVERSATIONS, chat_oracle, run_cases
from tokenizer_support import gguf_fields, sentencepiece, sentencepiece_model, write_gguf
from transformers import AutoConfig, PreTrainedTokenizerFast

SHARED = ROOT.parent / "shared" / "reference" / "data"

QWEN = {"head_size": 256, "context": 262144, "vocabulary": 248320, "stop_tokens": [248044]}
DENSE = QWEN | {"architecture": "qwen35", "hidden": 5120, "feed_forward": 17408, "heads": 24}
DENSE |= {"kv_heads": 4, "layer_kinds": "RRRA" * 16, "recurrent": [16, 48, 128, 128, 4]}
MOE = QWEN | {"architecture": "qwen35moe", "hidden": 2048, "heads": 16, "kv_heads": 2}
MOE |= {"layer_kinds": "RRRA" * 10, "recurrent": [16, 32, 128, 128, 4]}
MOE |= {"experts": [256, 8, 512, 512]}


@pytest.fixture
def describe(drivers, tmp_path):
    def run(config):
        folder = copy_model(MODELS / "muse", tmp_path)
        (folder / "config.json").write_text(config)
        edit_safetensors(folder, dict.clear)
        return Reader(drivers, tmp_path).describe(folder)

    return run


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("qwen3.8-27b", DENSE),
        ("qwen3.5-35b-a3b", MOE),
        ("minicpm-v-4.7-35b-a3b", MOE | {"vocabulary": 248144, "stop_tokens": []}),
    ],
)
def test_released_configs(describe, name, numbers):
    path = SHARED / f"{name}.config.json"
    if not path.is_file():
        pytest.skip("../shared does not hold the released config")
    found = describe(path.read_text())
    assert {key: found[key] for key in numbers} == numbers
    assert np.allclose(found["frequencies"], 1e7 ** -(np.arange(32) / 32), rtol=1e-6, atol=0)


def test_muse_glimmer_as_transformers_has_it(describe):
    found = describe(AutoConfig.for_model("muse_glimmer").to_json_string(use_diff=False))
    numbers = {"hidden": 6656, "feed_forward": 19968, "heads": 32, "kv_heads": 2, "head_size": 128}
    numbers |= {"layer_kinds": "SSSA" * 13, "window": 2048, "vocabulary": 202048}
    numbers |= {"post_norm_epsilon": 1e-8, "logit_scale": 0.196116, "logit_cap": 20}
    assert {key: found[key] for key in numbers} == numbers
    assert found["stop_tokens"] == [200001]


def test_nanbeige_gguf_chats_with_the_tokens_of_transformers(drivers, tmp_path):
    """Its GGUFs ask for a BOS and for a space prefix, and a chat prompt must get neither."""
    vocab = dict(sentencepiece_model()[0])
    cuts = ((token[:i], token[i:]) for token in list(vocab)[259:] for i in range(1, len(token)))
    merges = [(left, right) for left, right in cuts if left in vocab and right in vocab]
    vocab |= {f"\U000f0000{i}": i for i in range(len(vocab), 166100)}
    tokenizer = sentencepiece("mistral", (vocab, merges))
    assert tokenizer.token_to_id("<|im_start|>") == 166100
    fields = gguf_fields(tokenizer, model="llama", merges=None, bos_token_id=166100)
    fields |= {"scores": [-1000.0] * len(fields["tokens"])}
    path = write_gguf(tmp_path, fields | {"add_bos_token": True, "add_space_prefix": True})
    template = json.loads((MODELS / "nanbeige/tokenizer_config.json").read_text())["chat_template"]
    case = CONVERSATIONS[0] | {"template": template, "encode": True}
    expected = chat_oracle(PreTrainedTokenizerFast(tokenizer_object=tokenizer), case, tokenize=True)
    assert expected[0] == 166100 != expected[1]
    assert run_cases(drivers, [case], path)[0]["tokens"] == expected
