"""`bough launch`, with a script in each agent's place that reports how it was started."""

import json
import os
import signal
import socket
import subprocess
import sys
import tomllib

import pytest
from serving import PATIENCE, Server, copy_model

AGENTS = ["claude", "codex", "opencode", "aider", "pi"]
KEY = "s3'cr\"et$(x)\\"
CONTEXT = 400
NAME = "it's {file:x}"
SAFE_NAME = "it_s__file:x_"
THINKING = "{{ messages[-1].content }}{{ '<think>' if add_generation_prompt }}"
OWN = ["run", "--print", "", 'it\'s $HOME; `x`\n"*"']

STAND_IN = """
import json, os, signal, sys, urllib.request
if sys.argv[1:] == ["--version"]:
    sys.exit(print(os.environ.get("VERSION", "1.18.2")))
files = [word for word in sys.argv[1:] if os.path.isfile(word)]
report = {"words": ["FILE" if word in files else word for word in sys.argv[1:]]}
report |= {"env": dict(os.environ), "file": files and open(files[0]).read()}
report |= {"mode": files and os.stat(os.path.dirname(files[0])).st_mode & 0o777}
if "ask" in sys.argv:
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/completions"
    report["reply"] = json.load(urllib.request.urlopen(url, b'{"prompt": "a", "max_tokens": 1}'))
if "stay" in sys.argv:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print(json.dumps(report), flush=True)
while "stay" in sys.argv:
    print(signal.sigwait([signal.SIGINT]).name, flush=True)
sys.exit(int(os.environ.get("STATUS", 0)))
"""


@pytest.fixture(scope="module")
def server(bough, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch") / NAME
    copy_model(data / "tiny" / "qwen2", folder, template=THINKING)
    with Server(bough, folder, "-c", CONTEXT, key=KEY) as running:
        yield running


class User:
    """Has all the agents installed, and a home and a temporary folder that must stay empty."""

    def __init__(self, bough, folder):
        self.bough, self.home, self.bin = bough, folder / "home", folder / "bin"
        self.home.mkdir()
        self.bin.mkdir()
        for agent in AGENTS:
            (self.bin / agent).write_text(f"#!{sys.executable} -S{STAND_IN}")
            (self.bin / agent).chmod(0o755)
        self.env = {"PATH": f"{self.bin}:{os.defpath}", "BOUGH_API_KEY": KEY}
        self.env |= {"HOME": str(self.home), "TMPDIR": str(self.home)}
        self.env |= {"BOUGH_HOME": str(folder / "caches")}

    def start(self, *words, **env):
        return subprocess.Popen(
            [self.bough, "launch", *map(str, words)],
            env=self.env | env,
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, *words, status=0, **env):
        """Standard output, or on failure standard error."""
        process = self.start(*words, **env)
        out, errors = process.communicate(timeout=PATIENCE)
        assert process.returncode == status and "Sanitizer" not in errors, errors
        assert not list(self.home.iterdir())
        return errors if status else out


@pytest.fixture
def user(bough, tmp_path):
    return User(bough, tmp_path)


@pytest.fixture
def launch(user, server):
    def report(agent, *own, **env):
        return json.loads(user.run(agent, "--url", server.url, "--", *own, **env))

    return report


def test_claude_gets_its_variables_as_settings_too(launch, server):
    seen = launch("claude", ANTHROPIC_API_KEY="sk-real", CLAUDE_CODE_USE_BEDROCK="1")
    assert seen["words"] == ["--settings", "FILE"] and seen["mode"] == 0o700
    variables = json.loads(seen["file"])["env"]
    assert json.loads(seen["file"])["permissions"]["disableAutoMode"] == "disable"
    assert variables.items() <= seen["env"].items()
    assert variables.items() >= {
        ("ANTHROPIC_BASE_URL", server.url),
        ("ANTHROPIC_AUTH_TOKEN", KEY),
        ("ANTHROPIC_API_KEY", ""),
        ("CLAUDE_CODE_USE_BEDROCK", ""),
        ("ANTHROPIC_DEFAULT_HAIKU_MODEL", SAFE_NAME),
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", str(CONTEXT)),
    }


def test_codex_gets_toml(launch, server):
    seen = launch("codex")
    config = tomllib.loads("\n".join(word.removeprefix("--config=") for word in seen["words"]))
    provider = config["model_providers"][config["model_provider"]]
    assert (provider["base_url"], provider["wire_api"]) == (f"{server.url}/v1", "responses")
    assert seen["env"][provider["env_key"]] == KEY
    assert provider["capabilities"] == {"remote_compaction": "v2"}
    assert config["model_auto_compact_token_limit"] < config["model_context_window"] == CONTEXT


def test_an_agent_gets_the_first_of_several_keys(launch):
    assert launch("codex", BOUGH_API_KEY=f"{KEY},other")["env"]["BOUGH_API_KEY"] == KEY


def test_codex_gets_all_overrides_before_its_subcommand(launch):
    words = launch("codex", "exec", "-c", "a=1", "x", "-cb=2", "--config=c=3", "--", "-c")["words"]
    assert words[-7:] == ["--config=a=1", "-cb=2", "--config=c=3", "exec", "x", "--", "-c"]


def test_opencode_gets_inline_json_and_version_2_no_background_service(launch, server):
    seen = launch("opencode")
    config = json.loads(seen["env"]["OPENCODE_CONFIG_CONTENT"])
    assert config["model"] == config["small_model"] == f"bough/{SAFE_NAME}"
    provider = config["provider"]["bough"]
    assert provider["options"] == {"baseURL": f"{server.url}/v1", "apiKey": "{env:BOUGH_API_KEY}"}
    assert provider["models"][SAFE_NAME]["limit"]["context"] == CONTEXT
    assert provider["models"][SAFE_NAME]["reasoning"] is True
    assert seen["words"] == []
    new = {"VERSION": "opencode v2.0.10"}
    assert launch("opencode", "-c", **new)["words"] == ["--standalone", "-c"]
    assert launch("opencode", "run", "x", **new)["words"] == ["run", "--standalone", "x"]


def test_aider_gets_the_limits_in_a_file(launch, server):
    seen = launch("aider")
    assert {f"--model=openai/{SAFE_NAME}", f"--openai-api-base={server.url}/v1"} < {*seen["words"]}
    assert json.loads(seen["file"])[f"openai/{SAFE_NAME}"]["max_input_tokens"] == CONTEXT
    assert seen["env"]["AIDER_OPENAI_API_KEY"] == KEY


def test_pi_gets_an_extension(launch, server):
    seen = launch("pi")
    assert seen["words"] == ["--extension", "FILE", "--provider", "bough", "--model", SAFE_NAME]
    for words in (f'"{server.url}/v1"', f'id: "{SAFE_NAME}"', f"contextWindow: {CONTEXT},"):
        assert words in seen["file"]


@pytest.mark.parametrize(("model", "has_vision"), [("vision/muse", True), ("tiny/qwen2", False)])
def test_agents_are_told_whether_the_model_has_vision(user, bough, data, model, has_vision):
    with Server(bough, data / model) as server:
        opencode, aider, pi = (json.loads(user.run(a, "--url", server.url)) for a in AGENTS[2:])
    inputs = ["text", "image"][: 1 + has_vision]
    config = json.loads(opencode["env"]["OPENCODE_CONFIG_CONTENT"])
    [described] = config["provider"]["bough"]["models"].values()
    assert (described["attachment"], described["modalities"]["input"]) == (has_vision, inputs)
    assert [each["supports_vision"] for each in json.loads(aider["file"]).values()] == [has_vision]
    assert f"input: {json.dumps(inputs, separators=',:')}," in pi["file"]


@pytest.mark.parametrize("agent", AGENTS)
def test_arguments_pass_through_and_the_printed_commands_do_the_same(user, server, launch, agent):
    seen = launch(agent, *OWN)
    assert seen["words"][-len(OWN) :] == OWN
    assert not [word for word in seen["words"] if KEY in word]  # anyone can list those
    script = user.run(agent, "--url", f"{server.url}/v1/", "--print", "--", *OWN)
    again = json.loads(subprocess.check_output(["sh", "-c", script], env=user.env, cwd=user.home))
    assert again["words"] == seen["words"] and again["env"].items() >= seen["env"].items()
    assert again["file"] == (seen["file"] and seen["file"] + "\n")


def test_a_proxy_is_bypassed(launch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        proxy = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = launch("codex", http_proxy=proxy, NO_PROXY="corp.example")["env"]
    assert env["no_proxy"] == env["NO_PROXY"] == "127.0.0.1,corp.example"


def test_the_agents_exit_status_and_signals(user, server):
    assert "only 400 tokens" in user.run("aider", "--url", server.url, status=7, STATUS="7")
    with user.start("aider", "--url", server.url, "stay") as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
        assert process.stdout.readline() == "SIGINT\n"
        process.terminate()
        assert process.wait(PATIENCE) == 128 + signal.SIGTERM
    assert not list(user.home.iterdir())


def test_a_model_gets_a_server_for_as_long_as_the_agent_runs(user, data):
    options = ["-m", data / "tiny" / "qwen2", "-c", 99, "-t", 1]
    seen = json.loads(user.run("claude", *options, "ask", BOUGH_API_KEY=""))
    assert seen["env"]["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "99"
    assert seen["reply"]["usage"]["completion_tokens"] == 1


def test_a_server_that_is_loading_is_waited_for(user, bough, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        endpoint = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "HOME": str(tmp_path)}
        loading = Server(bough, "owner/model", wait=False, env=env)
        with user.start("pi", "--url", loading.url) as process:
            try:
                assert "waiting for the server" in process.stderr.readline()
                loading.wait_for(r"(?s)(/props 503.*){2}")
            finally:
                loading.stop()
            assert process.wait(PATIENCE) == 1


def test_each_fault_says_what_to_do(user, server):
    def fault(*words, status=1, **env):
        return user.run(*words, status=status, **env)

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        message = fault("pi", "--url", f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert "bough serve --model" in message and "bough launch pi --model" in message
    assert "needs an API key" in fault("pi", "--url", server.url, BOUGH_API_KEY="")
    assert "another API key" in fault("pi", "--url", server.url, "--api-key", "wrong")
    assert "not a Bough server" in fault("pi", "--url", f"{server.url}/other")
    assert "--url takes" in fault("pi", "--url", f'{server.url}/"')
    assert "name an agent: claude, codex" in fault("emacs", status=2)
    assert "-- THE AGENT'S ARGUMENTS" in fault("codex", "--full-auto", status=2)
    for option in (["-c", 9], ["-ngl", 1], ["--kv-type", "f16"], ["-ctv", "f16"]):
        assert "need --model" in fault("pi", "--url", server.url, *option, status=2)
    assert "running server" in fault("pi", "-m", "x", "--print", status=2)
    only_ours = {"PATH": str(user.bin)}
    (user.bin / "codex").unlink()
    assert "@openai/codex" in fault("codex", "-m", "/no/such/model", **only_ours)
    assert "codex" in user.run("codex", "--url", server.url, "--print", **only_ours)
