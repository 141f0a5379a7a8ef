"""An OpenAI-compatible server with set delays and shapes of reply. A word is a token.

As a program, `chat_mock.py PORT MEGABYTES` holds that much memory and serves until it is ended.
"""

import json
import os
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OPENAI_FIELDS = {"model", "messages", "stream", "stream_options", "max_tokens"}
OPENAI_FIELDS |= {"temperature", "top_p", "seed"}


def count_words(messages):
    return sum(len(message["content"].split()) for message in messages)


@dataclass
class Mock:
    model: str = "mock-model"
    props: dict | None = None
    wait: float = 0  # seconds before the first token; a chunk with only the role comes at once
    step: float = 0.01  # seconds between chunks
    per_chunk: int = 1  # tokens in each chunk but the first
    member: str = "content"
    usage: bool = True
    timings: dict | None = None
    strict: bool = False
    key: str | None = None
    context: int = 1 << 20
    shortens: bool = False  # a prompt that is too long, instead of refusing it
    refusal: str = "the prompt exceeds the context"
    cached: int = 0
    loops: bool = False
    newline: str = "\n"
    ending: str | None = None  # in place of the last chunks
    together: threading.Barrier | None = None  # which requests for 8 tokens must pass
    port: int = 0
    seen: list = field(default_factory=list)  # (mock, body) of each chat request

    def __enter__(self):
        self.http = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.http.mock = self
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *failure):
        self.http.shutdown()
        self.http.server_close()


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *ignored):
        pass

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body, indent=1).encode())

    def event(self, data):
        """In two pieces, as a network may deliver it."""
        text = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
        raw = text.replace("\n", self.server.mock.newline).encode()
        self.wfile.write(raw[:9])
        self.wfile.write(raw[9:])

    def delta(self, finish=None, **delta):
        self.event({"choices": [{"delta": delta, "finish_reason": finish}]})

    def do_GET(self):
        mock = self.server.mock
        routes = {"/v1/models": {"data": [{"id": mock.model}]}, "/props": mock.props}
        self.answer(200 if routes.get(self.path) else 404, routes.get(self.path))

    def do_POST(self):
        mock = self.server.mock
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.seen.append((mock, body))
        prompt = count_words(body["messages"])
        if self.headers["Authorization"] != (mock.key and f"Bearer {mock.key}"):
            self.answer(401, {"error": "wrong key"})
        elif mock.strict and set(body) - OPENAI_FIELDS:
            self.answer(422, {"detail": "unknown field"})
        elif prompt > mock.context and not mock.shortens:
            self.answer(400, {"error": {"message": mock.refusal}})
        else:
            self.stream(mock, min(prompt, mock.context), body["max_tokens"])

    def stream(self, mock, prompt, tokens):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b": keep-alive\n\n")
        self.delta(role="assistant", content="")
        if mock.together and tokens == 8:
            mock.together.wait()
        time.sleep(mock.wait)
        words = [f"w{i % 2 if mock.loops else i} " for i in range(tokens)]
        self.delta(**{mock.member: words[0]})
        for start in range(1, tokens, mock.per_chunk):
            time.sleep(mock.step)
            self.delta(**{mock.member: "".join(words[start : start + mock.per_chunk])})
        if mock.ending is not None:
            self.wfile.write(mock.ending.encode())
            return
        self.delta("length")
        usage = {"prompt_tokens": prompt, "completion_tokens": tokens}
        usage["prompt_tokens_details"] = {"cached_tokens": mock.cached}
        timings = None if mock.timings is None else {"predicted_n": tokens} | mock.timings
        self.event({"choices": [], "usage": usage if mock.usage else None, "timings": timings})
        self.event("[DONE]")


if __name__ == "__main__":
    held = b"x" * (int(sys.argv[2]) * 1_000_000)
    print("serving", os.getpid(), os.environ.get("CONTEXT"), flush=True)
    with Mock(port=int(sys.argv[1])):
        threading.Event().wait()
