"""What `cmake --install` and the Debian package hold, used outside the checkout."""

import contextlib
import os
import pty
import re
import shlex
import subprocess

import pytest
from installing import linux_only, output
from serving import HELLO, Server

pytestmark = linux_only


@pytest.fixture(scope="module")
def helps(release):
    """Each command's --help."""
    commands = [*re.findall(r"^  (\w+)", output(release, "--help"), re.M), "bench --compare"]
    return {command: output(release, *command.split(), "--help") for command in commands}


def options_in(text):
    return set(re.findall(r"^  (?:-\w+, )?(--[\w-]+)", text, re.M))


def check_serving(program, data):
    with Server(program, data / "tiny" / "llama") as server:
        page = server.request("GET", "/").data.decode()
        files = re.findall(r'(?:src|href)="(page/[^"#]+)', page)
        assert files and {server.request("GET", f"/{name}").status for name in files} == {200}
        reply = server.post("/v1/chat/completions", messages=HELLO, max_tokens=4, ignore_eos=True)
        assert reply["usage"]["completion_tokens"] == 4


def test_the_installed_program_serves_its_page(prefix, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_serving(prefix / "bin" / "bough", data)


def test_the_debian_package(release, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cpack = ["cpack", "--config", release.parent / "CPackConfig.cmake", "-B", tmp_path]
    subprocess.run(cpack, check=True)
    (package,) = tmp_path.glob("bough_*.deb")
    needs = output("dpkg-deb", "--field", package, "Depends")
    assert all(
        name in needs for name in ["libc6", "libjson-c", "libcurl", "libhwloc", "ca-certificates"]
    )
    assert "vulkan" not in needs and "-dev" not in needs
    assert "libvulkan1" in output("dpkg-deb", "--field", package, "Recommends")
    output("dpkg-deb", "--extract", package, "root")
    for name in [
        "include/bough.h",
        "lib/systemd/system/bough.service",
        "share/bough/haproxy/conversation.lua",
        "share/doc/bough/copyright",
        "share/man/man1/bough.1.gz",
        "share/zsh/vendor-completions/_bough",
    ]:
        assert (tmp_path / "root/usr" / name).is_file()
    check_serving(tmp_path / "root/usr/bin/bough", data)


def test_the_systemd_unit(prefix, tmp_path):
    unit = (prefix / "lib/systemd/system/bough.service").read_text()
    assert "\nExecStart=bough serve " in unit  # systemd looks in /usr/local/bin and /usr/bin
    (tmp_path / "bough.service").write_text(
        unit.replace("=bough serve", f"={prefix}/bin/bough serve")
    )
    verify = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", "bough.service"]
    assert output(*verify, cwd=tmp_path) == ""


def test_the_man_page_says_all_that_help_does(prefix, helps):
    page = prefix / "share/man/man1/bough.1"
    assert output("mandoc", "-Tlint", "-Wwarning", page) == ""
    text = " ".join(re.sub(".\b", "", output("mandoc", "-Tascii", "-Owidth=500", page)).split())
    for line in "".join(helps.values()).splitlines():
        assert " ".join(line.removeprefix("usage: ").split()) in text


# ---- Completions ----

BASH = """source "$1/share/bash-completion/completions/bough"
COMP_LINE=$2 COMP_POINT=${#2} COMP_WORDS=(bough)
_bough
printf '%s\\n' "${COMPREPLY[@]}"
"""
FISH = "set fish_complete_path $argv[1]/share/fish/vendor_completions.d; complete -C $argv[2]"
# zsh completes only in its line editor. This has Tab print every match, and leave.
ZSH = """fpath=($INSTALLED/share/zsh/site-functions $fpath)
autoload compinit && compinit -u -d $ZDOTDIR/dump
insert_all() { _main_complete; compstate[insert]=all }
zle -C all complete-word insert_all
show() { zle all; print -r -- "<<$BUFFER>>"; exit }
zle -N show
bindkey '^I' show
"""


def ask_zsh(prefix, line, folder):
    (folder / ".zshrc").write_text(ZSH + f"print -z {shlex.quote(line)}\n")
    ours, theirs = pty.openpty()
    env = os.environ | {"ZDOTDIR": str(folder), "INSTALLED": str(prefix), "TERM": "dumb"}
    shown = b""
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["zsh", "-di"], env=env, start_new_session=True, **terminal):
        os.close(theirs)
        os.write(ours, b"\t")
        with contextlib.suppress(OSError):  # the shell has left
            while piece := os.read(ours, 65536):
                shown += piece
    os.close(ours)
    completed = re.search("<<(.*)>>", shown.decode())[1]
    return "\n".join(shlex.split(completed)[line.count(" ") :]) if completed != line else ""


@pytest.fixture(params=["bash", "zsh", "fish"])
def complete(request, prefix, tmp_path, monkeypatch):
    """What the shell offers for the last word of a line, in a folder with one model file."""
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "my model.gguf").touch()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PATH", f"{prefix}/bin", prepend=":")
    monkeypatch.setenv("HOME", str(tmp_path))

    def complete(line):
        if request.param == "bash":
            lines = output("bash", "-c", BASH, "bash", prefix, line)
        elif request.param == "fish":
            lines = output("fish", "--no-config", "-c", FISH, prefix, line)
        else:
            lines = ask_zsh(prefix, line, tmp_path)
        words = {line.partition("\t")[0] for line in lines.splitlines() if line}
        return {word.rstrip("=").rpartition("=")[2] for word in words}

    return complete


def test_commands_and_options_complete(complete, helps):
    assert complete("bough ") == set(helps) - {"bench --compare"}
    for command, text in helps.items():
        more = {"--help", "--compare"} if command.startswith("bench") else {"--help"}
        assert complete(f"bough {command} --") | more == options_in(text) | more, command
    assert complete("bough bench --comp") == {"--compare"}


def test_values_complete(complete, helps):
    assert complete("bough run --quant ") == set(re.findall(r"\bq\d_\w", helps["run"]))
    assert complete("bough run --kv-type=q") == {"q8_0", "q4_0"}
    assert complete("bough run --threads 2 --thinking ") == {"on", "off"}
    agents = re.match(r"Starts (.*?) against", helps["launch"].splitlines()[2])[1]
    assert complete("bough launch ") == set(re.split(", | or ", agents))
    assert complete("bough serve -m my") == {"my model.gguf"}
    assert complete("bough serve --port ") == set()


def test_models_complete(complete, release, smollm, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    catalog = output(release, "doctor").partition("\nmodel ")[2].partition("\n\n")[0]
    aliases = {line.split()[0] for line in catalog.splitlines()[1:]}
    assert complete("bough pull ") == aliases | {"my model.gguf"}
    monkeypatch.setenv("HF_HUB_CACHE", str(smollm.parents[2]))
    assert "HuggingFaceTB/SmolLM2-135M-Instruct" in complete("bough rm Hugg")


def test_the_listed_values_are_those_of_the_help(prefix, helps):
    script = (prefix / "share/bash-completion/completions/bough").read_text()
    lines = "".join(helps.values()).splitlines()
    listed = re.findall(r"(--[\w-]+)\) options='' takes='([^']+)'", script)
    assert listed
    for option, words in listed:
        described = "--kv-type" if option.startswith("--cache-type") else option
        text = " ".join(line for line in lines if options_in(line) == {described})
        assert {word for word in words.split() if word.islower()} <= set(re.findall(r"\w+", text))
