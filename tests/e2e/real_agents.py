"""Codex and aider each complete a turn that edits a file. scripts/test-agents installs and runs it.

No small model is able enough, so the model's tokens are scripted. All else is real: the launcher,
the agent, the server, the template, the engine and the parsers."""

import json
import os
import socketserver
import subprocess
import threading

import pytest
from scripted import ScriptedServer, xml_call
from serving import PATIENCE

BEFORE, AFTER = 'def greet():\n    return "helo"\n', 'def greet():\n    return "hello 🦜"\n'


@pytest.fixture
def server(drivers, tmp_path):
    with ScriptedServer(drivers, tmp_path, context=65536) as running:
        yield running


@pytest.fixture
def launch(bough, server, tmp_path):
    """Runs an agent on greet.py, with a home of its own and a proxy that leads nowhere."""
    home, work = tmp_path / "home", tmp_path / "work"
    home.mkdir()
    work.mkdir()
    (work / "greet.py").write_text(BEFORE)

    def launch(agent, *arguments):
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        dead_end = f"http://127.0.0.1:{proxy.server_address[1]}"
        environment |= {"http_proxy": dead_end, "https_proxy": dead_end, "no_proxy": "127.0.0.1"}
        command = [bough, "launch", agent, "--url", server.url, "--", *arguments]
        done = subprocess.run(
            command,
            cwd=work,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr + server.log
        assert (work / "greet.py").read_text() == AFTER, done.stdout + done.stderr + server.log
        return done.stdout

    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield launch
        proxy.shutdown()


def test_codex(server, launch):
    looks = "First a look.\n</think>\n\nReading it.\n\n" + xml_call(
        "exec_command", cmd="cat greet.py"
    )
    command = f"cat > greet.py <<'END'\n{AFTER}END"
    edits = "A typo.\n</think>\n\n" + xml_call("exec_command", cmd=command, yield_time_ms=20000)
    server.say(looks, edits, "Done.\n</think>\n\nI fixed the greeting.")
    quiet = ["analytics.enabled", "feedback.enabled", "check_for_update_on_startup"]
    output = launch(
        "codex",
        *(f"--config={name}=false" for name in quiet),
        *["exec", "--json", "--skip-git-repo-check", "--sandbox", "workspace-write"],
        "Fix the greeting.",
    )
    events = [json.loads(line) for line in output.splitlines()]
    said = [event["item"].get("text") for event in events if event["type"] == "item.completed"]
    assert said[-1] == "I fixed the greeting."
    assert events[-1]["type"] == "turn.completed" and events[-1]["usage"]["output_tokens"] > 0
    # The history that Codex sent back holds both replies as they were generated.
    prompt = server.tokenizer.decode(server.prompt_tokens(), skip_special_tokens=False)
    assert f"<think>\n{looks}<|im_end|>" in prompt and f"<think>\n{edits}<|im_end|>" in prompt
    assert BEFORE in prompt


def test_aider(server, launch):
    server.say(f"A typo.\n</think>\n\nHere it is.\n\ngreet.py\n```\n{AFTER}```\n")
    quiet = ["--no-analytics", "--no-check-update", "--no-show-release-notes"]
    options = ["--no-git", "--no-pretty", "--yes-always", "--message", "Fix the greeting."]
    output = launch("aider", *quiet, *options, "greet.py")
    assert "A typo." in output and "Applied edit to greet.py" in output
