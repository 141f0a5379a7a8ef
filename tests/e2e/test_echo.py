"""`echo` on /v1/completions, with the prompt's logprobs against transformers' logits."""

import numpy as np
import pytest
from model_files import TINY, copy_folder, edit_json
from serving import Server
from transformers import AutoTokenizer

PATH = "/v1/completions"
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the SDK, of /v1/completions


@pytest.fixture(scope="module")
def server(bough):
    with Server(bough, TINY / "qwen3", "-c", 256) as running:
        yield running


def test_prompt_logprobs_match_transformers(server):
    golden = np.load(TINY / "logits" / "qwen3.npz")
    tokens = golden["tokens"][:150].tolist()
    logits = golden["logits"].astype(np.float64)
    expected = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    known = len(AutoTokenizer.from_pretrained(TINY / "qwen3"))
    rows = {
        int(p) + 1: row for p, row in zip(golden["positions"], expected, strict=True) if p < 149
    }
    assert max(rows) > 64  # more than one pass

    server.post(PATH, prompt=tokens, max_tokens=1)  # what the cache has must still be scored
    reply = server.post(PATH, prompt=tokens, echo=True, logprobs=2, max_tokens=0)
    scores = reply["choices"][0]["logprobs"]
    assert len(scores["tokens"]) == 150 and reply["usage"]["completion_tokens"] == 0
    assert scores["token_logprobs"][0] is None and scores["top_logprobs"][0] is None
    for position, row in rows.items():
        assert scores["token_logprobs"][position] == pytest.approx(row[tokens[position]], abs=0.03)
        best = max(scores["top_logprobs"][position].values())
        assert best == pytest.approx(row[:known].max(), abs=0.03)


def test_the_reply_follows_the_prompt_streamed_or_not(server):
    prompt = "Né <|im_start|>😀 once"
    fields = {
        "prompt": prompt,
        "logprobs": 1,
        "max_tokens": 4,
        "temperature": 0,
        "ignore_eos": True,
    }
    [plain] = server.post(PATH, **fields)["choices"]
    reply = server.post(PATH, echo=True, **fields)
    [echoed], count = reply["choices"], reply["usage"]["prompt_tokens"]
    scores = echoed["logprobs"]
    assert echoed["text"] == prompt + plain["text"]
    assert scores["token_logprobs"][count:] == plain["logprobs"]["token_logprobs"]
    assert scores["text_offset"][count] == len(prompt)
    assert scores["text_offset"][scores["tokens"].index("<|im_start|>")] == 3

    chunks = [chunk["choices"][0] for chunk in server.events(PATH, echo=True, **fields)]
    assert "".join(chunk["text"] for chunk in chunks) == echoed["text"]
    streamed = [x for c in chunks if c["logprobs"] for x in c["logprobs"]["token_logprobs"]]
    assert streamed == scores["token_logprobs"]


def test_echo_without_logprobs_through_the_sdk(server):
    [choice] = server.client.completions.create(
        model="m", prompt="Once", echo=True, max_tokens=0
    ).choices
    assert (choice.text, choice.logprobs, choice.finish_reason) == ("Once", None, "length")


def test_an_added_bos_is_scored_from_but_not_echoed(bough, tmp_path):
    folder = copy_folder("llama", tmp_path)
    bos = "<|im_start|>"
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    adds_bos = {"type": "TemplateProcessing", "single": single, "pair": []}
    adds_bos["special_tokens"] = {bos: {"id": bos, "ids": [1], "tokens": [bos]}}
    edit_json(folder / "tokenizer.json", post_processor=adds_bos)
    edit_json(folder / "tokenizer_config.json", bos_token=bos)
    with Server(bough, folder, "-c", 64) as server:
        [choice] = server.post(PATH, prompt="a", echo=True, logprobs=0, max_tokens=0)["choices"]
    assert (choice["text"], choice["logprobs"]["tokens"]) == ("a", [bos, "a"])
    assert choice["logprobs"]["text_offset"] == [0, 0]
