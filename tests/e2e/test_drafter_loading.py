"""MTP heads and block drafters through the program: choosing, preparing and refusing them."""

import math
import random
import re
import shutil
import struct

import gguf
import numpy as np
import pytest
from drafter_files import DATA, DRAFTERS, golden, pair, refusal, run_driver
from family_files import copy_model, edit_safetensors
from hub_mock import REPO, hub_fixture, user_fixture  # noqa: F401
from model_files import REFUSED, add_safetensor
from serving import Server

BRIEF = ["-t", "1", "--temperature", "0", "--max-tokens", "24", "Hi"]


def served(bough, model, *options):
    """The server's line about drafting, its warnings and a seeded reply."""
    with Server(bough, model, *options) as server:
        reply = server.post("/v1/completions", prompt=[5, 6, 7], max_tokens=24, seed=1)
    line = re.search("^draft +(.*)", server.log, re.M)[1]
    return line, re.findall("warning.*", server.log), reply["choices"][0]["text"]


@pytest.mark.parametrize("name", ["mtp", "mtp-experts.gguf"])
def test_auto_takes_the_mtp_head(bough, name):
    *_, plain = served(bough, DRAFTERS / name, "--draft", "off")
    assert served(bough, DRAFTERS / name) == ("mtp and lookup", [], plain)


def test_serve_with_a_block_drafter(bough):
    model, drafter = pair("dflash2", ".gguf")
    *_, plain = served(bough, model, "--draft", "off")
    line, warnings, reply = served(bough, model, "--draft", drafter)
    assert "(dflash2) and lookup" in line and not warnings and reply == plain


@pytest.mark.parametrize("name", ["mtp", "dspark"])
def test_the_drafter_gets_a_quantised_copy_too(user, name):
    model, drafter = pair(name)
    command, home = ["run", "-m", model, "--quant", "q8_0", *BRIEF], user.home / "bough"
    plain = user.run(*command, "--draft", "off", BOUGH_HOME=home)
    [first] = (home / "prepared").iterdir()
    assert user.run(*command, "--draft", drafter, BOUGH_HOME=home) == plain
    written = {path: path.stat().st_mtime_ns for path in (home / "prepared").iterdir()}
    assert len(written) == 2 and first in written
    assert user.run(*command, "--draft", drafter, BOUGH_HOME=home) == plain
    assert {path: path.stat().st_mtime_ns for path in written} == written


@pytest.mark.parametrize("suffix", ["", ".gguf"])
def test_a_large_block_drafter_is_downloaded_without_a_tokenizer(hub, user, tmp_path, suffix):
    """The headers of a large download are checked first."""
    model, drafter = pair("dflash", suffix)
    if suffix:
        hub.publish({"dflash-BF16.gguf": drafter.read_bytes().ljust(34 << 20, b"\0")})
    else:
        drafter = copy_model(drafter, tmp_path)
        add_safetensor(
            drafter / "model.safetensors", "embed_tokens.weight", np.zeros((140_000, 64))
        )
        hub.publish({path.name: path.read_bytes() for path in drafter.iterdir()})
    plain = user.run("run", "-m", model, "--draft", "off", *BRIEF)
    assert user.run("run", "-m", model, "--draft", REPO, *BRIEF) == plain
    hub.requests.clear()
    assert user.run("run", "-m", model, "--draft", REPO, *BRIEF) == plain and not hub.requests
    [name] = user.listed()
    user.run("rm", name)
    assert user.pull(name).exists()


def test_a_damaged_head_costs_a_warning_unless_it_was_asked_for(bough, drivers, tmp_path):
    model = shutil.copytree(DRAFTERS / "mtp", tmp_path / "model")
    head = model / "model-00002-of-00002.safetensors"
    add_safetensor(head, "mtp.layers.0.mlp.up_proj.bias", golden("mtp")["scores"][0, 0])
    line, [warning], _ = served(bough, model)
    cause = "the MTP head: tensor blk.0.ffn_up.bias is 1 x 400"
    assert line == "lookup" and cause in warning
    assert cause in refusal(drivers, model, "mtp")


def test_no_head_and_no_model(drivers, user):
    assert "text has no MTP head" in refusal(drivers, DATA / "families" / "qwen35-text", "mtp")
    assert "cannot run alone" in user.fails("run", "-m", DRAFTERS / "dflash.gguf", *BRIEF)


def test_the_memory_budget_counts_the_drafter(user, tmp_path):
    """Keys and values of 2 layers x 32 heads x 512, in F16, are 131,072 bytes for each token."""
    model, drafter = pair("dspark")
    model = copy_model(model, tmp_path, max_position_embeddings=10_000_000)
    heads = {"num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 512}
    drafter = copy_model(drafter, tmp_path / "drafter", **heads)

    def widen(tensors):
        for name in (name for name in tensors if "self_attn" in name):
            shape = [512] if "norm" in name else [64, 16384] if "o_proj" in name else [16384, 64]
            tensors[name] |= {"shape": shape, "bytes": bytes(2 * math.prod(shape))}

    edit_safetensors(drafter, widen)
    message = user.fails("run", "-m", model, "-c", 10_000_000, "--draft", drafter, *BRIEF)
    assert re.search("KV cache +1.3 TB", message)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("dspark", {"hidden_size": 128}, "whose hidden size is 128, but this one's is 64"),
        ("dspark", {"vocab_size": 500}, "whose vocabulary size is 500, but this one's is 400"),
        ("dspark", {"num_target_layers": 36}, "whose number of layers is 36, but this one's is 2"),
        ("dspark", {"target_layer_ids": [0, 2]}, "output of layer 2, but the model's run from 0"),
        ("dspark", {"target_layer_ids": [0]}, "fc.weight is 64 x 128, but the config calls for"),
        ("dspark", {"target_layer_ids": []}, "target_layer_ids must list from 1 to 64 layers"),
        ("dspark", {"target_layer_ids": [0, "1"]}, "target_layer_ids[1] is not the number of"),
        ("dspark", {"mask_token_id": 400}, "its mask token is 400, but the model's ids run from"),
        ("dspark", {"block_size": None}, "block_size"),
        ("dspark", {"markov_head_type": "rnn"}, 'markov_head_type "rnn" is not supported'),
        ("dspark", {"markov_rank": 0}, "conf_proj.weight is 1 x 96"),
        ("dflash", {"rope_is_neox_style": False}, "rope_is_neox_style"),
        ("speculators", {"speculators_model_type": "eagle3"}, '"eagle3" is not supported'),
    ],
)
def test_a_drafter_that_does_not_fit(drivers, tmp_path, name, changes, cause):
    model, drafter = pair(name)
    message = refusal(drivers, model, copy_model(drafter, tmp_path, **changes))
    assert message.startswith(f"the drafter {tmp_path}") and cause in message


@pytest.mark.parametrize(
    ("shift", "cause"), [(400, "a token of its head is 400"), (-1, "no token")]
)
def test_a_reduced_vocabulary_outside_the_models(drivers, tmp_path, shift, cause):
    model, drafter = pair("speculators")
    drafter = copy_model(drafter, tmp_path)

    def spoil(tensors):
        tensors["d2t"]["bytes"] = struct.pack("<q", shift) + tensors["d2t"]["bytes"][8:]

    edit_safetensors(drafter, spoil)
    assert cause in refusal(drivers, model, drafter)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dflash2", "speculators"])
def test_mutated_settings_run_or_are_refused(drivers, tmp_path, name):
    model, drafter = pair(name, ".gguf")
    whole, path = drafter.read_bytes(), tmp_path / "drafter.gguf"
    fields = gguf.GGUFReader(drafter).fields
    sizes = [key for key, field in fields.items() if field.types == [gguf.GGUFValueType.UINT32]]
    chance, refusals = random.Random(1), 0
    for key in (key.encode() for key in sizes if key.startswith("dflash") or "mask" in key):
        at = whole.index(struct.pack("<Q", len(key)) + key) + 8 + len(key) + 4
        for value in chance.sample([0, 1, 2, 3, 32, 256, 1024, 2**24, 2**31], 4):
            path.write_bytes(whole[:at] + struct.pack("<I", value) + whole[at + 4 :])
            done = run_driver(drivers, model, path, range(80), [40], "-", 0)
            assert done.returncode in (0, REFUSED), (key, value, done.stderr)
            refusals += done.returncode == REFUSED
    assert refusals > 15
