"""Replicas behind HAProxy with the shipped configuration, and conversations in each API."""

import re
import signal
import socket
import subprocess
import time

import anthropic
import openai
from serving import PATIENCE, Server

NAMES = ["one", "two", "three"]
PLACES = 2  # for running requests, in each replica


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Cluster:
    """Only addresses, the user and the log are changed. No replica can read another's cache."""

    def __init__(self, bough, model, shipped, folder):
        options = ["--cache-disk", 0, "--parallel", PLACES]
        self.replicas = {name: Server(bough, model, *options) for name in NAMES}
        config = re.sub(r"\n +(user|group|log) .*", "", (shipped / "haproxy.cfg").read_text())
        for name, replica in self.replicas.items():
            config = re.sub(rf"(server {name} 127.0.0.1):\d+", rf"\1:{replica.port}", config)
        (folder / "conversation.lua").symlink_to(shipped / "conversation.lua")
        self.log = folder / "log"
        with socket.create_server(("127.0.0.1", 0)) as listener, self.log.open("w") as log:
            config = re.sub(r"bind \S+", f"bind fd@{listener.fileno()}", config)
            (folder / "haproxy.cfg").write_text(config)
            command = ["/usr/sbin/haproxy", "-db", "-f", folder / "haproxy.cfg"]
            self.router = subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=log)
            self.port = listener.getsockname()[1]
        url, common = f"http://127.0.0.1:{self.port}", {"api_key": "any", "max_retries": 0}
        self.openai = openai.OpenAI(
            base_url=f"{url}/v1", http_client=openai.DefaultHttpxClient(trust_env=False), **common
        )
        self.anthropic = anthropic.Anthropic(
            base_url=url, http_client=anthropic.DefaultHttpxClient(trust_env=False), **common
        )

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.router.terminate()
        self.router.wait()
        for replica in self.replicas.values():
            replica.stop(signal.SIGKILL)
        assert "lua" not in self.log.read_text().lower(), self.log.read_text()


class Conversation:
    """After say(), `replica` has answered, and `cached` of the `prompt` tokens were reused."""

    def __init__(self, cluster, system, *opening):
        self.cluster, self.system, self.history = cluster, system, list(opening)
        self.prompt = 0

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        self.before = self.prompt
        response = self.send()
        self.replica = response.headers["X-Bough-Replica"]
        self.take(response.parse())

    def hit(self):
        """The whole of the previous prompt, which is more than the shared system prompt."""
        return self.cached >= self.before


class Chat(Conversation):
    def send(self):
        messages = [{"role": "system", "content": self.system}, *self.history]
        create = self.cluster.openai.chat.completions.with_raw_response.create
        return create(model="m", messages=messages, max_tokens=6, temperature=0)

    def take(self, reply):
        self.history.append(reply.choices[0].message.model_dump())  # its role follows its text
        self.prompt = reply.usage.prompt_tokens
        self.cached = reply.usage.prompt_tokens_details.cached_tokens


class Responses(Conversation):
    """As Codex: a first user message that all conversations share."""

    def send(self):
        items = [{"role": "user", "content": "<cwd>/project</cwd>"}, *self.history]
        return self.cluster.openai.responses.with_raw_response.create(
            model="m", instructions=self.system, input=items, max_output_tokens=6, temperature=0
        )

    def take(self, reply):
        self.history += reply.output
        self.prompt = reply.usage.input_tokens
        self.cached = reply.usage.input_tokens_details.cached_tokens


class Messages(Conversation):
    """As Claude Code: a billing line that changes, and a cache mark on the last message alone."""

    def send(self):
        billing = f"x-anthropic-billing-header: cch={len(self.history)};"
        last = {"type": "text", "text": self.history[-1]["content"]}
        marked = {"role": "user", "content": [last | {"cache_control": {"type": "ephemeral"}}]}
        return self.cluster.anthropic.messages.with_raw_response.create(
            model="m",
            system=[{"type": "text", "text": text} for text in (billing, self.system)],
            messages=[*self.history[:-1], marked],
            max_tokens=6,
            extra_body={"temperature": 0},
        )

    def take(self, reply):
        self.history.append({"role": "assistant", "content": reply.content})
        self.cached = reply.usage.cache_read_input_tokens
        self.prompt = reply.usage.input_tokens + self.cached
