"""The chat page, used as a person would use it."""

import json

import pytest
from browsing import CHAT, TIMINGS, Visitor, chunk
from playwright.sync_api import expect
from serving import Server, copy_model, error_of

KEY = "open-sesame"
CONTEXT = 1 << 18
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def server(bough, data, tmp_path_factory):
    folder = copy_model(data / "tiny" / "qwen2", tmp_path_factory.mktemp("page") / "tiny", CONTEXT)
    with Server(bough, folder, "-c", CONTEXT, "-np", 1) as running:
        yield running


@pytest.fixture
def user(browser, server):
    with Visitor(browser, server) as visitor:
        yield visitor


def change_settings(user, **fields):
    user.button("Settings").click()
    for name, value in fields.items():
        field = user.page.locator(f"dialog [name={name}]")
        (field.select_option if name == "theme" else field.fill)(value)
    user.button("Done").click()


def test_the_page_is_served_under_a_strict_policy(server):
    response = server.request("GET", "/")
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    assert response.headers["Content-Type"] == "text/html; charset=utf-8"
    assert server.request("HEAD", "/").status == 200
    assert error_of(server.request("POST", "/", {}), 405)
    assert error_of(server.request("GET", "/", None, {"Host": "other.example"}), 403)
    for path in ("/page/", "/page/../page.c", "/page/none.js"):
        assert error_of(server.request("GET", path), 404)


def test_a_real_reply_is_the_apis_and_its_drafts_are_tinted(user, server):
    expect(user.page.locator("#model")).to_have_text("tiny")
    expect(user.page.locator("#facts")).to_contain_text("262,144 tokens of context")
    change_settings(user, system="Be brief.", temperature="0", max_tokens="40")
    [letter] = server.post("/tokenize", content="a")["tokens"]
    answer = user.ask("Hello", {"logit_bias": {letter: 100}})
    assert user.sent() == ["Be brief.", "Hello"] and user.requests[0]["temperature"] == 0
    assert answer.inner_text() == "a" * 40
    expect(user.page.locator(".remark")).to_contain_text("token limit")
    drafted = len("".join(answer.locator(".drafted").all_inner_texts()))
    assert drafted > 0
    expect(user.page.locator(".figures")).to_contain_text(
        f"{39 / (39 - drafted):.2f} tokens per pass"
    )
    span = answer.locator(".drafted").first
    expect(span).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    user.button("Draft tokens").click()
    expect(span).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")


def test_by_keyboard_alone_a_reply_streams_stops_and_is_edited(user, server):
    keys, start = user.page.keyboard, len(server.log)
    expect(user.prompt).to_be_focused()
    user.will_get({"ignore_eos": True})
    keys.type("one")
    keys.press("Shift+Enter")
    keys.type("two")
    keys.press("Enter")
    expect(user.answers).not_to_be_empty()
    expect(user.button("Stop")).to_be_visible()
    keys.press("Escape")
    expect(user.page.locator(".remark")).to_have_text("Stopped.")
    server.wait_for("reply abandoned", start)
    expect(user.answers).not_to_be_empty()
    keys.press("ArrowUp")
    keys.type("!")
    user.will_get("Fine.")
    user.finishing(lambda: keys.press("Enter"))
    assert user.sent() == ["one\ntwo!"]
    keys.press("Control+Shift+O")
    expect(user.page.locator("#welcome")).to_be_visible()


def test_reasoning_is_folded_figures_are_shown_and_text_is_copied(user):
    text = "Run:\n```sh\necho '<b>' # hi\n```"
    timings = TIMINGS | {"draft_n_accepted": 4}
    thought, said = chunk({"reasoning_content": "Hmm."}), chunk({"content": text})
    user.ask("How?", [thought, said, chunk({}, "stop", timings=timings)])
    expect(user.page.get_by_text("Hmm.")).to_be_hidden()
    user.page.get_by_text("Reasoning").click()
    expect(user.page.get_by_text("Hmm.")).to_be_visible()
    for words in ("42.0 tokens/s", "s to first token", "30/40 cached", "1.50 tokens per pass"):
        expect(user.page.locator(".figures")).to_contain_text(words)
    expect(user.page.locator("#usage")).to_contain_text("53 of 262,144")
    user.button("Copy code").click()
    assert user.clipboard() == "echo '<b>' # hi"
    user.button("Copy reply").click()
    assert user.clipboard() == text
    user.ask("And?", "Done.")
    assert user.requests[-1]["messages"][1]["reasoning_content"] == "Hmm."


def test_editing_and_regenerating_keep_every_version_across_a_reload(user):
    user.ask("Q1", "A1")
    user.ask("Q2", "A2")
    user.will_get("A2 again")
    user.finishing(user.button("Regenerate").last.click)
    assert user.sent() == ["Q1", "A1", "Q2"]
    user.button("Edit").first.click()
    user.page.get_by_label("Edited message").fill("Q1 changed")
    user.will_get("B1")
    user.finishing(user.page.locator(".user").get_by_text("Send").click)
    assert user.sent() == ["Q1 changed"]
    user.page.reload()
    expect(user.answers).to_have_text(["B1"])
    user.button("Previous version").click()
    expect(user.answers).to_have_text(["A1", "A2 again"])
    user.button("Previous version").last.click()
    expect(user.answers).to_have_text(["A1", "A2"])


def test_conversations_are_exported_deleted_and_imported(user, tmp_path):
    names, notice = user.page.locator("#conversations .name"), user.page.locator("#notice")

    def download(button):
        with user.page.expect_download() as started:
            user.button(button).click()
        return started.value.path().read_text()

    def upload(text):
        (tmp_path / "file.json").write_text(text)
        user.page.locator("#import-file").set_input_files(tmp_path / "file.json")

    user.ask("First <b>", "One")
    assert download("Save as Markdown") == "## You\n\nFirst <b>\n\n## Assistant\n\nOne\n"
    user.button("New chat").click()
    user.ask("Second", "Two")
    expect(names).to_have_text(["Second", "First <b>"])
    exported = download("Export all")
    assert {one["version"] for one in json.loads(exported)["conversations"]} == {2}
    for undo in (True, False):
        names.first.hover()
        user.button("Delete “Second”").click()
        expect(names).to_have_count(1)
        if undo:
            user.button("Undo").click()
            expect(user.answers).to_have_text("Two")
    for text, reason in (
        (exported[:-9], "not JSON"),
        ("[]", "not an export"),
        (exported.replace('"version":2', '"version":3'), "newer version"),
        (exported.replace('"parent":0', '"parent":1'), "not a conversation"),
        ("\ufeff" + exported.replace('"version":2', '"version":1'), "Imported 1 new conversation."),
    ):
        upload(text)
        expect(notice).to_contain_text(reason)
    user.page.reload()
    expect(names).to_have_text(["Second", "First <b>"])


def test_storage_that_is_newer_full_or_shared_with_another_tab_loses_nothing(user):
    newer = "localStorage['bough.conversation.x']"
    user.page.evaluate(f"{newer} = '{{\"version\": 3}}'")
    other = user.context.new_page()
    other.goto(user.url)
    expect(other.locator("#notice")).to_contain_text("newer version")
    user.ask("Shared", "Yes")
    expect(other.locator("#conversations")).to_have_text("Shared")
    assert user.page.evaluate(newer) == '{"version": 3}'
    user.page.evaluate(
        """for (let size = 1 << 22; size; size >>= 1)
            try { localStorage[size] = "x".repeat(size) } catch {}"""
    )
    expect(user.ask("More", "Still here")).to_have_text("Still here")
    expect(user.page.locator("#notice")).to_contain_text("Not saved")


def test_failures_are_shown_and_can_be_retried(user):
    failure = user.page.locator(".failure")
    user.ask("Hi", {"temperature": -1})
    expect(failure).to_contain_text("'temperature' must be")
    user.will_get([chunk({"content": "Half"}), {"error": {"message": "<i>gone</i>"}}])
    user.finishing(user.button("Regenerate").click)
    expect(failure).to_have_text("<i>gone</i>")
    expect(user.answers).to_have_text("Half")
    user.page.route(CHAT, lambda route: route.abort())
    user.finishing(user.button("Regenerate").click)
    expect(failure).to_have_text("The server cannot be reached.")


def test_the_page_waits_for_a_model_that_is_loading(user):
    user.page.route("**/props", lambda route: route.fulfill(status=503))
    user.page.reload()
    expect(user.page.locator("#model")).to_have_text("Loading the model…")
    user.page.unroute("**/props")
    expect(user.page.locator("#model")).to_have_text("tiny")


def test_a_key_is_asked_for_once(browser, bough, data):
    with Server(bough, data / "tiny/qwen2", key=KEY) as locked, Visitor(browser, locked) as user:
        expect(user.page.get_by_label("API key")).to_be_focused()
        user.page.keyboard.type(KEY + "\n")
        expect(user.page.locator("#model")).to_have_text("qwen2")
        user.page.reload()
        user.ask("Hi", {"max_tokens": 1})
        expect(user.page.locator(".figures")).to_be_visible()


def test_the_theme_follows_the_system_unless_chosen(user):
    def is_dark():
        colour = user.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    assert not is_dark()
    user.page.emulate_media(color_scheme="dark")
    assert is_dark()
    change_settings(user, theme="light")
    user.page.reload()
    assert not is_dark()


def test_on_a_phone_nothing_spills_and_the_list_is_a_drawer(browser, server):
    wide = "| a " * 30 + "|\n" + "|-" * 30 + "|\n\n```\n" + "x" * 300 + "\n```\n" + "y" * 300
    with Visitor(browser, server, **PHONE) as user:
        user.ask("z" * 300, wide)
        for part in ("html", "#scroller"):
            assert user.page.locator(part).evaluate("(part) => part.scrollWidth") == 360
        expect(user.button("New chat")).to_be_hidden()
        user.button("Conversations").tap()
        user.button("New chat").tap()
        expect(user.button("New chat")).to_be_hidden()
        expect(user.answers).to_have_count(0)
