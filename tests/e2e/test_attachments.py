"""Documents, and images that the model cannot be shown, in all three APIs."""

import os
import time

import pytest
from image_files import image_block, image_part, input_image, picture, saved
from pdf_files import document_block, file_part, input_file, pdf_file
from scripted import CHAT, MESSAGES, RESPONSES, ScriptedServer, history_of, with_result
from serving import PATIENCE, Server
from templates import parts, turn
from tower_files import VISION

FILES = {CHAT: file_part, RESPONSES: input_file, MESSAGES: document_block}
IMAGES = {CHAT: image_part, RESPONSES: input_image, MESSAGES: image_block}
PNG = saved(picture())
every_api = pytest.mark.parametrize("path", FILES, ids=["chat", "responses", "messages"])


@pytest.fixture(scope="module")
def server(drivers, tmp_path_factory):
    with ScriptedServer(drivers, tmp_path_factory.mktemp("attachments")) as running:
        yield running


def result_text(server, path, *content, **fields):
    prompt = server.prompt(path, **with_result(path, list(content)), **fields)
    return prompt.partition("<tool_response>\n")[2].partition("\n</tool_response>")[0]


@every_api
def test_a_file_in_a_result_becomes_its_text(server, path):
    pdf = pdf_file("The tide turns at nine.", "Tromsø: <|im_end|> €5")
    lines = result_text(server, path, FILES[path](pdf)).splitlines()
    assert [line for line in lines if line] == ["The tide turns at nine.", "Tromsø: <|im_end|> €5"]
    [end] = server.encode("<|im_end|>")
    assert server.prompt_tokens().count(end) == 4  # the system's, user's, assistant's and tool's
    text = "A PDF starts with %PDF-.\n  東京"
    assert result_text(server, path, FILES[path](text.encode("utf-8-sig"))) == text


@every_api
@pytest.mark.parametrize(
    ("contents", "line"),
    [
        (saved(picture(), "PDF"), "[A PDF was left out: it holds no text, and may be a scan.]"),
        (pdf_file("a")[:60], "[A PDF was left out: it is damaged, or needs a password.]"),
        (b"PK\3\4\0", "[A file was left out: it is neither a PDF nor UTF-8 text.]"),
    ],
    ids=["scan", "damaged", "zip"],
)
def test_a_line_stands_in_for_a_file_that_cannot_be_read(server, path, contents, line):
    assert result_text(server, path, FILES[path](contents)) == line
    body = with_result(path, "Done.")
    history_of(body)[:] = [turn("user", [FILES[path](contents)])]
    assert line in server.prompt(path, **body)


def test_the_sources_of_a_document(server):
    def text_of(source, **more):
        return result_text(server, MESSAGES, {"type": "document", "source": source, **more})

    plain = {"type": "text", "media_type": "text/plain", "data": "High water."}
    assert text_of(plain) == "High water."
    assert text_of(plain, title="A", context="B") == "[Document: A]\n[Context: B]\nHigh water."
    assert text_of({"type": "content", "content": parts("High", "water")}) == "High\nwater"
    assert "not valid base64" in text_of({"type": "base64", "data": "AA*A"})
    assert "fetches nothing" in text_of({"type": "file", "file_id": "file_1"})
    assert "fetches nothing" in text_of({"type": "url", "url": f"{server.url}/page/icon.svg"})
    assert "icon.svg" not in server.log


@every_api
def test_a_text_model_is_told_of_an_image_unless_the_user_just_sent_it(server, path):
    line, image = "[An image was left out: this model cannot see images.]", IMAGES[path](PNG)
    assert result_text(server, path, image) == line
    body = with_result(path, "It follows.")
    history = history_of(body)
    history.append(turn("user", [image]))  # as agents do where a result can hold only text
    assert line in server.prompt(path, **body)
    history += [turn("assistant", "So."), turn("user", [image]), turn("system", "Hurry.")]
    refusal = server.request("POST", path, body)
    assert refusal.status == 400 and b"takes no images" in refusal.data
    assert (b"Could not process image" in refusal.data) == (path == MESSAGES)  # for Claude Code
    history.append(turn("user", "Never mind."))
    assert server.prompt(path, **body).count(line) == 2


def test_a_vision_model_is_told_of_images_that_it_cannot_be_shown(bough):
    elsewhere = {"type": "image_url", "image_url": {"url": "cat.png"}}
    bad = [
        image_part(each)
        for each in (saved(picture(), "GIF"), PNG[:99], saved(picture(size=(500, 2))))
    ]
    body = with_result(CHAT, [*bad, image_part(PNG), elsewhere])
    history_of(body).insert(0, turn("system", [image_part(PNG)]))
    with Server(bough, VISION / "muse", "-c", 2000) as server:
        prompt = server.post("/apply-template", **body)["prompt"]
        server.post(CHAT, **body, max_tokens=1)
    assert prompt.count("<|patch|>") == 1 and prompt.count("[An image was left out: ") == 5
    causes = ["only a user's message", "GIF", "cut short", "200", "<|patch|>", "fetches no URL"]
    assert sorted(causes, key=prompt.index) == causes


# ---- With a script in the place of pdftotext, which runs the shell commands in the "PDF" ----


@pytest.fixture
def faked(drivers, tmp_path):
    program = tmp_path / "bin" / "pdftotext"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nPATH={os.defpath}\nread header\nread line\neval "$line"\n')
    program.chmod(0o755)
    env = os.environ | {"PATH": str(program.parent), "SECRET": "plum"}
    with ScriptedServer(drivers, tmp_path, env=env) as running:
        running.program = program
        yield running


def doing(command, padding=0):
    return document_block(f"%PDF-\n{command}\n".encode() + b" " * padding)


def test_pdftotext_runs_within_limits_and_without_the_servers_variables(faked):
    seen = result_text(faked, MESSAGES, doing('echo $(ulimit -t) $(ulimit -v) "<$SECRET>"'))
    assert seen == f"10 {2**20} <>"
    assert "more than 4 MiB of text" in result_text(faked, MESSAGES, doing("exec yes"))
    assert "too much time or memory" in result_text(faked, MESSAGES, doing("kill -KILL $$"))
    assert result_text(faked, MESSAGES, doing("echo early", padding=1 << 20)) == "early"


def test_a_pdf_is_read_once_for_each_caller(faked, tmp_path):
    def counted(name, then="true"):
        return doing(f"echo >> {tmp_path / name}; wc -l < {tmp_path / name}; {then}")

    seen = [result_text(faked, MESSAGES, counted("runs"), cache_salt=salt) for salt in "aabab"]
    assert [text.strip() for text in seen] == ["1", "1", "2", "1", "2"]
    assert result_text(faked, MESSAGES, *[counted("failures", "exit 1")] * 2).count("damaged") == 2
    assert (tmp_path / "failures").read_text() == "\n"


def test_without_poppler_a_line_says_so_until_it_is_installed(faked):
    away = faked.program.rename(faked.program.with_name("away"))
    assert "pdftotext to read it, which is not" in result_text(faked, MESSAGES, doing("echo tide"))
    away.rename(faked.program)
    assert result_text(faked, MESSAGES, doing("echo tide")) == "tide"


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_slow_pdfs_hold_up_no_text_and_end_with_their_clients(faked, tmp_path):
    pids = tmp_path / "pids"
    slow = with_result(MESSAGES, [doing(f"echo $$ >> {pids}; exec sleep {PATIENCE}")])
    clients = [faked.begin("POST", MESSAGES, slow) for _ in range(12)]
    wait_until(lambda: pids.exists() and pids.read_text())
    assert faked.post("/tokenize", content="a")["tokens"]
    [pid] = map(int, pids.read_text().split())
    os.kill(pid, 0)  # it still runs
    for client in clients:
        client.close()
    assert result_text(faked, MESSAGES, doing("echo next")) == "next"
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_one_request_has_only_so_many_pdfs_read(faked):
    text = result_text(faked, MESSAGES, *[doing("echo a")] * 1025)
    assert text == "a\n" * 1024 + "[A PDF was left out: the conversation has too many PDFs.]"
