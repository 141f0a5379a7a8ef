"""Images on the chat page."""

import base64
import io
import json

import numpy as np
import pytest
from browsing import Visitor
from image_files import data_url, image_part, picture, saved
from PIL import Image
from playwright.sync_api import expect
from serving import Server
from templates import parts
from tower_files import VISION

FILES = [saved(picture(seed)) for seed in range(3)]
HAND_OVER = """(target, [kind, bytes, texts]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "shot.png", { type: "image/png" }));
    for (const type of texts) data.setData(type, "words");
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    return target.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


@pytest.fixture(scope="module")
def server(bough):
    with Server(bough, VISION / "muse") as running:
        yield running


@pytest.fixture
def user(browser, server):
    with Visitor(browser, server) as visitor:
        expect(visitor.button("Add images")).to_be_visible()
        yield visitor


def hand_over(user, kind, contents, texts=()):
    """Whether the browser is left to deal with it."""
    return user.prompt.evaluate(HAND_OVER, [kind, list(contents), list(texts)])


def pick(user, contents, kind="image/png"):
    with user.page.expect_file_chooser() as asked:
        user.button("Add images").click()
    asked.value.set_files({"name": "picked", "mimeType": kind, "buffer": contents})


def test_images_are_pasted_dropped_and_picked_and_stay_with_their_message(user):
    waiting, shown = user.page.locator("#attached img"), user.page.locator(".user img")
    assert not hand_over(user, "paste", FILES[0])
    assert not hand_over(user, "drop", FILES[1])
    pick(user, FILES[2])
    expect(waiting).to_have_count(3)
    user.button("Remove image").nth(1).click()
    user.ask("Which?", {"max_tokens": 3})
    images = [image_part(FILES[0]), image_part(FILES[2])]
    assert user.sent() == [images + parts("Which?")]
    expect(user.page.locator(".figures")).to_be_visible()
    expect(waiting).to_have_count(0)

    user.page.reload()
    expect(shown).to_have_count(2)
    expect(shown.first).to_have_js_property("naturalWidth", 70)
    user.prompt.press("ArrowUp")
    user.will_get("The first.")
    user.page.get_by_label("Edited message").fill("Which one?")
    user.finishing(lambda: user.page.keyboard.press("Enter"))
    hand_over(user, "paste", FILES[1])
    user.ask("", "A third.")
    assert user.sent() == [images + parts("Which one?"), "The first.", [image_part(FILES[1])]]


def test_a_photo_is_turned_upright_and_made_small_enough_to_store(user):
    turned = Image.Exif()
    turned[0x112] = 6
    photo = picture(size=(4000, 3000))
    pick(user, saved(photo, "JPEG", exif=turned), "image/jpeg")
    user.ask("What?", "A photo.")
    url = user.sent()[0][0]["image_url"]["url"]
    sent = Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))
    expected = photo.transpose(Image.Transpose.ROTATE_270).resize((1200, 1600))
    assert abs(np.asarray(sent, float) - np.asarray(expected)).mean() < 2


def test_what_is_no_image_is_left_out(user):
    assert hand_over(user, "paste", FILES[0], ["text/plain", "text/html"])
    hand_over(user, "drop", b"not an image")
    expect(user.page.locator("#notice")).to_contain_text("shot.png is not an image")
    expect(user.page.locator("#attached img")).to_have_count(0)


def test_a_text_model_is_offered_none(browser, bough, data):
    with Server(bough, data / "tiny" / "qwen2") as server, Visitor(browser, server) as user:
        expect(user.page.locator("#model")).to_have_text("qwen2")
        expect(user.button("Add images")).to_be_hidden()
        assert not hand_over(user, "drop", FILES[0])
        expect(user.page.locator("#notice")).to_have_text("This model takes no images.")


def test_a_conversation_of_version_1_opens_and_is_saved_as_2(user):
    nothing = {"text": "", "drafted": []}
    said = {
        "parent": -1,
        "role": "user",
        "content": nothing | {"text": "Old"},
        "reasoning": nothing,
    }
    old = {"version": 1, "id": "old", "updated": 1, "leaf": 0, "messages": [said]}
    key = "localStorage['bough.conversation.old']"
    user.page.evaluate(f"text => {key} = text", json.dumps(old))
    user.page.reload()
    user.button("Old").click()
    expect(user.button("Add images")).to_be_visible()
    hand_over(user, "paste", FILES[0])
    user.ask("New", "Yes.")
    stored = json.loads(user.page.evaluate(key))
    assert stored["version"] == 2 and stored["messages"][1]["images"] == [data_url(FILES[0])]

    stored["messages"][1]["images"] = ["page/icon.svg"]
    file = json.dumps({"version": 2, "conversations": [stored]}).encode()
    upload = {"name": "linked.json", "mimeType": "application/json", "buffer": file}
    user.page.locator("#import-file").set_input_files(upload)
    expect(user.page.locator("#notice")).to_contain_text("not a conversation")
