"""/v1/embeddings through the openai SDK, against sentence-transformers' vectors."""

import base64
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from hub_mock import (
    REPO,
    hub_fixture,  # noqa: F401
    user_fixture,  # noqa: F401
)
from repository import ROOT
from safetensors.numpy import load_file, save_file
from serving import HELLO, PATIENCE, Server, error_of
from tokenizers import Tokenizer

DATA = ROOT / "tests" / "data" / "embedders"
BERT, CHAT = DATA / "bert", DATA.parent / "tiny" / "qwen2"
TEXTS = json.loads((DATA / "texts.json").read_text(encoding="utf-8"))
GOLDEN = np.load(DATA / "bert.npz")
ROUTE = "/v1/embeddings"
CLS, SEP = Tokenizer.from_file(str(BERT / "tokenizer.json")).encode("").ids[:2]
LONGEST = [CLS, *[7] * 598, SEP]


def alone(program, model, *options):
    return Server(program, None, "--embed-model", model, *options)


def embed(server, inputs, dimensions=openai.omit, **extensions):
    reply = server.client.embeddings.create(
        model="any",
        input=inputs,
        dimensions=dimensions,
        encoding_format="float",
        extra_body=extensions,
    )
    assert [item.index for item in reply.data] == list(range(len(reply.data)))
    return np.array([item.embedding for item in reply.data], np.float32)


def unit(vectors):
    vectors = vectors.astype(np.float64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def changed(tmp_path, name, change):
    """A copy of the tiny model in which a JSON file has other values."""
    folder = shutil.copytree(BERT, tmp_path / "model")
    old = json.loads((folder / name).read_text())
    (folder / name).write_text(json.dumps(old + change if isinstance(old, list) else old | change))
    return folder


def refusal(bough, *options):
    command = [bough, "serve", "--port", "0", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def server(bough):
    with alone(bough, BERT) as running:
        yield running


@pytest.fixture(scope="module")
def tokenizer():
    oracle = Tokenizer.from_file(str(BERT / "tokenizer.json"))
    oracle.no_padding()
    oracle.no_truncation()
    return oracle


# ---- Against sentence-transformers ----


@pytest.mark.usefixtures("minilm")
@pytest.mark.parametrize(("quant", "least"), [("", 0.9999), (":q8_0", 0.999)])
def test_minilm(release, quant, least):
    with alone(release, f"sentence-transformers/all-MiniLM-L6-v2{quant}", "-t", 2) as running:
        assert "384 dimensions, mean pooling, up to 256 tokens" in running.log
        ours = embed(running, TEXTS, truncate=True)
    cosines = (ours * unit(np.load(DATA / "minilm.npz")["vectors"])).sum(axis=1)
    assert cosines.min() >= least
    assert np.allclose(np.linalg.norm(ours, axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("mode", ["cls", "mean", "max", "lasttoken"])
def test_pooling_is_as_the_folder_declares(bough, tmp_path, mode):
    with alone(
        bough, changed(tmp_path, "1_Pooling/config.json", {"pooling_mode": mode})
    ) as running:
        ours = embed(running, TEXTS, truncate=True, normalize=False)
    np.testing.assert_allclose(ours, GOLDEN[mode], atol=5e-5)


def test_on_vulkan(bough, use_lavapipe):
    use_lavapipe()
    with alone(bough, BERT, "--device", "vulkan:0") as running:
        assert "vulkan:0" in running.log
        ours = embed(running, TEXTS, truncate=True)
        assert ours[1].tobytes() == embed(running, TEXTS[1], truncate=True).tobytes()
    np.testing.assert_allclose(ours, unit(GOLDEN["cls"]), atol=1e-5)


def test_gguf_gives_the_bits_of_its_folder(bough, server):
    with alone(bough, DATA / "bert.gguf") as running:
        ours = embed(running, TEXTS, truncate=True)
    np.testing.assert_allclose(ours, unit(GOLDEN["cls"]), atol=1e-5)
    assert ours.tobytes() == embed(server, TEXTS, truncate=True).tobytes()


def test_a_plain_bert_with_old_names_takes_the_mean(bough, tmp_path):
    folder = changed(tmp_path, "config.json", {"architectures": ["BertForMaskedLM"]})
    (folder / "modules.json").unlink()
    tensors = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in load_file(folder / "model.safetensors").items()
    }
    tensors["cls.predictions.bias"] = np.zeros(3, np.float32)
    tensors["bert.embeddings.position_ids"] = np.arange(600)[None]
    save_file(tensors, folder / "model.safetensors")
    with alone(bough, folder) as running:
        np.testing.assert_allclose(embed(running, TEXTS[:3]), unit(GOLDEN["mean"][:3]), atol=1e-5)


# ---- The API ----


def test_the_sdk_by_default_asks_for_base64(bough, server, tokenizer):
    # Strict validation would refuse the strings before the SDK decodes them.
    client = openai.OpenAI(
        base_url=f"{server.url}/v1",
        api_key="any",
        http_client=openai.DefaultHttpxClient(trust_env=False),
    )
    with client:
        reply = client.embeddings.create(model="any", input=TEXTS[:4])
    assert [item.embedding for item in reply.data] == embed(server, TEXTS[:4]).tolist()
    count = sum(len(tokenizer.encode(text).ids) for text in TEXTS[:4])
    assert (reply.model, reply.usage.prompt_tokens, reply.usage.total_tokens) == (
        "bert",
        count,
        count,
    )
    raw = server.post(ROUTE, input=TEXTS[0], encoding_format="base64", dimensions=5)
    decoded = base64.b64decode(raw["data"][0]["embedding"], validate=True)
    assert decoded == embed(server, TEXTS[0], 5).astype("<f4").tobytes()


def test_tokens_stand_for_their_text(server, tokenizer):
    lists = [tokenizer.encode(text).ids for text in TEXTS]
    assert embed(server, lists[2]).tobytes() == embed(server, TEXTS[2]).tobytes()
    assert (
        embed(server, lists, truncate=True).tobytes()
        == embed(server, TEXTS, truncate=True).tobytes()
    )
    assert server.post("/tokenize", content=TEXTS[2], add_special=True)["tokens"] == lists[2]


def test_fewer_dimensions_are_normalised_again(server):
    np.testing.assert_allclose(
        embed(server, TEXTS[:3], 10), unit(GOLDEN["cls"][:3, :10]), atol=5e-5
    )


def test_too_long_an_input_is_refused_unless_it_may_be_cut(server, tokenizer):
    error = error_of(server.request("POST", ROUTE, {"input": ["fine", TEXTS[-1]]}), 400)
    count = len(tokenizer.encode(TEXTS[-1]).ids)
    assert error["code"] == "context_length_exceeded"
    assert f"input[1]: it has {count} tokens, but this model takes at most 600" in error["message"]
    assert server.post(ROUTE, input=TEXTS[-1], truncate=True)["usage"]["prompt_tokens"] == 600
    assert server.post(ROUTE, input=LONGEST)["usage"]["prompt_tokens"] == 600
    error = error_of(server.request("POST", ROUTE, {"input": [CLS, *LONGEST]}), 400)
    assert error["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "'input' is required"),
        ({"input": []}, "'input' is an empty array"),
        ({"input": [[CLS, SEP], []]}, "'input[1]' is an empty array"),
        ({"input": 3}, "'input' must be a string or an array"),
        ({"input": ["a", None]}, "'input[1]' must be a string or an array"),
        ({"input": [CLS, "a", SEP]}, "'input[1]' must be a token id"),
        ({"input": [[CLS, 10**6, SEP]]}, "'input[0][1]' must be a token id"),
        ({"input": [CLS, 7]}, "'input' holds token ids without this model's markers"),
        ({"input": ["a", [7, SEP]]}, "'input[1]' holds token ids without this model's markers"),
        ({"input": ["a"] * 2049}, "the limit is 2048"),
        ({"input": "a", "dimensions": 65}, "'dimensions' must be an integer from 1 to 64"),
        ({"input": "a", "encoding_format": "int8"}, '"float" or "base64"'),
        ({"input": "a", "truncate": "END"}, "'truncate' must be true or false"),
    ],
)
def test_bad_requests(server, body, words):
    assert words in error_of(server.request("POST", ROUTE, json.dumps(body)), 400)["message"]


def test_a_server_with_only_an_embedder(server):
    (model,) = server.client.models.list().data
    assert (model.id, model.meta["n_ctx"], model.meta["n_embd"]) == ("bert", 600, 64)
    assert server.request("GET", "/health").status == 200
    assert b"\nbough_embedded_tokens_total " in server.request("GET", "/metrics").data
    chat = server.request("POST", "/v1/chat/completions", {"messages": HELLO})
    assert "only an embedding model" in error_of(chat, 400)["message"]


def test_a_client_that_leaves_is_not_served_further(server):
    start = len(server.log)
    server.begin("POST", ROUTE, {"input": [LONGEST] * 1000}).close()
    line = server.wait_for(f"POST {ROUTE}.*", start)[0]
    assert "embedded" not in line
    np.testing.assert_allclose(embed(server, TEXTS[0]), unit(GOLDEN["cls"][:1]), atol=1e-5)


def test_beside_a_chat_model_nothing_changes(bough, server):
    def chat(running):
        body = {"messages": HELLO, "temperature": 0, "max_tokens": 100, "ignore_eos": True}
        return running.post("/v1/chat/completions", **body)["choices"]

    with Server(bough, CHAT) as plain:
        wanted = chat(plain)
        assert (
            "--embed-model"
            in error_of(plain.request("POST", ROUTE, {"input": "a"}), 400)["message"]
        )
    with Server(bough, CHAT, "--embed-model", BERT, "-t", 2) as both, ThreadPoolExecutor(6) as pool:
        assert [model.id for model in both.client.models.list()] == ["qwen2", "bert"]
        assert "encoders " in both.log
        replies = [pool.submit(chat, both) for _ in range(2)]
        vectors = list(pool.map(lambda text: embed(both, text, truncate=True), TEXTS))
        assert [reply.result() for reply in replies] == [wanted, wanted]
    assert np.concatenate(vectors).tobytes() == embed(server, TEXTS, truncate=True).tobytes()


# ---- Loading ----


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("config.json", {"hidden_act": "relu"}, 'hidden_act "relu" is not supported'),
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("config.json", {"architectures": ["BertForSequenceClassification"]}, "not an embedding"),
        ("config.json", {"num_attention_heads": 6}, "do not divide a hidden size of 64"),
        ("config.json", {"max_position_embeddings": 601}, "position_embd.weight is 600 x 64"),
        ("config.json", {"num_hidden_layers": 3}, "blk.2.attn_q.weight is missing"),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "mean"]}, "must be one of mean"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "must be one of mean"),
        ("modules.json", [{"type": "models.Dense"}], '"models.Dense" is not supported'),
        ("modules.json", [{"type": "a.Pooling", "path": "../x"}], "is not a folder beside it"),
        ("sentence_bert_config.json", {"max_seq_length": 0}, "max_seq_length is 0"),
    ],
)
def test_what_would_give_other_vectors_is_refused(bough, tmp_path, name, change, words):
    assert words in refusal(bough, "--embed-model", changed(tmp_path, name, change))


def test_each_kind_of_model_has_its_own_option(bough):
    assert "serve it with --embed-model" in refusal(bough, "-m", BERT)
    assert "need a BERT model, and this one is qwen2" in refusal(bough, "--embed-model", CHAT)
    assert "is allowed" in refusal(bough, "--embed-model", BERT, "--max-memory", "100K")


def test_pull_fetches_the_pooling(hub, user):
    files = {str(p.relative_to(BERT)): p.read_bytes() for p in BERT.rglob("*") if p.is_file()}
    hub.publish(files | {"onnx/model.onnx": b"no"})
    folder = user.pull()
    for name in ("modules.json", "sentence_bert_config.json", "1_Pooling/config.json"):
        assert (folder / name).read_bytes() == files[name]
    assert "onnx/model.onnx" not in hub.fetched()
    assert list(user.listed()) == [REPO]
