"""Runs `bough serve` for the tests, and talks to it."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading

import openai

PATIENCE = int(os.environ.get("BOUGH_PATIENCE", 120))  # seconds; only a hang takes this long
HELLO = [{"role": "user", "content": "Hello"}]


def copy_model(source, target, context=None, template=""):
    """A copy of a model folder with another context or chat template; None removes the template."""
    shutil.copytree(source, target)
    if context:
        config = json.loads((target / "config.json").read_text())
        config["max_position_embeddings"] = context
        (target / "config.json").write_text(json.dumps(config))
    if template != "":
        (target / "chat_template.jinja").unlink(missing_ok=True)
        config = json.loads((target / "tokenizer_config.json").read_text())
        config.pop("chat_template", None)
        config |= {"chat_template": template} if template else {}
        (target / "tokenizer_config.json").write_text(json.dumps(config))
    return target


class Server:
    """Leaving the `with` block checks for exit status 0, which a sanitizer report would spoil."""

    def __init__(self, bough, model, *options, wait=True, env=None, key=None):
        command = [bough, "serve", *(["-m", model] if model else []), "--port", "0", "-t", "1"]
        command += map(str, options)
        command += ["--api-key", key] if key else []
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env
        )
        self.log = ""
        self.ended = False
        self.changed = threading.Condition()
        self.reader = threading.Thread(target=self.read_log, daemon=True)
        self.reader.start()
        try:
            self.port = int(self.wait_for(r"listening on http://\S+:(\d+)")[1])
            if wait:
                self.wait_for("ready at ")
        except BaseException:
            self.process.kill()
            raise
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key or "any",
            max_retries=0,
            timeout=PATIENCE,
            http_client=openai.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.client.close()
        assert self.stop() == 0, self.log[-4000:]
        assert "Sanitizer" not in self.log and "runtime error" not in self.log

    def read_log(self):
        for line in self.process.stderr:
            with self.changed:
                self.log += line.decode(errors="backslashreplace")
                self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def wait_for(self, pattern, start=0):
        """The first match in the log from offset `start` on."""

        def search():
            return re.search(pattern, self.log[start:])

        with self.changed:
            self.changed.wait_for(lambda: search() or self.ended, PATIENCE)
            assert search(), f"no {pattern!r} in:\n{self.log[-4000:]}"
            return search()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.reader.join()

    def begin(self, method, path, body=None, headers=None):
        """Sends a request, and returns the connection without reading from it."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, headers or {})
        return connection

    def request(self, method, path, body=None, headers=None):
        """The response, with its whole body in `.data`."""
        connection = self.begin(method, path, body, headers)
        response = connection.getresponse()
        response.data = response.read()
        connection.close()
        return response

    def post(self, path, **body):
        response = self.request("POST", path, body)
        assert response.status == 200, response.data
        return json.loads(response.data)

    def events(self, path, **body):
        """The chunks of a stream that must end well."""
        response = self.request("POST", path, body | {"stream": True})
        assert response.status == 200, response.data
        assert response.headers["Content-Type"] == "text/event-stream"
        *events, done, rest = response.data.decode().split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        return [json.loads(e.removeprefix("data: ")) for e in events if not e.startswith(":")]

    def raw(self, data):
        """All that the server answers to these bytes before it closes the connection."""
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as connection:
            connection.sendall(data)
            return b"".join(iter(lambda: connection.recv(65536), b""))


def error_of(response, status):
    """The error object of a response that must have this status and OpenAI's shape."""
    assert response.status == status, response.data
    assert response.headers["Content-Type"] == "application/json"
    error = json.loads(response.data.decode())["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return error
