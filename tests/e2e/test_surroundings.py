"""A stuck disk, decoder or log, and a shell's limits. Nothing here is timed: whatever is stuck
stays so until the other requests have been answered."""

import contextlib
import fcntl
import http.client
import json
import os
import re
import socket
import subprocess

import pytest
from image_files import CHAT, ask, image_block, input_image, picture, saved, user_turn
from serving import HELLO, PATIENCE, Server, copy_model
from surroundings import Surroundings, linux_only, under_ulimit
from tower_files import VISION

pytestmark = linux_only

MODEL = VISION / "qwen35.gguf"


@pytest.fixture
def around(drivers, tmp_path):
    return Surroundings(drivers, tmp_path)


def with_image(number, padding):
    """A request in one of the three APIs, with an image of its own."""
    image = saved(picture(number), "JPEG") + bytes(padding)
    path, field, part = [
        (CHAT, "messages", user_turn(image)["content"][0]),
        ("/v1/messages", "messages", image_block(image)),
        ("/v1/responses", "input", input_image(image)),
    ][number % 3]
    limit = "max_output_tokens" if field == "input" else "max_tokens"
    return path, {field: [{"role": "user", "content": [part]}], limit: 1}


def test_text_is_answered_while_images_wait_for_the_decoder(release, around):
    """Requests of more than 2 MB run one at a time, and smaller ones eight at a time."""
    large = 2_200_000
    with Server(release, MODEL, env=around.env) as server:
        with around.stuck("decoder"):
            waiting = [
                server.begin("POST", *with_image(number, large * (number < 3)))
                for number in range(32)
            ]
            around.await_a_waiter()
            for padding in (0, large, 0):
                assert (
                    server.request("POST", "/tokenize", '{"content": "Hi"}' + " " * padding).status
                    == 200
                )
                assert ask(server, HELLO)[1]["completion_tokens"] == 8
        for connection in waiting:
            assert connection.getresponse().status == 200
            connection.close()


def test_text_is_answered_while_the_tower_waits_for_the_disk(release, around):
    with Server(release, MODEL, "--cache-disk", 0, env=around.env) as server:
        with around.stuck("disk"):
            waiting = server.begin("POST", *with_image(0, 0))
            around.await_a_waiter()
            assert ask(server, HELLO)[1]["completion_tokens"] == 8
        assert waiting.getresponse().status == 200
        waiting.close()
        with around.stuck("disk"):
            assert ask(server, [user_turn(saved(picture(1)))])[1]["completion_tokens"] == 8


# ---- The log ----


def test_no_error_puts_a_request_into_the_log(bough, data, tmp_path):
    secret = "swordfish"
    template = (
        "{% for m in messages %}{% if 'fish' in m.content %}"
        "{{ raise_exception('cannot take: ' + m.content) }}{% endif %}{{ m.content }}{% endfor %}"
    )
    model = copy_model(data / "tiny" / "qwen2", tmp_path / "m", template=template)
    told = [{"role": "user", "content": secret}]
    schema = {"name": "s", "strict": True, "schema": {"$ref": f"#/{secret}"}}
    requests = [
        (CHAT, {"messages": told}),
        ("/v1/messages", {"messages": told, "max_tokens": 1}),
        ("/v1/responses", {"input": told, "stream": True}),
        (CHAT, {"messages": [{"role": secret, "content": "Hi"}]}),
        (
            CHAT,
            {"messages": HELLO, "response_format": {"type": "json_schema", "json_schema": schema}},
        ),
    ]
    with Server(bough, model) as server:
        for path, body in requests:
            assert secret in server.request("POST", path, body).data.decode()
    assert secret not in server.log
    assert len(re.findall(r"POST \S+ \d+ in .*; (invalid_request|unsupported)", server.log)) == len(
        requests
    )


class UnreadLog:
    """A server whose standard error is a small pipe, which is read only on demand."""

    def __init__(self, bough):
        self.process = subprocess.Popen(
            [bough, "serve", "-m", MODEL, "--port", "0", "-t", "1"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        fcntl.fcntl(self.process.stderr, fcntl.F_SETPIPE_SZ, 4096)
        port = re.search(r":(\d+) ", self.read_until("ready at")[-1])[1]
        self.connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=PATIENCE)

    def read_until(self, words):
        lines = []
        while not lines or words not in lines[-1]:
            lines.append(self.process.stderr.readline())
            assert lines[-1], lines
        return lines

    def get(self, path):
        self.connection.request("GET", path)
        return self.connection.getresponse().read().decode()

    def overflow(self):
        """Returns how many lines were logged, and how many of them the server says it dropped."""
        for _ in range(lines := 1000):
            self.get("/" + "%ff" * 100)
        return lines, int(
            re.search(r"(?m)^bough_log_dropped_lines_total (\d+)", self.get("/metrics"))[1]
        )

    def close(self):
        self.connection.close()
        self.process.kill()
        self.process.communicate()


def test_a_log_that_nobody_reads_stops_neither_requests_nor_sigterm(bough):
    with contextlib.closing(UnreadLog(bough)) as server:
        assert server.overflow()[1] > 0
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_every_line_is_either_written_whole_or_counted(bough):
    with contextlib.closing(UnreadLog(bough)) as server:
        logged, dropped = server.overflow()
        *written, notice = server.read_until("the log fell behind")
        assert f"dropped {dropped} lines" in notice and len(written) + dropped == logged
        assert all(re.fullmatch(r"\S+ GET \S+ 404 in .* unknown_route\n", line) for line in written)
        server.get("/again")
        assert len(server.read_until("GET /again 404")) == 1


# ---- ulimit ----


@contextlib.contextmanager
def crowd(server, count):
    """So many idle connections."""
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", server.port)
        yield [
            stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(count)
        ]


def is_answered(connection):
    with contextlib.suppress(ConnectionError):
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return connection.recv(4096).startswith(b"HTTP/1.1 200")
    return False


def test_a_soft_limit_on_files_is_raised(release, tmp_path):
    with (
        Server(under_ulimit(release, "-S -n 256", tmp_path), MODEL) as server,
        crowd(server, 300) as connections,
    ):
        assert all(map(is_answered, connections))


@pytest.mark.parametrize(
    ("limits", "words"), [("-n 256", "open files"), ("-v 1500000", "address space")]
)
def test_connections_past_a_limit_are_closed_and_the_rest_are_served(
    release, tmp_path, limits, words
):
    env = os.environ | {"BOUGH_HOME": str(tmp_path)}
    with Server(under_ulimit(release, limits, tmp_path), MODEL, env=env) as server:
        early = server.begin("GET", "/health")
        early.getresponse().read()
        with crowd(server, 300) as connections:
            answered = [is_answered(connection) for connection in reversed(connections)]
            assert not answered[0] and sum(answered) > 50
            server.wait_for(f"refusing connections: .* limit on {words}")
            early.request("POST", CHAT, json.dumps({"messages": HELLO, "max_tokens": 1}))
            assert early.getresponse().status == 200
        early.close()


@pytest.mark.parametrize("limits", ["-v 8000000", "-v 1000000", "-d 1000000"])
def test_the_cache_fits_a_limit_on_address_space(release, smollm, tmp_path, limits):
    with Server(under_ulimit(release, limits, tmp_path), smollm) as server:
        assert "context  8192 tokens" in server.log
        assert ask(server, HELLO, max_tokens=1)[1]["completion_tokens"] == 1
