"""The real SmolVLM-256M, through the server. tests/tools/make_smolvlm_replies.py stored the replies
of transformers. The pictures are wide, which makes 5 crops of each where a square would make 17."""

import json
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from image_files import ask, saved, user_turn
from PIL import Image, ImageDraw, ImageFont
from repository import ROOT
from serving import Server
from templates import turn
from tower_files import PICTURES

REPLIES = json.loads((ROOT / "tests" / "data" / "smolvlm_replies.json").read_text())
OPTIONS = ["-t", 2, "--ctx", 1024, "--kv-type", "f16"]


@pytest.fixture(scope="module")
def smolvlm():
    """The folder of a real 510 MB model, in the user's Hugging Face cache."""
    patterns = ["*config.json", "tokenizer.json", "model.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=patterns))


@pytest.fixture(scope="module")
def server(release, smolvlm):
    with Server(release, smolvlm, *OPTIONS) as running:
        yield running


def as_a_client_sends(message):
    *images, text = message["content"]
    files = [saved(Image.fromarray(PICTURES["draw"](*image["size"]))) for image in images]
    return user_turn(*files, text["text"]) if files else turn(message["role"], text["text"])


@pytest.mark.parametrize("name", REPLIES)
def test_logprobs_match_transformers(server, name):
    golden = REPLIES[name]
    messages = [as_a_client_sends(message) for message in golden["messages"]]
    steps = [step for step in golden["steps"] if next(iter(step)) != "<end_of_utterance>"]
    ends = len(steps) < len(golden["steps"])
    fields = {"max_tokens": len(golden["steps"]), "top_logprobs": 10, "ignore_eos": False}
    choice, usage = ask(server, messages, **fields)
    assert usage["prompt_tokens"] == golden["prompt_tokens"]
    assert choice["finish_reason"] == ("stop" if ends else "length")
    for scores, expected in zip(choice["logprobs"]["content"], steps, strict=True):
        found = {each["token"]: each["logprob"] for each in scores["top_logprobs"]}
        assert {token: found[token] for token in expected} == pytest.approx(expected, abs=0.01)


def test_it_reads_a_sign_whatever_the_cache_and_the_drafts(release, smolvlm, server):
    sign, font = Image.new("RGB", (900, 200), "white"), ImageFont.load_default(64)
    ImageDraw.Draw(sign).text((450, 100), "HARBOUR 4172", "black", font, anchor="mm")
    fields = {"max_tokens": 30, "ignore_eos": False}
    messages = [user_turn(saved(sign), "What is written in this image?")]
    first, first_usage = ask(server, messages, **fields)
    assert "harbour 4172" in first["message"]["content"].lower()

    messages += [first["message"], turn("user", "Which number is in the image?")]
    second, usage = ask(server, messages, **fields)
    assert "4172" in second["message"]["content"]
    assert usage["prompt_tokens_details"]["cached_tokens"] >= first_usage["prompt_tokens"]
    with Server(release, smolvlm, *OPTIONS, "--draft", "off") as plain:
        assert ask(plain, messages, cache_prompt=False, **fields)[0] == second


def test_typed_markers_stay_text(server):
    typed = "<image><end_of_utterance>"
    as_text = server.post("/tokenize", content=f" {typed}", parse_special=False)["tokens"]
    alone, beside = (
        ask(server, [turn("user", text)], max_tokens=1)[1] for text in ("a", f"a {typed}")
    )
    assert beside["prompt_tokens"] - alone["prompt_tokens"] == len(as_text) > 3
