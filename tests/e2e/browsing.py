"""The chat page in Chromium. Where a test needs exact words, the reply's stream is scripted."""

import json
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import PATIENCE

CHAT = "**/v1/chat/completions"
TIMINGS = {"cache_n": 30, "prompt_n": 10, "predicted_n": 13, "predicted_per_second": 42.04}

expect.set_options(timeout=PATIENCE * 1000)


@contextmanager
def chromium():
    program = shutil.which("chromium")
    if not program and not shutil.which("apt-get"):
        pytest.skip("chromium is not on PATH, and scripts/test --all installs it only with apt")
    with sync_playwright() as playwright:
        # The browser itself is kept from every host but the server's.
        options = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(
            executable_path=program, args=options, chromium_sandbox=False
        )


def chunk(delta, finish=None, **more):
    return {"choices": [{"delta": delta, "finish_reason": finish}]} | more


class Visitor:
    """Leaving the `with` block checks that the page threw nothing, broke no rule of its security
    policy, and asked nothing of another host."""

    def __init__(self, browser, server, **device):
        self.url = server.url + "/"
        self.context = browser.new_context(
            permissions=["clipboard-read", "clipboard-write"], reduced_motion="reduce", **device
        )
        self.context.set_default_timeout(PATIENCE * 1000)
        self.faults, self.requests, self.replies = [], [], []
        self.page = self.context.new_page()
        self.page.on("pageerror", self.faults.append)
        self.page.on("console", self.on_console)
        self.page.on("request", self.on_request)
        self.page.route(CHAT, self.on_chat)
        self.page.goto(self.url)
        self.prompt = self.page.get_by_label("Message", exact=True)
        self.answers = self.page.locator(".answer")

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.context.close()
        assert not self.faults

    def on_console(self, message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.faults.append(message.text)

    def on_request(self, request):
        if not request.url.removeprefix("blob:").startswith(self.url):
            self.faults.append(request.url)

    def on_chat(self, route):
        """The next of `replies`: chunks, or fields to add on the way to the real server."""
        self.requests.append(route.request.post_data_json)
        reply = self.replies.pop(0)
        if isinstance(reply, dict):
            route.continue_(post_data=json.dumps(self.requests[-1] | reply))
        else:
            events = "".join(f"data: {json.dumps(one)}\n\n" for one in reply)
            route.fulfill(body=f": keep-alive\n\n{events}data: [DONE]\n\n")

    def will_get(self, reply):
        if isinstance(reply, str):
            reply = [chunk({"content": reply}), chunk({}, "stop", timings=TIMINGS)]
        self.replies.append(reply)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def finishing(self, action):
        """Does something that asks the model, and waits for the end of the reply."""
        with self.page.expect_request(CHAT):
            action()
        expect(self.page.locator("#stop")).to_be_hidden()

    def ask(self, text, reply):
        self.will_get(reply)
        self.prompt.fill(text)
        self.finishing(self.page.locator("#send").click)
        return self.answers.last

    def sent(self):
        return [message["content"] for message in self.requests[-1]["messages"]]

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")
