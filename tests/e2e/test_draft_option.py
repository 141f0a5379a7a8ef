"""`--draft`: finding a drafter, going without the catalog's, and reporting what it gained."""

import json
import math
import os
import re
import shutil

import pytest
from hub_mock import (
    REPO,
    TINY,
    ggufs,
    hub_fixture,  # noqa: F401
    user_fixture,  # noqa: F401
)
from model_files import edit_json, join_safetensors
from serving import HELLO, Server

MODEL, DRAFTER = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
BRIEF = ["-t", "1", "--temperature", "0", "--max-tokens", "8", "Hi"]
WITHOUT = "warning: continuing without the catalog's drafter: "


def started(bough, user, *options, model="smollm2", **env):
    """The drafter that the server names, and its warnings."""
    with Server(bough, model, *options, env=user.env | env) as server:
        server.post("/v1/chat/completions", messages=HELLO, max_tokens=2)
    return re.search("^draft +(.*)", server.log, re.M)[1], re.findall("warning.*", server.log)


def chat_model():
    return {path.name: path.read_bytes() for path in TINY.iterdir()}


def with_other_tokens():
    files = chat_model()
    tokenizer = json.loads(files["tokenizer.json"])
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    return files | {"tokenizer.json": json.dumps(tokenizer).encode()}


def write_huge_model(folder):
    """A terabyte of weights, as a file of holes."""
    shutil.copytree(TINY, folder)
    wide, narrow, rows = 1 << 18, 32, 1 << 21
    shapes = {"embed_tokens": [rows, wide], "norm": [wide]}
    layer = {f"{name}_layernorm": [wide] for name in ("input", "post_attention")}
    layer |= {f"self_attn.{name}_norm": [narrow] for name in "qk"}
    layer |= {f"self_attn.{name}_proj": [narrow, wide] for name in "qkv"}
    layer |= {f"mlp.{name}_proj": [narrow, wide] for name in ("gate", "up")}
    layer |= {name: [wide, narrow] for name in ("self_attn.o_proj", "mlp.down_proj")}
    header, end = {}, 0
    for name, shape in (shapes | {f"layers.0.{k}": v for k, v in layer.items()}).items():
        span = [end, end := end + 2 * math.prod(shape)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": span}
    weights = folder / "model.safetensors"
    join_safetensors(weights, header, b"")
    os.truncate(weights, weights.stat().st_size + end)
    edit_json(
        folder / "config.json",
        **dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1),
        **dict.fromkeys(["head_dim", "intermediate_size"], narrow),
        hidden_size=wide,
        vocab_size=rows,
        tie_word_embeddings=True,
        layer_types=["full_attention"],
    )


@pytest.fixture
def pair(hub):
    hub.publish(chat_model(), MODEL)
    hub.publish(chat_model(), DRAFTER)


@pytest.mark.usefixtures("pair")
def test_an_alias_comes_with_its_drafter(bough, hub, user):
    user.run("run", "-m", "smollm2", *BRIEF)
    listed = user.listed()
    assert "alias smollm2" in listed[MODEL] and "drafter of smollm2" in listed[DRAFTER]
    hub.requests.clear()
    assert started(bough, user) == (f"{DRAFTER} (model) and lookup", [])
    assert not hub.requests


@pytest.mark.usefixtures("pair")
def test_what_needs_no_drafter_fetches_none(bough, hub, user):
    for choice in ("off", "lookup"):
        assert started(bough, user, "--draft", choice) == (choice, [])
        user.run("rm", MODEL)
    (user.work / "text").write_text("One, two, three. " * 20)
    user.run("perplexity", "-m", "smollm2", "-c", "16", "text")
    assert not [request for request in hub.requests if DRAFTER in request.path]
    assert started(bough, user, model=TINY) == ("lookup", [])


@pytest.mark.usefixtures("pair")
def test_pull_takes_the_drafter_along_and_rm_leaves_it(user):
    assert "1.7B" in str(user.pull("smollm2"))
    user.run("rm", MODEL)
    assert f"bough rm {DRAFTER}" in user.said and list(user.listed()) == [DRAFTER]


def test_rm_mentions_the_drafter_with_the_last_quantisation(hub, user):
    drafter = "z-lab/Qwen3.5-4B-DFlash"
    hub.publish(ggufs("q-Q4_K_M.gguf", "q-Q8_0.gguf"), "unsloth/Qwen3.5-4B-GGUF")
    hub.publish(chat_model(), drafter)
    for quant in ("Q4_K_M", "Q8_0"):
        user.pull(f"qwen3.5-4b:{quant}")
    user.run("rm", "qwen3.5-4b:Q8_0")
    assert drafter not in user.said
    user.run("rm", "qwen3.5-4b:Q4_K_M")
    assert f"bough rm {drafter}" in user.said and list(user.listed()) == [drafter]


def test_a_drafter_that_cannot_be_had_is_asked_for_once(bough, hub, user):
    hub.publish(chat_model(), MODEL)
    kind, [warning] = started(bough, user)
    assert kind == "lookup" and warning.startswith(f"{WITHOUT}{DRAFTER}: the repository does not")
    hub.requests.clear()
    for env in ({}, {"HF_HUB_OFFLINE": "1"}):
        advice = f"{WITHOUT}bough pull {DRAFTER} downloads it"
        assert started(bough, user, **env) == ("lookup", [advice])
    assert not hub.requests
    user.pull("smollm2")
    assert f"warning: the drafter was not downloaded: {DRAFTER}" in user.said


def test_a_drafter_with_other_tokens(bough, hub, user):
    hub.publish(chat_model(), MODEL)
    hub.publish(with_other_tokens(), DRAFTER)
    kind, [warning] = started(bough, user)
    assert kind == "lookup" and warning.startswith(WITHOUT) and "tokenizer" in warning
    assert "tokenizer" in user.fails("run", "-m", "smollm2", "--draft", DRAFTER, *BRIEF)


def test_a_drafter_that_does_not_fit_in_memory(bough, hub, user):
    hub.publish(chat_model(), MODEL)
    cached = user.cache / f"models--{DRAFTER.replace('/', '--')}"
    write_huge_model(cached / "snapshots" / ("0" * 40))
    kind, [warning] = started(bough, user)
    assert kind == "lookup" and re.fullmatch(f"{WITHOUT}.* of memory, but only .* is free", warning)
    assert re.search(
        r"\n  weights +\d+ GB", user.fails("run", "-m", "smollm2", "--draft", DRAFTER, *BRIEF)
    )


def test_a_fault_of_the_model_is_not_blamed_on_the_drafter(pair, user):
    assert "outside this model's range" in user.fails("run", "-m", "smollm2", "-c", "99999", *BRIEF)
    assert "warning" not in user.said


@pytest.mark.usefixtures("pair")
def test_a_named_drafter(bough, hub, user):
    hub.publish({"m-Q8_0.gguf": TINY.with_suffix(".gguf").read_bytes()})
    assert started(bough, user, "-md", f"{REPO}:q8_0") == (f"{REPO}:q8_0 (model) and lookup", [])
    assert started(bough, user, "--draft", TINY) == ("qwen3 (model) and lookup", [])
    assert not [request for request in hub.requests if DRAFTER in request.path]
    _, [warning] = started(bough, user, "--draft", f"{DRAFTER}:q8_0")
    assert ":QUANT is ignored" in warning


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize(
    ("name", "cause"), [("lokup", "no such file"), (REPO, "the repository does not")]
)
def test_a_missing_named_drafter_is_refused_before_the_model_is_fetched(hub, user, name, cause):
    message = user.fails("run", "-m", "smollm2", "--draft", name, *BRIEF)
    assert "--draft takes auto, off, lookup, mtp or a model" in message and cause in message
    assert not hub.fetched()


def test_a_gguf_drafter_beside_a_model(hub, user):
    hub.publish(ggufs("m-Q8_0.gguf", "dflash-m-Q8_0.gguf", "dflash-m-Q4_K_M.gguf"))
    for quant, name in [
        ("", "dflash-m-Q4_K_M.gguf"),
        (":Q8_0", "dflash-m-Q8_0.gguf"),
        (":m-Q8_0.gguf", "m-Q8_0.gguf"),
    ]:
        assert name in user.fails("run", "-m", TINY, "--draft", REPO + quant, *BRIEF)
        assert hub.fetched()[-1] == name
    user.run("rm", f"{REPO}:Q8_0")
    assert list(user.listed()) == [f"{REPO}:dflash-m-Q4_K_M.gguf", f"{REPO}:dflash-m-Q8_0.gguf"]
    user.run("rm", f"{REPO}:dflash-m-Q8_0.gguf")
    assert user.resolve()["path"].endswith("/m-Q8_0.gguf")
    assert user.pull(f"{REPO}:dflash-m-Q8_0.gguf").name == "dflash-m-Q8_0.gguf"


def test_replies_report_their_drafts(bough):
    """A reply that copies its prompt is one that prompt lookup drafts."""
    body = {"prompt": [50] * 40, "logit_bias": {"50": 100}, "max_tokens": 40}
    with Server(bough, TINY) as server:
        whole = server.post("/v1/completions", **body)["timings"]
        streamed = server.events("/v1/completions", **body)[-1]["timings"]
    for timings in (whole, streamed):
        assert 0 < timings["draft_n_accepted"] <= min(timings["draft_n"], 39)
    with Server(bough, TINY, "--draft", "off") as server:
        assert not server.post("/v1/completions", **body)["timings"].keys() & {"draft_n"}


def test_a_stream_says_on_request_which_tokens_were_drafted(bough):
    body = {"prompt": [50] * 40, "logit_bias": {"50": 100}, "max_tokens": 40, "logprobs": 0}
    with Server(bough, TINY) as server:
        *tokens, last = server.events("/v1/completions", return_drafted=True, **body)
        assert not any("drafted" in one for one in server.events("/v1/completions", **body))
    marks = [one.get("drafted", False) for one in tokens]
    assert len(marks) == 40 and not marks[0]
    assert sum(marks) == last["timings"]["draft_n_accepted"] > 0


def test_run_shows_acceptance(user):
    options = ["-m", TINY, "-t", "1", "--temperature", "0", "--max-tokens", "60", "Hi"]
    plain = user.run("run", "--draft", "off", *options)
    assert "drafts" not in user.said
    assert user.run("run", "--draft", TINY, *options) == plain
    shown = re.search(r"tokens/s; drafts: (\d+) of (\d+) accepted, ([\d.]+) tokens/pass", user.said)
    assert int(shown[1]) <= int(shown[2])
    assert float(shown[3]) == pytest.approx(59 / (59 - int(shown[1])), abs=0.05)


def test_calibration_is_kept_for_each_drafter(bough, tmp_path):
    def records(*options):
        env = os.environ | {"BOUGH_HOME": str(tmp_path)}
        with Server(bough, TINY, *options, env=env) as server:
            server.post("/v1/completions", prompt="a b a b", max_tokens=6, ignore_eos=True)
        return len(list(tmp_path.glob("tuning/drafting-*")))

    assert records("--draft", "off") == 0
    assert records() == records() == 1
    assert records("--draft", TINY) == 2
