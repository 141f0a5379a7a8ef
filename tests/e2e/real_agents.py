"""Claude Code, Codex and aider at work through `bough launch`. scripts/test-agents runs this.

No small model is able enough, so the model's tokens are scripted. All else is real: the launcher,
the agent, the server, the template, the engine, its cache and the parsers."""

import json
import re
import threading
from itertools import pairwise

import pytest
from agent_runs import MCP_SERVER, Relay, Workplace
from image_files import picture
from pdf_files import pdf_file
from scripted import TAGGED, ScriptedServer, xml_call

BEFORE, AFTER = 'def greet():\n    return "helo"\n', 'def greet():\n    return "hello 🦜"\n'
EDIT = f"cat > greet.py <<'END'\n{AFTER}END"
PDF_TEXT, NO_IMAGE = "The ferry leaves at nine.", "this model cannot see images"
FOUND, CALLED = "Gives the tide table of a harbour.", "High water for 48 hours."
REPORT, SUMMARY = "There are four gulls.", "We read a timetable."
# As Qwen3.8's does, this template keeps the reasoning of earlier turns.
TEMPLATE = "{%- set preserve_thinking = true -%}" + TAGGED.read_text()


@pytest.fixture
def relay(drivers, tmp_path):
    with (
        ScriptedServer(drivers, tmp_path, TEMPLATE, context=262144) as server,
        Relay(server) as running,
    ):
        threading.Thread(target=running.serve_forever, daemon=True).start()
        running.lines["subagent"].append(REPORT)
        running.lines["compaction"].append(f"<summary>\n{SUMMARY}\n</summary>")
        yield running
        running.shutdown()
        for turn in running.turns:
            print(f"{turn.speaker}: {turn.cached} of {turn.tokens} tokens cached")


@pytest.fixture
def place(bough, relay, tmp_path):
    place = Workplace(bough, relay, tmp_path)
    (place.work / "greet.py").write_text(BEFORE)
    (place.work / "ferry.pdf").write_bytes(pdf_file(PDF_TEXT))
    picture().save(place.work / "gull.png")
    yield place
    place.tmux("kill-server", check=False)


def assert_whole_run(place, searches=True):
    """Nothing was refused, each step reached the model, and no turn read its history again."""
    relay = place.relay
    assert relay.failures == [] and not any(relay.lines.values())
    for text in (PDF_TEXT, NO_IMAGE, CALLED, REPORT, SUMMARY):
        assert relay.has_read(text), text
    assert (place.work / "greet.py").read_text() == AFTER
    first, *others = (turn for turn in relay.turns if turn.speaker in ("main", "compaction"))
    assert relay.has_read(FOUND) and (FOUND not in first.prompt) == searches
    # A compaction leaves the tools and the instructions. Codex moves its skills behind the user.
    opening = relay.server.encode(re.split(r"<\|im_end|\s*<skills_instructions>", first.prompt)[0])
    for before, turn in pairwise([first, *others]):
        assert turn.cached >= (len(opening) if before.speaker == "compaction" else before.tokens)


# ---- Claude Code ----


def mcp_option(name, **settings):
    server = {"command": MCP_SERVER[0], "args": MCP_SERVER[1:]} | settings
    return "--mcp-config=" + json.dumps({"mcpServers": {name: server}})


CLAUDE = ["claude", "--allowedTools=mcp__sea__tide,mcp__bay__tide", mcp_option("sea")]
LATE_SERVER = mcp_option("bay", alwaysLoad=True)
LATE_LINES = [xml_call("mcp__bay__tide", days=3), "Once more."]


def assert_added_late(relay):
    assert any('"tool_addition"' in json.dumps(turn.body) for turn in relay.turns)
    assert relay.has_read("High water for 72 hours.")


def claudes_lines(work):
    task = {"description": "Count", "prompt": "Count the gulls.", "subagent_type": "Explore"}
    return [
        xml_call("Read", file_path=work / "ferry.pdf"),
        xml_call("Read", file_path=work / "gull.png"),
        xml_call("ToolSearch", query="tide"),
        xml_call("mcp__sea__tide", days=2),
        xml_call("Bash", command=EDIT),
        xml_call("Agent", **task),
        "It is counting.",
        "All is done.",
    ]


def test_claude_code_printing(relay, place):
    relay.lines["main"] = [*claudes_lines(place.work), "Still here.", "Here again.", *LATE_LINES]
    claude = [*CLAUDE, "--permission-mode=acceptEdits", "-p"]
    assert "All is done." in place.run(*claude, "Look around.")
    assert "Still here." in place.run(*claude, "--continue", "And?")
    place.run(*claude, "--continue", "/compact")
    assert "Here again." in place.run(*claude, "--continue", "And now?")
    assert "Once more." in place.run(*claude, LATE_SERVER, "--continue", "And then?")
    assert_whole_run(place)
    assert_added_late(relay)


def test_claude_code_in_a_terminal(relay, place):
    trusted = {str(place.work): {"hasTrustDialogAccepted": True}}
    settings = {"hasCompletedOnboarding": True, "theme": "dark", "projects": trusted}
    (place.home / ".claude.json").write_text(json.dumps(settings))
    relay.lines["main"] = [*claudes_lines(place.work), "Still here.", "Here again.", *LATE_LINES]
    place.open_terminal(*CLAUDE)
    place.expect("❯")
    place.type("Look around.")
    place.expect("Do you want to proceed?")
    place.tmux("send-keys", "Enter")
    place.expect("All is done.")
    place.leave()

    place.open_terminal(*CLAUDE, "--continue")
    place.expect("All is done.")
    place.type("And?")
    place.expect("Still here.")
    place.type("/compact")
    place.expect("Compacted")
    place.type("And now?")
    place.expect("Here again.")
    place.leave()

    place.open_terminal(*CLAUDE, LATE_SERVER, "--continue")
    place.expect("Here again.")
    place.type("And then?")
    place.expect("Once more.")
    place.leave()
    assert_whole_run(place)
    assert_added_late(relay)


def test_claude_code_goes_on_after_the_users_image_is_refused(relay, place):
    relay.lines["main"] = ["I see nothing.", "Very well."]
    assert "I see nothing." in place.run("claude", "-p", "Look at @gull.png")
    assert "Very well." in place.run("claude", "-p", "--continue", "Never mind.")
    assert [status for _, _, status, _ in relay.failures] == [400]


# ---- Codex ----

QUIET = ["analytics.enabled", "feedback.enabled", "check_for_update_on_startup"]
CODEX = ["codex", *(f"--config={name}=false" for name in QUIET)]
CODEX += [f"--config=mcp_servers.sea.command={json.dumps(MCP_SERVER[0])}"]
CODEX += [f"--config=mcp_servers.sea.args={json.dumps(MCP_SERVER[1:])}"]
CODEX += ['--config=sandbox_mode="workspace-write"']


@pytest.mark.parametrize(
    "searches", [False, True], ids=["own name", "a name that gets tool search"]
)
def test_codex(relay, place, searches):
    """Codex searches for tools only with the models in its catalog. The server takes any name."""
    relay.lines["main"] = [
        xml_call("exec_command", cmd="pdftotext ferry.pdf -", yield_time_ms=20000),
        xml_call("view_image", path="gull.png"),
        *[xml_call("tool_search", query="tide, spawn or wait for an agent")] * searches,
        xml_call("mcp__sea.tide", days=2),
        xml_call("exec_command", cmd=EDIT, yield_time_ms=20000),
        xml_call("multi_agent_v1.spawn_agent", message="Count the gulls."),
        lambda body: xml_call("multi_agent_v1.wait_agent", targets=json.dumps([spawned(body)])),
        "All is done.",
        "Still here.",
        "Here again.",
        "Once more.",
    ]
    codex = [*CODEX, *["--model=gpt-5.5"] * searches, "exec", "--skip-git-repo-check"]
    assert "All is done." in place.run(*codex, "Look around.")
    assert "Still here." in place.run(*codex, "resume", "--last", "And?")
    full = f"--config=model_auto_compact_token_limit={relay.turns[-1].tokens}"
    assert "Here again." in place.run(*codex, full, "resume", "--last", "And now?")
    assert "Once more." in place.run(*codex, "resume", "--last", "And then?")
    assert_whole_run(place, searches)


def test_codex_with_tools_as_items_and_messages_between_agents(relay, place):
    """That is how Codex speaks to OpenAI's newest models."""
    relay.lines["main"] = [
        xml_call("functions.exec", input="text((await tools.mcp__sea__tide({days: 2})).content)"),
        xml_call("collaboration.spawn_agent", task_name="count", message="Count the gulls."),
        xml_call("collaboration.wait_agent"),
        "All is done.",
    ]
    output = place.run(*CODEX, "--model=gpt-6.2-sol", "exec", "--skip-git-repo-check", "Look.")
    assert "All is done." in output and relay.failures == []
    assert relay.has_read(CALLED) and relay.has_read(REPORT)
    turns = [turn for turn in relay.turns if turn.speaker == "main"]
    assert {"additional_tools", "agent_message"} <= {
        item["type"] for item in turns[-1].body["input"]
    }
    assert all(turn.cached >= before.tokens for before, turn in pairwise(turns))


def spawned(body):
    outputs = [item["output"] for item in body["input"] if item["type"] == "function_call_output"]
    return json.loads(outputs[-1])["agent_id"]


# ---- aider ----


def test_aider(relay, place):
    relay.lines["aside"] = [f"Here it is.\n\ngreet.py\n```\n{AFTER}```\n"]
    quiet = ["--no-analytics", "--no-check-update", "--no-show-release-notes"]
    options = ["--no-git", "--no-pretty", "--yes-always", "--message", "Fix the greeting."]
    output = place.run("aider", *quiet, *options, "greet.py")
    assert "Let me see." in output and "Applied edit to greet.py" in output
    assert (place.work / "greet.py").read_text() == AFTER and relay.failures == []
