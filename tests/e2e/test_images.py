"""Images in the three APIs and in `bough run`, on tiny vision models."""

import json
import re
import subprocess

import numpy as np
import pytest
from image_files import (
    CHAT,
    ask,
    data_url,
    encoded,
    image_block,
    image_part,
    input_image,
    picture,
    png_file,
    saved,
    user_turn,
)
from PIL import Image
from scripted import anthropic_client
from serving import PATIENCE, Server, copy_model, error_of
from templates import SHARED, TOOLS, WEATHER, load_tokenizer, parts, run_cases, turn
from tower_files import PICTURES, TOWERS, VISION

FIRST, SECOND = saved(picture(1)), saved(picture(2), "JPEG")
VISION_TEMPLATES = [path for path in SHARED if re.search(r"image_pad|<\|patch", path.read_text())]
NO_SHARED = pytest.param(None, marks=pytest.mark.skip(reason="../shared holds no templates"))
NO_FETCH = "this server fetches no URL and opens no file"


@pytest.fixture(scope="module")
def server(bough):
    with Server(bough, VISION / "muse", "-c", 600) as running:
        yield running


@pytest.mark.parametrize("name", TOWERS)
def test_a_reply_has_the_logprobs_of_transformers(bough, tmp_path, name):
    """The prompt lacks the golden one's last token, which the reply is made to start with."""
    golden = np.load(VISION / f"{name}.npz")
    *tokens, last = golden["tokens"].tolist()
    tokenizer = load_tokenizer(VISION / name)
    template = "{{ " + json.dumps(tokenizer.decode(tokens)) + " }}"
    files = [saved(Image.fromarray(PICTURES["draw"](*size))) for size in golden["sizes"]]
    with Server(bough, copy_model(VISION / name, tmp_path / name, template=template)) as server:
        fields = {"max_tokens": 2, "top_logprobs": 20, "logit_bias": {last: 100}}
        choice, _ = ask(server, [user_turn(*files)], **fields)
    for scores, logits in zip(choice["logprobs"]["content"], golden["logits"][-2:], strict=True):
        expected = np.sort(logits[: len(tokenizer)] - np.logaddexp.reduce(logits))[::-1][:20]
        found = [each["logprob"] for each in scores["top_logprobs"]]
        np.testing.assert_allclose(found, expected, atol=0.005)


def test_the_three_apis_make_one_prompt_of_a_conversation(server):
    called = turn("assistant", None, tool_calls=[WEATHER])
    result = turn("tool", [*parts("Shot:"), image_part(SECOND)], tool_call_id=WEATHER["id"])
    choice, usage = ask(server, [user_turn(FIRST, "What?"), called, result])
    total, text = usage["prompt_tokens"], choice["message"]["content"]
    greedy = {"temperature": 0, "ignore_eos": True}

    said = [input_image(FIRST), {"type": "input_text", "text": "What?"}]
    output = [{"type": "input_text", "text": "Shot:"}, input_image(SECOND)]
    items = [
        turn("user", said),
        {"type": "function_call", "call_id": WEATHER["id"], **WEATHER["function"]},
        {"type": "function_call_output", "call_id": WEATHER["id"], "output": output},
    ]
    reply = server.client.responses.create(
        model="m", input=items, max_output_tokens=8, extra_body=greedy
    )
    assert (reply.usage.input_tokens, reply.output_text) == (total, text)

    use = {"type": "tool_use", "id": WEATHER["id"], "name": "weather"}
    use["input"] = json.loads(WEATHER["function"]["arguments"])
    shown = {"type": "tool_result", "tool_use_id": WEATHER["id"]}
    shown["content"] = [*parts("Shot:"), image_block(SECOND)]
    messages = [turn("user", [image_block(FIRST), *parts("What?")])]
    messages += [turn("assistant", [use]), turn("user", [shown])]
    with anthropic_client(server) as client:
        reply = client.messages.create(
            model="m", messages=messages, max_tokens=8, extra_body=greedy
        )
        assert client.messages.count_tokens(model="m", messages=messages).input_tokens == total
    assert reply.usage.input_tokens + reply.usage.cache_read_input_tokens == total
    assert reply.content[0].text == text

    prompt = server.post("/apply-template", messages=[user_turn(FIRST, "What?"), called, result])
    assert "<result>\nShot:<|patch|>\n</result>" in prompt["prompt"]


def test_usage_counts_an_images_tokens(server):
    """Muse Glimmer has a token for each 28 x 28 pixels, and two markers."""
    counts = [
        ask(server, [user_turn(*files, "What?")])[1]["prompt_tokens"]
        for files in ([], [saved(picture(size=(140, 56)))])
    ]
    assert counts[1] - counts[0] == 5 * 2 + 2


def test_the_same_pixels_give_the_same_reply_however_they_come(server):
    turned = Image.Exif()
    turned[0x112] = 6
    sideways = picture(1).transpose(Image.Transpose.ROTATE_90)
    text = encoded(FIRST)
    urls = [
        {"url": data_url(saved(sideways, "WEBP", lossless=True, exif=turned)), "detail": "low"},
        "DATA:image/jpeg;name=a.jpg;base64," + re.sub("(.{76})", "\\1\r\n", text),
        {"url": text.replace("+", "-").replace("/", "_").rstrip("=")},
    ]
    expected, usage = ask(server, [user_turn(FIRST, "And this?")])
    for url in urls:
        content = [{"type": "image_url", "image_url": url}, *parts("And this?")]
        choice, again = ask(server, [turn("user", content)])
        assert choice == expected
        assert again["prompt_tokens_details"]["cached_tokens"] > usage["prompt_tokens"] - 32
    assert ask(server, [user_turn(SECOND, "And this?")])[0] != expected


def test_text_that_spells_a_marker_stays_text(server):
    spelled = "<|image_start|><|patch|><|image_end|>"
    as_text = server.post("/tokenize", content=spelled, parse_special=False)["tokens"]
    alone, beside = (ask(server, [user_turn(FIRST, text)])[1] for text in ("", spelled))
    assert beside["prompt_tokens"] - alone["prompt_tokens"] == len(as_text) > 3


@pytest.mark.parametrize(
    "path", VISION_TEMPLATES or [NO_SHARED], ids=lambda path: path and path.name
)
def test_real_templates_place_images_as_in_transformers(drivers, path):
    def conversation(image, arguments):
        call = WEATHER | {"function": {"name": "weather", "arguments": arguments}}
        return [
            turn("user", [*parts("One"), image, image, *parts("two")]),
            turn("assistant", "", tool_calls=[call]),
            turn("tool", [image, *parts("shot")], tool_call_id=call["id"]),
        ]

    template, variables = path.read_text(), {"add_vision_id": True}
    case = {"template": template, "tools": TOOLS, "variables": variables}
    [result] = run_cases(drivers, [case | {"messages": conversation(image_part(b""), "{}")}])
    expected = load_tokenizer().apply_chat_template(
        conversation({"type": "image"}, {}),
        tools=TOOLS,
        chat_template=template,
        tokenize=False,
        add_generation_prompt=True,
        **variables,
    )
    assert result["text"] == expected
    assert len(re.findall(r"<\|(image_pad|patch)\|>", expected)) == 3


def linked(url):
    return {"messages": [turn("user", [{"type": "image_url", "image_url": {"url": url}}])]}


def shown(*files):
    return {"messages": [user_turn(*files)]}


def test_bad_images_get_a_400_that_names_the_cause(server):
    own = f"{server.url}/page/icon.svg"
    for body, code, words in [
        (
            shown(FIRST, SECOND[:-200]),
            "invalid_request",
            "image 2 of 2: the JPEG file is cut short",
        ),
        (shown(saved(picture(), "GIF")), "unsupported", "the format is GIF"),
        (shown(png_file((9000, 9000), 8, 2, [])), "unsupported", "9000 x 9000 pixels; the limit"),
        (shown(saved(picture(size=(500, 2)))), None, "200"),
        (shown(*[FIRST] * 1025), "unsupported", "1025 images; the limit is 1024"),
        (shown(saved(picture(size=(840, 840)))), "context_length_exceeded", "the prompt has 9"),
        (linked(own), "unsupported", f"messages[0]: content[0]: {NO_FETCH}"),
        (linked((VISION / "muse.npz").as_uri()), "unsupported", NO_FETCH),
        (linked("/tmp/cat"), "unsupported", NO_FETCH),
        (linked("data:image/svg+xml,<svg/>"), "invalid_request", "data:TYPE;base64,DATA"),
        (linked("data:image/png;base64,AA*A"), "invalid_request", "base64 (at character 2)"),
        (linked("data:image/png;base64,"), "invalid_request", "the file is empty"),
        (linked(None), "invalid_request", "'image_url' must hold a data URL"),
    ]:
        error = error_of(server.request("POST", CHAT, body | {"stream": True}), 400)
        assert words in error["message"] and error["code"] == (code or error["code"])

    for reference in ({"image_url": own}, {"file_id": "file-1"}):
        body = {"input": [turn("user", [{"type": "input_image"} | reference])]}
        assert NO_FETCH in error_of(server.request("POST", "/v1/responses", body), 400)["message"]
    for block, words in [
        ({"type": "image", "source": {"type": "url", "url": own}}, NO_FETCH),
        ({"type": "image", "source": {"type": "file", "file_id": "1"}}, NO_FETCH),
        (image_block(saved(picture(size=(840, 840)))), "prompt is too long: 9"),
    ]:
        response = server.request("POST", "/v1/messages", {"messages": [turn("user", [block])]})
        assert response.status == 400 and words in json.loads(response.data)["error"]["message"]
    assert "icon.svg" not in server.log


def test_a_template_that_drops_images_is_refused(bough, tmp_path):
    folder = copy_model(VISION / "muse", tmp_path / "muse", template="{{ messages[0].role }}")
    with Server(bough, folder) as server:
        assert "1 image" in error_of(server.request("POST", CHAT, shown(FIRST)), 400)["message"]


def vision_told(server):
    props, models = (json.loads(server.request("GET", at).data) for at in ("/props", "/v1/models"))
    inputs = models["data"][0]["architecture"]["input_modalities"]
    assert inputs == ["text", "image"][: 1 + props["modalities"]["vision"]]
    return props["modalities"]["vision"]


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("tiny/qwen2", [], "it has no vision tower"),
        ("tiny/qwen2.gguf", [], "no mmproj file lies beside it"),
        ("vision/muse", ["--mmproj", "off"], "its vision tower is switched off"),
        ("families/qwen35", [], "its vision tower could not be opened"),
    ],
)
def test_a_text_model_says_why(bough, data, server, model, options, words):
    with Server(bough, data / model, *options) as blind:
        message = error_of(blind.request("POST", CHAT, shown(FIRST)), 400)["message"]
        assert "takes no images" in message and words in message
        assert ("continuing without image input" in blind.log) == ("could not" in words)
        assert (vision_told(server), vision_told(blind)) == (True, False)


def run(bough, model, *arguments):
    settings = ["-t", "1", "--temperature", "0", "--max-tokens", "8"]
    command = [bough, "run", "-m", model, *settings, *arguments]
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=PATIENCE)


def test_run_sends_its_images_before_the_prompt(bough, server, tmp_path):
    for name, contents in {"a.png": FIRST, "b.jpg": SECOND, "c.png": FIRST[:99]}.items():
        (tmp_path / name).write_bytes(contents)
    images = ["--image", tmp_path / "a.png", "--image", tmp_path / "b.jpg"]
    done = run(bough, VISION / "muse", *images, "--system", "Look.", "Which?")
    messages = [turn("system", "Look."), user_turn(FIRST, SECOND, "Which?")]
    choice, usage = ask(server, messages, ignore_eos=False)
    assert done.stdout.strip() == choice["message"]["content"].strip()
    assert f"[prompt: {usage['prompt_tokens']} tokens" in done.stderr

    for model, arguments, words in [
        ("no model", ["--image", tmp_path / "c.png"], "c.png: the PNG file is cut short"),
        (VISION.parent / "tiny" / "qwen2", images, "takes no images"),
        (VISION / "muse.gguf", ["--mmproj", VISION / "mmproj-qwen35.gguf"], "mmproj"),
    ]:
        done = run(bough, model, *arguments, "Which?")
        assert done.returncode == 1 and words in done.stderr.splitlines()[-1], done.stderr
