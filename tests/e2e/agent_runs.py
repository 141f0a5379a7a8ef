"""What it takes to run a real coding agent against the scripted server, and to watch it."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from serving import PATIENCE

MCP_SERVER = [sys.executable, str(Path(__file__).with_name("mcp_tides.py"))]


@dataclass
class Turn:
    """One request for a reply."""

    speaker: str  # "main", "subagent", "compaction", or "aside" for titles and the like
    body: dict
    tokens: int
    cached: int
    prompt: str  # true only from the first token that was not cached


def speaker_of(headers, body):
    last = json.dumps((body.get("input") or body["messages"])[-2:])
    if re.search("create a detailed summary|compaction_trigger", last):
        return "compaction"
    if "x-claude-code-agent-id" in headers or "x-openai-subagent" in headers:
        return "subagent"
    if "SUGGESTION MODE" in last or "output_config" in body and "format" in body["output_config"]:
        return "aside"
    return "main" if body.get("tools") or '"additional_tools"' in json.dumps(body) else "aside"


def counts_of(answer):
    """The prompt's tokens and the cached ones, from the last usage in a response or a stream."""

    def last(name):
        return int([0, *re.findall(rf'"{name}":(\d+)', answer)][-1])

    cached = last("cache_read_input_tokens")
    return last("input_tokens") + cached, cached + last("cached_tokens")


class Relay(ThreadingHTTPServer):
    """Passes an agent's requests to the server unchanged, one at a time, and records them.

    An agent asks for several conversations at once, so this picks each reply from the lines of that
    request's speaker. It is also the agent's proxy for other hosts, and connects it to none."""

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), RelayHandler)
        self.server, self.url = server, f"http://127.0.0.1:{self.server_address[1]}"
        self.lines = {"main": [], "subagent": [], "compaction": [], "aside": []}
        self.turns, self.failures = [], []
        self.lock = threading.Lock()

    def forward(self, method, path, headers, data):
        body = json.loads(data) if data and "count_tokens" not in path else None
        with self.lock:
            if body:
                speaker = speaker_of(headers, body)
                self.say(body, self.lines[speaker][0] if self.lines[speaker] else "Nothing.")
            response = self.server.request(method, path, data, dict(headers))
            if response.status >= 400 or b"event: response.failed" in response.data:
                self.failures.append((method, path, response.status, response.data[-400:]))
            elif body:
                del self.lines[speaker][:1]
                tokens = self.server.prompt_tokens()
                prompt = self.server.tokenizer.decode(tokens, skip_special_tokens=False)
                self.turns.append(Turn(speaker, body, *counts_of(response.data.decode()), prompt))
        return response

    def say(self, body, line):
        line = line(body) if callable(line) else line
        thinks = "max_tokens" not in body or body.get("thinking", {}).get("type") == "adaptive"
        thinks &= "compaction_trigger" not in json.dumps(body)
        self.server.say(f"Let me see.\n</think>\n\n{line}" if thinks else line)

    def has_read(self, text):
        return any(text in turn.prompt for turn in self.turns)


class RelayHandler(BaseHTTPRequestHandler):
    def relay(self):
        if not self.path.startswith("/"):
            return self.send_error(502)
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.forward(self.command, self.path, self.headers, data)
        with suppress(ConnectionError):
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers.get("Content-Type", ""))
            self.send_header("Content-Length", str(len(response.data)))
            self.end_headers()
            self.wfile.write(response.data)

    do_GET = do_HEAD = do_POST = relay

    def log_message(self, *_):
        pass


class Workplace:
    """A folder to work in, and a home of the agent's own."""

    def __init__(self, bough, relay, folder):
        self.bough, self.relay = bough, relay
        self.home, self.work, self.socket = folder / "home", folder / "work", folder / "tmux"
        self.home.mkdir()
        self.work.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.env |= {"http_proxy": relay.url, "https_proxy": relay.url, "DISABLE_TELEMETRY": "1"}

    def command(self, agent, *arguments):
        return [str(self.bough), "launch", agent, "--url", self.relay.url, "--", *arguments]

    def run(self, agent, *arguments):
        done = subprocess.run(
            self.command(agent, *arguments),
            cwd=self.work,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, (done.stdout, done.stderr, self.relay.failures)
        return done.stdout

    # ---- In a terminal ----

    def tmux(self, *words, check=True):
        command = ["tmux", "-S", self.socket, "-f", os.devnull, *words]
        return subprocess.run(
            command, cwd=self.work, env=self.env, capture_output=True, text=True, check=check
        )

    def open_terminal(self, agent, *arguments):
        command = shlex.join(self.command(agent, *arguments))
        self.tmux("new-session", "-d", "-x", "160", "-y", "200", command)

    def screen(self):
        return self.tmux("capture-pane", "-p", check=False).stdout

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, (self.screen().rstrip(), self.relay.failures)
            time.sleep(0.2)

    def expect(self, text):
        self.wait_until(lambda: text in self.screen())

    def type(self, text):
        self.tmux("send-keys", "-l", text)
        self.expect(text)
        time.sleep(1)  # an Enter that comes at once is taken for part of a paste
        self.tmux("send-keys", "Enter")

    def leave(self):
        self.type("/exit")
        self.wait_until(lambda: self.tmux("has-session", check=False).returncode)
