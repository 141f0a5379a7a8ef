"""`bough run`, through pipes and on a terminal. The server, given the same messages, says what the
reply should be."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pytest
from serving import PATIENCE, Server, copy_model

SETTINGS = ["-t", "1", "--temperature", "1", "--seed", "7", "--max-tokens", "12"]
SPEED = r"\[prompt: (\d+) tokens, [\d.]+ tokens/s; reply: \d+ tokens, [\d.]+ tokens/s"
PROMPT = r"\?2004h[^>]*> "


@pytest.fixture(scope="module")
def folder(data):
    return data / "tiny" / "qwen3"


@pytest.fixture(scope="module")
def served(bough, folder):
    """The reply and the prompt's length for a system message, then alternating turns."""

    def ask(*turns, system=None):
        messages = [{"role": "system", "content": system}] if system else []
        messages += [
            {"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(turns)
        ]
        body = {"messages": messages, "temperature": 1, "seed": 7, "max_tokens": 12}
        reply = server.post("/v1/chat/completions", **body)
        return reply["choices"][0]["message"]["content"], reply["usage"]["prompt_tokens"]

    with Server(bough, folder) as server:
        yield ask


def run(bough, folder, *arguments, piped=b"", status=0):
    command = [bough, "run", "-m", folder, *SETTINGS, *arguments]
    result = subprocess.run(command, input=piped, capture_output=True, timeout=PATIENCE)
    assert result.returncode == status and b"Sanitizer" not in result.stderr, result.stderr
    return result.stdout.decode(), result.stderr.decode()


def as_printed(reply):
    return reply if reply.endswith("\n") or not reply else reply + "\n"


@pytest.mark.parametrize(
    ("arguments", "piped", "message"),
    [
        (["Hello"], b"", "Hello"),
        ([], b"one\ntwo\n", "one\ntwo"),
        ([], b"\xef\xbb\xbfone\r\ntwo\r\n", "one\ntwo"),
        (["Sum up:"], 'say "é"\\'.encode(), 'Sum up:\n\nsay "é"\\'),
    ],
)
def test_one_prompt(bough, folder, served, arguments, piped, message):
    out, err = run(bough, folder, "--system", "Be brief.", *arguments, piped=piped)
    reply, prompt_tokens = served(message, system="Be brief.")
    assert out == as_printed(reply)
    assert int(re.match(SPEED, err)[1]) == prompt_tokens


@pytest.mark.parametrize(
    ("arguments", "piped", "cause"),
    [
        ([], b" \n", "the prompt is empty"),
        ([], b"caf\xe9", "standard input is not UTF-8"),
        (["-c", "64"], b"word " * 100, "maximum context length is 64 tokens"),
    ],
    ids=["empty", "latin-1", "overlong"],
)
def test_bad_input_is_refused(bough, folder, arguments, piped, cause):
    out, err = run(bough, folder, *arguments, piped=piped, status=1)
    assert out == "" and cause in err


def test_a_reply_that_fills_the_context_is_a_failure(bough, folder, served):
    context = served("Hello")[1] + 5
    out, err = run(bough, folder, "-c", str(context), "Hello", status=1)
    assert out and f"the context of {context} tokens is full" in err


def test_a_model_with_no_template_cannot_chat(bough, folder, tmp_path):
    base = copy_model(folder, tmp_path / "base", template=None)
    assert "no chat template" in run(bough, base, "Hello", status=1)[1]


class Terminal:
    """`bough run` with a pseudo-terminal as its controlling one. It must exit with status 0."""

    def __init__(self, bough, folder, *arguments, stdout=None):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.process = subprocess.Popen(
            [bough, "run", "-m", folder, *SETTINGS, *map(str, arguments)],
            stdin=slave,
            stdout=stdout or slave,
            stderr=slave,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        try:
            assert failure or self.process.wait(PATIENCE) == 0
        finally:
            self.process.kill()
            os.close(self.master)

    def expect(self, pattern):
        """The output up to and including the next match."""
        while not (match := re.search(pattern.encode(), self.unread)):
            assert select.select([self.master], [], [], PATIENCE)[0], self.unread
            self.unread += os.read(self.master, 65536)
        seen, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return seen.decode(errors="replace")

    def type(self, keys):
        """Types at the next prompt, once the editor has put the terminal in raw mode."""
        self.expect(PROMPT)
        while termios.tcgetattr(self.master)[3] & termios.ICANON:
            select.select([], [], [], 0.01)
        os.write(self.master, keys.encode())

    def say(self, keys):
        """The length of the prompt that these keys lead to."""
        self.type(keys + "\r")
        return int(re.search(SPEED, self.expect(SPEED))[1])


def test_a_chat_remembers_edits_and_clears(bough, folder, served, tmp_path):
    first = served("héllo 世界")
    second = served("héllo 世界", first[0], "one\n\ttwo")
    with (
        open(tmp_path / "replies", "wb") as replies,
        Terminal(bough, folder, stdout=replies) as chat,
    ):
        assert chat.say("éllo 世界界\x7f\x01h") == first[1]  # backspace, then Ctrl-A
        chat.type("never sent")
        chat.expect("sent")
        os.write(chat.master, b"\x03")
        assert chat.say("\x1b[200~one\r\ttwo\x1b[201~") == second[1]  # a paste
        chat.type("/typo\r")
        chat.expect("the commands are")
        chat.type("/clear\r")
        assert chat.say("\x1b[A" * 4) == first[1]  # up through the history
        chat.type("/exit\r")
    printed = "".join(as_printed(reply) for reply, _ in (first, second, first))
    assert (tmp_path / "replies").read_bytes().decode() == printed


def test_a_chat_that_outgrows_the_context_says_so(bough, folder, served):
    first = served("Hello")
    with Terminal(bough, folder, "-c", first[1] + 14) as chat:
        chat.say("Hello")
        chat.type("And then what happened?\r")
        chat.expect("maximum context length")
        chat.expect("/clear starts a new conversation")
        chat.type("/clear\r")
        assert chat.say("Hello") == first[1]
        chat.type("\x04")


def test_ctrl_c_stops_the_reply_and_not_the_chat(bough, folder, tmp_path):
    template = "{{ 'a ' * 100000 if messages[-1].content == 'slow' }}{{ messages | length }}"
    slow = copy_model(folder, tmp_path / "slow", context=1 << 18, template=template)
    with Terminal(bough, slow, "-c", 1 << 18) as chat:
        chat.type("slow\r")
        chat.expect(r"\?2004l")
        os.write(chat.master, b"\x03")
        chat.expect(r"\[stopped\]")
        assert chat.say("quick") == 1
        chat.type("\x04")


def test_a_reply_cannot_send_escapes_to_a_terminal(bough, folder):
    noise = ["--temperature", "100", "--max-tokens", "200", "Hello", "--seed"]
    seed = next(s for s in range(100) if "\x1b" in run(bough, folder, *noise, str(s))[0])
    with Terminal(bough, folder, *noise, seed) as once:
        shown = once.expect(SPEED).replace("\r\n", "\n")
    assert "␛" in shown and not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", shown)


def test_reasoning_is_shown_apart_from_the_answer(bough, folder, tmp_path):
    template = "{{ messages[0].content }}<think>\n"
    thinker = copy_model(folder, tmp_path / "m", template=template)
    output, log = run(bough, thinker, "Hello")
    assert output == "" and re.search(r"\[thinking\]\n.+\n\[end of thinking\]\n", log, re.DOTALL)
    output, log = run(bough, thinker, "--thinking", "off", "Hello")
    assert output and "thinking" not in log
    assert "on or off" in run(bough, thinker, "--thinking", "less", "Hello", status=1)[1]
