"""Images beside the prefix cache, drafts, other streams and the memory plan.

The oracle is a request with `cache_prompt: false` on a server that drafts nothing.
"""

import itertools
import json
import os
import re
import select
from concurrent.futures import ThreadPoolExecutor

import pytest
from drafter_files import pair
from hub_mock import wait_until
from image_files import CHAT, ask, picture, saved, user_turn
from serving import HELLO, Server, copy_model, error_of
from templates import turn
from tower_files import TOWERS, VISION

SIZE = (280, 250)  # more than a page of tokens
A, B = (saved(picture(seed, SIZE)) for seed in (1, 2))
LONG = "7" * 200  # or the snapshot after the images would not be worth keeping
SAMPLED = {"temperature": 0.8, "seed": 3, "repeat_penalty": 1.3}


def cold(server, messages, **fields):
    return ask(server, messages, cache_prompt=False, **fields)[0]


def metric(server, name):
    text = server.request("GET", "/metrics").data.decode()
    return float(re.search(rf"^bough_{name} (.*)$", text, re.MULTILINE)[1])


def encoded(server):
    return metric(server, "images_encoded_total")


@pytest.fixture
def serve(bough, tmp_path):
    def start(model, *options):
        return Server(bough, model, *options, env=os.environ | {"BOUGH_HOME": str(tmp_path)})

    return start


@pytest.mark.parametrize("name", TOWERS)
def test_a_follow_up_does_not_encode_again_even_after_a_restart(serve, name):
    model = VISION / f"{name}.gguf"
    first = [user_turn(LONG, A, "with", B, "and say which of them is the brighter one.")]
    second = [*first, turn("assistant", "The first."), user_turn("Why?")]
    edited = [user_turn(LONG, A, "with", B, "and count the colours that you see in both.")]
    swapped = [user_turn(LONG, B, "with", A, "and say which of them is the brighter one.")]
    with serve(model) as server:
        assert f"mmproj-{name}.gguf" in server.log
        replies = [ask(server, messages, **SAMPLED)[0] for messages in (first, second, edited)]
        assert encoded(server) == 2
        replies.append(ask(server, swapped, **SAMPLED)[0])
        assert replies[3] != replies[0]
    with serve(model, "--draft", "off") as server:
        assert ask(server, second, **SAMPLED)[0] == replies[1]
        assert encoded(server) == 0
        for messages, reply in zip((second, edited, swapped), replies[1:], strict=True):
            assert cold(server, messages, **SAMPLED) == reply


def test_another_tower_finds_nothing_of_an_image_on_disk(serve, tmp_path):
    other = bytearray((VISION / "mmproj-muse.gguf").read_bytes())
    other[-64] ^= 1
    (tmp_path / "other.gguf").write_bytes(other)
    for mmproj in (VISION / "mmproj-muse.gguf", tmp_path / "other.gguf"):
        with serve(VISION / "muse.gguf", "--mmproj", mmproj) as server:
            ask(server, [user_turn(A, "What is it that you see in this picture?")])
            assert encoded(server) == 1


def test_two_images_are_not_confused_wherever_a_page_ends(serve):
    """They differ in one pixel. Each digit is a token, so the first row passes a page's end."""
    one = picture(size=(56, 56))
    other = one.copy()
    other.putpixel((55, 55), (255, 0, 255))
    with serve(VISION / "muse", "--draft", "off") as server:
        opening = len(
            server.post("/tokenize", content="<|im_start|>user\n<|image_start|>")["tokens"]
        )
        for first_row in range(60, 66):
            text = str(first_row % 10) * (first_row - opening)
            asked = [[user_turn(text, saved(image), "What is this?")] for image in (one, other)]
            expected = [cold(server, messages) for messages in asked]
            assert expected[0] != expected[1]
            for _ in range(2):
                assert [ask(server, messages)[0] for messages in asked] == expected


def test_requests_that_arrive_together_get_their_own_images(serve):
    asked = [[user_turn(*images, "What?")] for images in ([A], [B], [A, B], [B, A], [A, A], [])]
    with serve(VISION / "qwen35", "-np", 4) as server, ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda messages: ask(server, messages, **SAMPLED)[0], asked))
        assert together == [cold(server, messages, **SAMPLED) for messages in asked]


def with_markers(model, family, target):
    """A copy of a drafter's text model whose last tokens are the family's image markers."""
    settings = json.loads((VISION / family / "tokenizer_config.json").read_text())
    copy_model(model, target, template=settings["chat_template"])
    markers = json.loads((VISION / family / "tokenizer.json").read_text())["added_tokens"][3:]
    tokenizer = json.loads((target / "tokenizer.json").read_text())
    pieces = tokenizer["model"]
    for marker in markers:
        tokenizer["added_tokens"].insert(3, marker)
        marker["id"] = pieces["vocab"].pop("".join(pieces["merges"].pop()))
    (target / "tokenizer.json").write_text(json.dumps(tokenizer))
    return target


@pytest.mark.parametrize(
    ("family", "name"),
    [
        *itertools.product(["minicpm", "smolvlm"], ["lookup", "model"]),
        ("qwen35", "mtp"),
        ("qwen35", "dflash"),
        ("muse", "dflash2"),
    ],
)
@pytest.mark.slow
def test_drafting_changes_nothing_after_an_image(serve, tmp_path, family, name):
    model, draft, options = VISION / family, name, []
    if name == "model":
        draft = model
    elif name != "lookup":
        text_model, draft = pair(name)
        model = with_markers(text_model, family, tmp_path / "model")
        options = ["--mmproj", VISION / f"mmproj-{family}.gguf"]
    first = [user_turn("Look:", A)]
    turns = [first, [*first, turn("assistant", "I see."), user_turn(B, "And now?")]]
    fields = {"max_tokens": 60, "logit_bias": {70: 20, 80: 20}}  # so that drafts are accepted
    with serve(model, "--draft", draft, *options) as server:
        assert json.loads(server.request("GET", "/props").data)["draft"] == name
        replies = [ask(server, messages, **fields)[0] for messages in turns]
        assert metric(server, "draft_accepted_tokens_total") > 0
    with serve(model, "--draft", "off", *options) as server:
        assert replies == [cold(server, messages, **fields) for messages in turns]


def test_others_go_on_while_an_image_is_encoded_and_its_client_may_leave(serve):
    largest = saved(picture(size=(2048, 2048)), "JPEG")
    with serve(VISION / "qwen35") as server:
        expected = cold(server, HELLO, max_tokens=40)
        waiting = server.begin("POST", CHAT, {"messages": [user_turn(largest)]})
        wait_until(lambda: metric(server, "requests_running") == 1)
        assert [cold(server, HELLO, max_tokens=40) for _ in range(10)] == [expected] * 10
        assert not select.select([waiting.sock], [], [], 0)[0]
        waiting.close()
        server.wait_for("abandoned")
        ask(server, [user_turn(A)])
        assert encoded(server) == 1


def test_a_tower_that_does_not_fit_leaves_the_model_its_text(serve):
    def start(megabytes):
        return serve(VISION / "qwen35", "-c", 8192, "-np", 1, "--max-memory", f"{megabytes}M")

    with start(1000) as server:
        sizes = re.search(r"scratch ([\d.]+) MB.*\n.*images .* ([\d.]+) MB", server.log)
    scratch, tower = map(float, sizes.groups())
    with start((scratch + tower / 2) / 0.9) as server:
        assert "continuing without image input" in server.log
        error = error_of(server.request("POST", CHAT, {"messages": [user_turn(A)]}), 400)
        assert f"needs {sizes[2]} MB" in error["message"]
        assert ask(server, HELLO)[1]["completion_tokens"] == 8
    with start((scratch + tower + 10) / 0.9) as server:
        assert ask(server, [user_turn(A)])[1]["completion_tokens"] == 8
